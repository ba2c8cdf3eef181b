"""A moving average of the trained weights."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor, nn

STATES = ("state_dict", "current_model_state")  # where a checkpoint has weights: the average, and the latest


class TrainedWeightAveraging(WeightAveraging):
    """Lightning's `WeightAveraging` over a `PredictorModule`'s trained weights alone: it would copy the frozen too.

    Args:
        decay: The most of the average that a step keeps. Step n keeps at most n / (n + 9), so that it leaves the start.
    """

    def __init__(self, decay: float) -> None:
        super().__init__(use_buffers=False, multi_avg_fn=partial(_move_average, decay))

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._average_model, self._trained = None, LightningModule()  # drop those of an earlier `fit`
        if stage == "fit" and pl_module.recipe.ema_decay:
            pl_module.configure_model()
            state = pl_module.trained_state()
            self._numbers = {name: str(index) for index, name in enumerate(state)}
            self._trained = _holding(state.values()).to(pl_module.device)
            super().setup(trainer, self._trained, stage)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        if self._average_model:
            super().on_train_batch_end(trainer, self._trained, *args, **kwargs)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._average_model:
            super().on_train_end(trainer, self._trained)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_validation_epoch_start(trainer, self._trained)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_validation_epoch_end(trainer, self._trained)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self._average_model:
            super().on_save_checkpoint(trainer, self._trained, checkpoint)
            checkpoint["state_dict"] = {name: checkpoint["state_dict"][index] for name, index in self._numbers.items()}

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self._average_model:
            states = {
                key: {index: checkpoint[key][name] for name, index in self._numbers.items()}
                for key in checkpoint.keys() & STATES
            }
            super().on_load_checkpoint(trainer, self._trained, checkpoint | states)


def _holding(tensors: Iterable[Tensor]) -> LightningModule:
    """Return a module that has these very tensors, by number, and nothing else."""
    holder = LightningModule()
    for index, value in enumerate(tensors):
        if isinstance(value, nn.Parameter):
            holder.register_parameter(str(index), value)
        else:
            holder.register_buffer(str(index), value)
    return holder


def _move_average(decay: float, averages: list[Tensor], weights: list[Tensor], updates: Tensor) -> None:
    step = int(updates) + 1
    torch._foreach_lerp_(averages, weights, 1 - min(decay, step / (step + 9)))
