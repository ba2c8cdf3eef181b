"""What a validation or test step returns, and how its figures become an epoch's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from genpd.datamodules.windows import Clip
from genpd.metrics.fvd import fvd_columns

T = TypeVar("T")
Figures = dict[str, Any]


@dataclass(eq=False)
class PredictedClip:
    """One model's rollout of one clip. A step returns a list of these under `predictions`.

    Attributes:
        clip: What it was given, and the truth.
        frames: What it drew: uint8 RGB (H, W, 3), one for each true frame.
        label: Tells apart the rows of one module in logged keys, as `test/LABEL/mad`. The main row has none.
        used_signals: Whether it was given any.
        figures: What has been measured of it so far.
    """

    clip: Clip
    frames: list[np.ndarray]
    label: str = ""
    used_signals: bool = False
    figures: Figures = field(default_factory=dict)


def predictions_of(outputs: Any) -> list[PredictedClip]:
    """Return the rollouts in a step's output; none if another kind of module made it."""
    return outputs.get("predictions", []) if isinstance(outputs, Mapping) else []


def key_of(trainer: Trainer, label: str, name: str) -> str:
    """Return what a figure is logged as, such as `test/mad`."""
    stage = "test" if trainer.testing else "train" if trainer.training else "val"
    return "/".join(filter(None, (stage, label, name)))


def gathered(trainer: Trainer, own: T) -> list[T]:
    """Return the same thing from every process."""
    everyones = [own] * trainer.world_size
    if trainer.world_size > 1:
        torch.distributed.all_gather_object(everyones, own)
    return everyones


def log_combined(
    module: LightningModule, values: Mapping[str, list[float]], combine: Callable[[list[float]], float]
) -> None:
    """Log each key's values as one. Every process must hold the same."""
    for key in sorted(values):
        module.log(
            key, float(combine(values[key])), prog_bar=key == "val/mad", sync_dist=True, add_dataloader_idx=False
        )


class ClipMeans:
    """An epoch's figures by clip. A clip counts once, though Lightning pads the processes' shares with repeats."""

    def __init__(self) -> None:
        self._rows: dict[tuple, Figures] = {}

    def add(self, prediction: PredictedClip, figures: Figures) -> None:
        clip = prediction.clip
        self._rows[prediction.label, clip.drive, clip.start, clip.size] = figures

    def log(self, module: LightningModule) -> None:
        """Log the mean of each number over all processes, and start afresh."""
        trainer = module.trainer
        by_label, values = defaultdict(list), defaultdict(list)
        everyones = {key: row for rows in gathered(trainer, self._rows) for key, row in rows.items()}
        for (label, *_), row in everyones.items():
            by_label[label].append(row)
        for label, rows in by_label.items():
            for row in (*rows, fvd_columns(rows)):
                for name, value in row.items():
                    if isinstance(value, int | float):
                        values[key_of(trainer, label, name)].append(value)
        log_combined(module, values, fmean)
        self._rows = {}


class EvaluationCallback(Callback):
    """Treats validation and testing alike."""

    def on_evaluation_start(self, trainer: Trainer) -> None:
        """Begin an epoch."""

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        """Take a batch's rollouts."""

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """End an epoch."""

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_evaluation_start(trainer)

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        self.on_predictions(trainer, predictions_of(outputs))

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_evaluation_end(trainer, pl_module)

    on_validation_epoch_start = on_test_epoch_start
    on_validation_batch_end = on_test_batch_end
    on_validation_epoch_end = on_test_epoch_end
