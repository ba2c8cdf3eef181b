"""Training any trainable predictor, in full or by LoRA."""

import math
import time
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from genpd.core.errors import PredictionError
from genpd.datamodules.examples import Example
from genpd.datamodules.windows import Clip
from genpd.metrics.pixels import mad
from genpd.modules.evaluation import roll_out
from genpd.modules.training_state import TrainingState
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import TrainablePredictor


class PredictorTraining(LightningModule):
    """Minimises a predictor's own `loss`, and validates it by rollouts.

    Args:
        predictor: Not yet loaded.
        recipe: The settings.
        state: Where an earlier run stopped; it is kept up to date.
        seed: Decides the initial weights and all noise.
    """

    def __init__(self, predictor: TrainablePredictor, recipe: Recipe, state: TrainingState, seed: int) -> None:
        super().__init__()
        predictor.recipe = recipe
        self.predictor = predictor
        self.recipe = recipe
        self.state = state
        self.seed = seed
        self.val_mad = MeanMetric(sync_on_compute=False)
        self.stale_mad = MeanMetric(sync_on_compute=False)
        self._first_step, self._earlier_s = state.step, state.seconds

    def configure_model(self) -> None:
        if not self.predictor.is_loaded:
            torch.manual_seed(self.seed)
            self.predictor.load(self.trainer.strategy.root_device)
            self.state.attach(self.trainable, keeps_average=self.recipe.ema_decay > 0)

    @property
    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: value for name, value in self.predictor.named_parameters() if value.requires_grad}

    @property
    def progress(self) -> float:
        """How much of training is done, by steps or by time, from 0 to 1."""
        by_time = self.state.seconds / (60 * self.recipe.minutes) if self.recipe.minutes else 0
        return min(1.0, max(self.state.step / self.recipe.steps, by_time))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.predictor.make_optimizer(list(self.trainable.values()), self.recipe)
        self.state.attach_optimizer(optimizer)
        return optimizer

    def on_train_start(self) -> None:
        self.predictor.network.train()
        self._started = time.monotonic()

    def training_step(self, batch: Example, batch_idx: int) -> Tensor:
        # Seeding by position makes a resumed run equal to an unbroken one.
        position = self._first_step * self.recipe.accumulate + batch_idx
        torch.manual_seed(hash((self.seed, position, self.global_rank)) % 2**63)
        loss = self.predictor.loss(batch)
        if not loss.isfinite():
            raise PredictionError(f"The loss is {loss.item()} at step {self.state.step + 1}. Lower --train.lr.")
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], self.recipe.clip_grad_norm)
        warm_up = min(1.0, (self.state.step + 1) / (self.recipe.warmup_steps + 1))
        decay = (1 + math.cos(math.pi * self.progress)) / 2 if self.recipe.schedule == "cosine" else 1.0
        optimizer.param_groups[0]["lr"] = self.recipe.lr * warm_up * decay

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.state.step += 1
        self.state.update_average(self.recipe.ema_decay)
        seconds = self._earlier_s + time.monotonic() - self._started
        self.state.seconds = self.trainer.strategy.broadcast(seconds) if self.recipe.minutes else seconds
        if self.progress == 1:
            self.trainer.should_stop = True  # which validates once more

    def on_validation_start(self) -> None:
        self.val_mad.reset()
        self.stale_mad.reset()
        self.state.swap_average()

    def validation_step(self, clip: Clip) -> None:
        _, frames = roll_out(self.predictor, clip, self.seed)
        for predicted, truth in zip(frames, clip.future, strict=True):
            self.val_mad.update(mad(predicted, truth))
            self.stale_mad.update(mad(clip.past[-1], truth))

    def on_validation_end(self) -> None:
        self.state.swap_average()
