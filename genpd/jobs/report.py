"""Reporting on run folders again, alone or merged."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from genpd.core.errors import InputError
from genpd.reporting import benchmark_page, driving_page, simulation_page
from genpd.reporting.benchmark import Benchmark
from genpd.reporting.driving import DrivingResults
from genpd.reporting.simulation import SimulationResults
from genpd.reporting.training_page import report_training
from genpd.runs.run_folder import RunFolder, default_folder

#: For each command whose runs can be merged: what reads them, and what writes their page.
MERGERS: dict[str, tuple[Any, Any]] = {
    "evaluate": (Benchmark.merge, benchmark_page),
    "simulate": (SimulationResults, simulation_page),
    "drive": (DrivingResults, driving_page),
}


def merge_runs(folders: Sequence[Path], out: Path | None) -> int:
    """Write the tables and the page of some runs into a folder of their own, and return the exit status."""
    runs = [RunFolder(folder) for folder in dict.fromkeys(folder.resolve() for folder in folders)]
    cards = [run.read_card() for run in runs]
    command = cards[0]["command"]
    is_training = command == "train" and len(runs) == 1
    for run, card in zip(runs, cards, strict=True):
        if not is_training and (card["command"] not in MERGERS or card["command"] != command):
            raise InputError(
                f"{run.path} was written by `{card['command']}`. "
                "Give folders that one of `evaluate`, `simulate` and `drive` wrote, or one that `train` wrote."
            )
    results = None if is_training else MERGERS[command][0](runs)
    config = {"runs": [card["id"] for card in cards]}
    report = RunFolder(out or default_folder("runs", "report", config))
    with report.claim("report", config, sources=[str(run.path) for run in runs]):
        if results is None:
            report_training(runs[0], folder=report.path)
        else:
            results.write_tables(report.path)
            MERGERS[command][1].write_report(results, report.path / "report.html")
            MERGERS[command][1].print_summary(results)
    print(f"Report: {report.path / 'report.html'}")
    return 0
