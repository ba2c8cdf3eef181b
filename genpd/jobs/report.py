"""Merging finished runs into one report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from genpd.core.errors import InputError
from genpd.reporting import benchmark_page, simulation_page
from genpd.reporting.benchmark import Benchmark
from genpd.reporting.simulation import Outages
from genpd.runs.run_folder import RunFolder, default_folder


def merge_runs(folders: Sequence[Path], out: Path | None) -> int:
    """Write the tables and the page of several runs together, and return the exit status."""
    runs = [RunFolder(folder) for folder in dict.fromkeys(folder.resolve() for folder in folders)]
    cards = [run.read_card() for run in runs]
    for run, card in zip(runs, cards, strict=True):
        if card["command"] not in ("evaluate", "simulate") or card["command"] != cards[0]["command"]:
            raise InputError(
                f"{run.path} was written by `{card['command']}`. "
                "Give folders that `evaluate` wrote, or folders that `simulate` wrote."
            )
    results: Any
    results, page = (
        (Benchmark.merge(runs), benchmark_page)
        if cards[0]["command"] == "evaluate"
        else (Outages(runs), simulation_page)
    )
    config = {"runs": [card["id"] for card in cards]}
    merged = RunFolder(out or default_folder("runs", "report", config))
    with merged.claim("report", config, sources=[str(run.path) for run in runs]):
        results.write_tables(merged.path)
        page.write_report(results, merged.path / "report.html")
    page.print_summary(results)
    print(f"Report: {merged.path / 'report.html'}")
    return 0
