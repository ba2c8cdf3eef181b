"""The course that `evaluate`, `simulate` and `drive` share: work, keep the tables whatever happens, then report."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from lightning import Callback, Trainer

from genpd.jobs.launch import conclude
from genpd.reporting.wandb_settings import WandbSettings
from genpd.runs.problems import weights_of
from genpd.runs.run_folder import RunFolder


class Reporting(NamedTuple):
    """How one command's results are read and shown.

    Attributes:
        read: Gives results that have `write_tables` and `problems`.
        write_report: Writes their page.
        print_summary: Prints their table.
        wandb_runs: The import path of what opens their W&B runs. It is imported only when asked for.
    """

    read: Callable[[RunFolder], Any]
    write_report: Callable[[Any, Path], None]
    print_summary: Callable[[Any], None]
    wandb_runs: str


def work_and_report(
    trainer: Trainer,
    run: RunFolder,
    work: Callable[[RunFolder, Sequence[Callback]], None],
    reporting: Reporting,
    wandb: WandbSettings | None,
) -> int:
    """Do the work in every process, report in the first, and return the exit status."""
    if not trainer.is_global_zero:
        work(run, [])
        return 0
    module, _, name = reporting.wandb_runs.rpartition(".")
    with getattr(import_module(module), name)(run, wandb) if wandb else nullcontext() as log:
        try:
            work(run, [log] if log else [])
        finally:
            run.update_card(weights=weights_of(run))
            results = reporting.read(run)
            results.write_tables(run.path)
        reporting.write_report(results, run.path / "report.html")
        reporting.print_summary(results)
        if log:
            log.summarise(results)
    return conclude(run, results.problems)
