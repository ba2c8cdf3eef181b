"""Logging results to Weights & Biases. Local files stay the record; nothing here runs without `--wandb`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from genpd.core.errors import InputError
from genpd.registry import MODEL_FILE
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
