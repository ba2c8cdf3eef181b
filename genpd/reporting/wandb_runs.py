"""Logging results to Weights & Biases. Local files stay the record; nothing here runs without `--wandb`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import wandb

from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.reporting.benchmark import Benchmark
from genpd.reporting.benchmark_page import samples_of
from genpd.reporting.tables import Row, columns_of
from genpd.runs.run_folder import RunFolder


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
def wandb_run(run: RunFolder, name: str, config: Mapping[str, Any]) -> Iterator[Any]:
    """Open a W&B run in the group of `run`. The same name in the same folder continues the same W&B run."""
    card = run.read_card()
    with (
        wandb.init(
            project=project(),
            dir=run.path.resolve(),  # its service may have started in another folder
            group=f"{run.path.resolve().name}-{card['id'][:4]}",
            job_type=card["command"],
            name=name,
            id=digest_of([card["id"], name]),
            resume=None if is_offline() else "allow",
            config=dict(config),
            settings=wandb.Settings(console="off", quiet=True, disable_git=True, save_code=False, x_disable_meta=True),
        ) as logger
    ):
        yield logger


def table_of(rows: Sequence[Row]) -> Any:
    """Return rows as a W&B table."""
    columns = columns_of(rows, ())
    return wandb.Table(columns, [[row.get(column) for column in columns] for row in rows])


def log_curve(logger: Any, x_name: str, points: Sequence[Row]) -> None:
    """Log rows as curves over their `x_name`."""
    for name in points[0].keys() - {x_name}:
        logger.define_metric(name, step_metric=x_name, summary="none")
    for point in points:
        logger.log(dict(point))


def log_benchmark(benchmark: Benchmark, run: RunFolder) -> None:
    """Log a W&B run for each model and resolution."""
    for series in benchmark.series:
        key = {"model": series.model, "resolution": series.resolution}
        config = key | series.settings | {"data": benchmark.cards[0]["config"]["data"]}
        with wandb_run(run, f"{series.model} {series.resolution}", config) as logger:
            errors = enumerate(series.step_errors.tolist(), start=1)
            log_curve(logger, "horizon/step", [{"horizon/step": step, "horizon/mad": mad} for step, mad in errors])
            delays = [{f"delay/{name}": row[name] for name in row.keys() - key} for row in series.delay_rows]
            log_curve(logger, "delay/delay_ms", delays)
            media: dict[str, Any] = {"summary": table_of([series.summary]), "clips": table_of(series.rows)}
            if samples := [(f"{row['drive']} {row['start']}", sample) for row, sample in samples_of(series)]:
                media["rollouts"] = [wandb.Video(str(sample.video), name, format="mp4") for name, sample in samples]
                media["strips"] = [wandb.Image(str(sample.strip), caption=name) for name, sample in samples]
            scalars = {name: value for name, value in series.summary.items() if isinstance(value, int | float)}
            logger.log(scalars | media)
