"""A recipe's learning rate: a linear warm-up, then constant or a cosine."""

import math

from lightning import Trainer
from lightning.pytorch.callbacks import Timer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from genpd.predictors.recipe import Recipe


def make_scheduler(optimizer: Optimizer, recipe: Recipe, trainer: Trainer, has_length: bool) -> LambdaLR:
    """Return the scheduler, to be stepped with the optimiser.

    Args:
        optimizer: Its learning rates are the peaks.
        recipe: The shape. With `minutes`, a cosine ends when they or the steps run out.
        trainer: Gives the length, unless it has no end.
        has_length: Take the length from the recipe's `steps` in any case.
    """

    def progress(step: int) -> float:
        steps = recipe.steps if has_length else trainer.estimated_stepping_batches
        by_steps = step / (steps if 0 < steps < math.inf else recipe.steps)
        if not recipe.minutes:
            return by_steps
        timer = next(one for one in trainer.callbacks if isinstance(one, Timer))  # type: ignore[attr-defined]
        return max(by_steps, trainer.strategy.broadcast(timer.time_elapsed()) / (60 * recipe.minutes))

    def share(step: int) -> float:
        # Step 0 asks for no length: that would start the loader before a resumed run has its position.
        return rate_share(recipe, step, progress(step) if step and recipe.schedule == "cosine" else 0)

    return LambdaLR(optimizer, share)


def rate_share(recipe: Recipe, step: int, progress: float) -> float:
    """Return the share of the peak rate after `step` steps, when `progress` of training, from 0 to 1, is done."""
    decay = (1 + math.cos(math.pi * min(1.0, progress))) / 2 if recipe.schedule == "cosine" else 1.0
    return min(1.0, (step + 1) / (recipe.warmup_steps + 1)) * decay
