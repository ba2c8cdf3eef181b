"""Merging finished runs into one report."""

from collections.abc import Sequence
from pathlib import Path

from genpd.errors import InputError
from genpd.reporting.benchmark import Benchmark
from genpd.reporting.benchmark_page import print_summary, write_report
from genpd.reporting.run_folder import RunFolder, default_folder


def merge_runs(folders: Sequence[Path], out: Path | None) -> int:
    """Write the tables and the page of several runs together, and return the exit status."""
    runs = [RunFolder(folder) for folder in dict.fromkeys(folder.resolve() for folder in folders)]
    cards = [run.read_card() for run in runs]
    for run, card in zip(runs, cards, strict=True):
        if card["command"] != "evaluate":
            raise InputError(f"{run.path} was written by `{card['command']}`. Give folders that `evaluate` wrote.")
    benchmark = Benchmark.merge(runs)
    config = {"runs": [card["id"] for card in cards]}
    merged = RunFolder(out or default_folder("runs", "report", config))
    with merged.claim("report", config, sources=[str(run.path) for run in runs]):
        benchmark.write_tables(merged.path)
        write_report(benchmark, merged.path / "report.html")
    print_summary(benchmark)
    print(f"Report: {merged.path / 'report.html'}")
    return 0
