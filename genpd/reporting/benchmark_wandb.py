"""Logging a benchmark to Weights & Biases: a run for each model at each resolution."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any

import wandb
from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger

from genpd.callbacks.results import EvaluationCallback, PredictedClip
from genpd.reporting.benchmark import Benchmark
from genpd.reporting.series import Series
from genpd.reporting.wandb_runs import log_curve, numbers_of, table_of, wandb_run
from genpd.reporting.wandb_settings import WandbSettings
from genpd.reporting.worst_clips import samples_of
from genpd.runs.run_folder import RunFolder


@contextmanager
def benchmark_runs(run: RunFolder, settings: WandbSettings) -> Iterator["BenchmarkLog"]:
    """Open the W&B runs of a benchmark."""
    config, loggers = run.read_card()["config"], {}
    shared = {key: value for key, value in config.items() if key not in ("models", "resolutions")}
    with ExitStack() as stack:
        for model, resolution in product(config["models"], config["resolutions"]):
            own = shared | {"model": model, "resolution": resolution} | config["models"][model]
            logger = stack.enter_context(wandb_run(run, f"{model} {resolution}", own, settings))
            logger.experiment.define_metric("clip/*", step_metric="clip/number", summary="none")
            loggers[model, resolution] = logger
        yield BenchmarkLog(loggers)


class BenchmarkLog(EvaluationCallback):
    """Logs each clip's figures to its model's run as it is scored, and the summary at the end."""

    def __init__(self, loggers: Mapping[tuple[str, str], WandbLogger]) -> None:
        self.loggers = loggers
        self._clips = Counter[tuple[str, str]]()

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions:
            key = prediction.label, str(prediction.clip.size)
            self._clips[key] += 1
            self.loggers[key].log_metrics(numbers_of({"number": self._clips[key], **prediction.figures}, "clip/"))

    def summarise(self, benchmark: Benchmark) -> None:
        for series in benchmark.series:
            _log_series(self.loggers[series.model, series.resolution], series)


def _log_series(logger: WandbLogger, series: Series) -> None:
    errors = enumerate(series.step_errors.tolist(), start=1)
    log_curve(logger, "horizon/step", [{"horizon/step": step, "horizon/mad": mad} for step, mad in errors])
    log_curve(logger, "delay/delay_ms", [numbers_of(row, "delay/") for row in series.delay_rows])
    media: dict[str, Any] = {"summary": table_of([series.summary]), "per_clip": table_of(series.rows)}
    if samples := [(f"{row['drive']} {row['start']}", sample) for row, sample in samples_of(series)]:
        media["rollouts"] = [wandb.Video(str(sample.video), name, format="mp4") for name, sample in samples]
        media["strips"] = [wandb.Image(str(sample.strip), caption=name) for name, sample in samples]
    logger.log_metrics(numbers_of(series.summary) | media)
