"""Logging results to Weights & Biases. Local files stay the record; nothing here runs without `--wandb`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any

import wandb
from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger

from genpd.callbacks.results import EvaluationCallback, PredictedClip
from genpd.core.errors import InputError
from genpd.registry import MODEL_FILE
from genpd.reporting.benchmark import Benchmark, Series
from genpd.reporting.benchmark_page import samples_of
from genpd.reporting.tables import Row, columns_of
from genpd.reporting.wandb_settings import WandbSettings
from genpd.runs.identity import CONTENTS
from genpd.runs.run_folder import RunFolder

NOTHING_ELSE = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_save_requirements": False,
}
MODEL_FILES = (MODEL_FILE, "*.safetensors", "*.yml")


def project() -> str:
    """Return the W&B project: `WANDB_PROJECT`, or `genpd`."""
    return os.environ.get("WANDB_PROJECT", "genpd")


def is_offline() -> bool:
    """Whether W&B is set to upload nothing."""
    return os.environ.get("WANDB_MODE") in ("offline", "dryrun", "disabled")


def require_login() -> None:
    """Fail before the work starts, not after it, if W&B cannot be used."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    if is_offline():
        return
    try:
        wandb.login()
    except wandb.Error as error:
        raise InputError(f"W&B: {error}\nRun `wandb login`, set WANDB_MODE=offline, or drop --wandb.") from error


@contextmanager
def wandb_run(
    run: RunFolder, name: str, config: Mapping[str, Any], settings: WandbSettings | None = None
) -> Iterator[WandbLogger]:
    """Open a new W&B run in the group of `run`. Several may be open at once."""
    card, settings = run.read_card(), settings or WandbSettings()
    logger = WandbLogger(
        name=f"{settings.name} {name}".strip() if settings.name else name,
        save_dir=run.path.resolve(),  # its service may have started in another folder
        project=project(),
        group=f"{settings.name or run.path.resolve().name}-{card['id'][:4]}",
        job_type=card["command"],
        tags=list(settings.tags) or None,
        config={key: value for key, value in config.items() if key != CONTENTS},
        resume=None,
        reinit="create_new",
        settings=wandb.Settings(quiet=True, **NOTHING_ELSE),
    )
    try:
        experiment = logger.experiment
    except Exception as error:  # the library raises whatever its service and its HTTP client do
        raise InputError(f"W&B could not start a run: {error}\nSet WANDB_MODE=offline, or drop --wandb.") from error
    status = 1
    try:
        yield logger
        status = 0
    finally:
        experiment.finish(status)


def table_of(rows: Sequence[Row]) -> Any:
    """Return rows as a W&B table."""
    columns = columns_of(rows, ())
    return wandb.Table(columns, [[row.get(column) for column in columns] for row in rows])


def numbers_of(row: Row, prefix: str = "") -> dict[str, float]:
    """Return the numbers in a row."""
    return {prefix + name: value for name, value in row.items() if isinstance(value, int | float)}


def log_curve(logger: WandbLogger, x_name: str, points: Sequence[Row]) -> None:
    """Log rows as curves over their `x_name`."""
    for name in points[0].keys() - {x_name} if points else ():
        logger.experiment.define_metric(name, step_metric=x_name, summary="none")
    for point in points:
        logger.log_metrics(dict(point))


@contextmanager
def training_run(run: RunFolder, config: Mapping[str, Any], settings: WandbSettings) -> Iterator[WandbLogger]:
    """Open the W&B run of a training. At the end it takes the model's files, if the settings ask for that."""
    with wandb_run(run, "" if settings.name else f"train {config['name']}", config, settings) as logger:
        yield logger
        if settings.uploads_model:
            artifact = wandb.Artifact(f"model-{run.read_card()['id']}", "model", metadata=run.read_card()["best"])
            for path in (path for pattern in MODEL_FILES for path in run.path.glob(pattern)):
                artifact.add_file(str(path))
            logger.experiment.log_artifact(artifact)


@contextmanager
def benchmark_runs(run: RunFolder, settings: WandbSettings) -> Iterator["BenchmarkLog"]:
    """Open a W&B run for each model and resolution of a benchmark."""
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
