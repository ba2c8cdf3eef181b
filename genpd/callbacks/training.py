"""Logging training, and keeping its best and its latest weights."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, Trainer

from genpd.core.progress import progress_bar
from genpd.runs.run_folder import Record

LOSS_POINTS = 500  # about this many in a whole run, each a mean


class TrainingLog(Callback):
    """Shows progress, and passes the mean loss and each validation to `log`."""

    def __init__(self, log: Callable[[Record], None]) -> None:
        self.record = log
        self._losses: list[torch.Tensor] = []
        self._shown: dict[str, str] = {}

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.bar = progress_bar("Training", pl_module.recipe.steps)
        self.bar.n = self.bar.last_print_n = self.bar.initial = pl_module.state.step

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        recipe, step = pl_module.recipe, pl_module.state.step
        self._losses.append(outputs["loss"] * recipe.accumulate)  # Lightning has divided it
        if step == self.bar.n:
            return
        interval = max(1, min(recipe.steps // LOSS_POINTS, recipe.validate_every))
        if step % interval == 0 or trainer.should_stop:
            loss = float(torch.stack(self._losses).mean())
            self._losses.clear()
            self.record({"step": step, "loss": loss, "lr": trainer.optimizers[0].param_groups[0]["lr"]})
            self._shown["loss"] = f"{loss:.4g}"
            self.bar.set_postfix(self._shown, refresh=False)
        self.bar.update()

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = {"val_mad": float(pl_module.val_mad.compute()), "stale_mad": float(pl_module.stale_mad.compute())}
        self.record({"step": pl_module.state.step, **scores})
        self._shown["val_mad"] = f"{scores['val_mad']:.3f}"

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.bar.close()


class Checkpoints(Callback):
    """After each validation: calls `export` if the weights are the best so far, and saves the state for resuming."""

    def __init__(self, export: Callable[[], None]) -> None:
        self.export = export

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        state, score = pl_module.state, float(pl_module.val_mad.compute())
        if state.step == 0:
            return
        if score <= state.best_mad:
            self.export()
            state.best_step, state.best_mad = state.step, score
        state.save()
