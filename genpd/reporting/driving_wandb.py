"""Logging a driving study to Weights & Biases: a run for each display."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import wandb
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from genpd.reporting.driving import DrivingResults
from genpd.reporting.driving_page import films_of
from genpd.reporting.wandb_runs import log_curve, numbers_of, table_of, wandb_run
from genpd.reporting.wandb_settings import WandbSettings
from genpd.runs.run_folder import RunFolder

CURVES = ("delay_ms", "lane_rms_m", "lane_max_m", "departures", "reversals_per_min")


@contextmanager
def driving_runs(run: RunFolder, settings: WandbSettings) -> Iterator["DrivingLog"]:
    """Open the W&B runs of a study."""
    config = run.read_card()["config"]
    with ExitStack() as stack:
        runs = {name: wandb_run(run, name, config | {"display": name}, settings) for name in config["displays"]}
        yield DrivingLog({name: stack.enter_context(opening) for name, opening in runs.items()})


class DrivingLog(Callback):
    """Logs each drive's figures as it ends, and the summary at the end."""

    def __init__(self, loggers: Mapping[str, WandbLogger]) -> None:
        self.loggers = loggers

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        if outputs and (logger := self.loggers.get(outputs["episode"]["display"])):
            logger.log_metrics(numbers_of(outputs["episode"], "episode/"))

    def summarise(self, results: DrivingResults) -> None:
        for display in results.displays:
            logger, rows = self.loggers[display], results.rows_of(display)
            log_curve(logger, "delay/delay_ms", [{f"delay/{name}": row[name] for name in CURVES} for row in rows])
            media: dict[str, Any] = {"summary": table_of(rows)}
            if display == results.displays[0] and (films := films_of(results)):  # they show every display
                media["side_by_side"] = [wandb.Video(str(path), f"{ms} ms", format="mp4") for ms, path in films]
            logger.log_metrics(numbers_of(results.tolerance(display)._asdict()) | media)
