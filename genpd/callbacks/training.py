"""What `train` adds to a Trainer: its length, its journal, and the model folder's best weights."""

import math
import shutil
from collections.abc import Iterable
from datetime import timedelta
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Timer

from genpd.callbacks.results import EvaluationCallback, PredictedClip
from genpd.callbacks.videos import save_sample
from genpd.core.progress import progress_bar, say
from genpd.runs.run_folder import Record, RunFolder


class Length(Timer):
    """Ends training at a whole step, when its steps or its minutes are up, so that Lightning validates once more."""

    def __init__(self, minutes: float | None) -> None:
        super().__init__(timedelta(minutes=minutes) if minutes else None, verbose=False)

    def on_fit_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Take at least one step."""

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if (trainer.fit_loop.total_batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            super().on_train_batch_end(trainer, *args, **kwargs)
            trainer.should_stop |= trainer.global_step >= trainer.max_steps


class TrainingJournal(EvaluationCallback):
    """Shows progress, and records the mean loss since the last record and each validation.

    Args:
        run: The run's folder.
        interval: Steps between records of the loss.
    """

    def __init__(self, run: RunFolder, interval: int) -> None:
        self.run = run
        self.interval = interval
        self._losses: list[torch.Tensor] = []
        self._clips: list[Record] = []
        self._shown: dict[str, str] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step:
            say(f"Resuming at step {trainer.global_step}.")
        self.bar = progress_bar("Training", trainer.max_steps)
        self.bar.n = self.bar.last_print_n = self.bar.initial = trainer.global_step

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        self._lr = optimizer.param_groups[0]["lr"]

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._losses.append(outputs["loss"] * trainer.accumulate_grad_batches)  # Lightning has divided it
        if (step := trainer.global_step) == self.bar.n:
            return
        validates = (batch_idx + 1) % trainer.val_check_batch == 0  # type: ignore[operator]
        if step % self.interval == 0 or validates or trainer.should_stop:
            loss = float(torch.stack(self._losses).mean())
            self._losses.clear()
            self.run.append("step", {"step": step, "loss": loss, "lr": self._lr})
            self._shown["loss"] = f"{loss:.4g}"
            self.bar.set_postfix(self._shown, refresh=False)
        self.bar.update()

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions:
            clip, scores = prediction.clip, {name: prediction.figures[name] for name in ("mad", "stale_mad")}
            journey = clip.window and clip.window.drive.journey
            self._clips.append({"drive": clip.drive, "journey": journey, "start": clip.start} | scores)

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        clips, self._clips = self._clips, []
        val_mad, stale_mad = (fmean(clip[name] for clip in clips) for name in ("mad", "stale_mad"))
        self.run.append(
            "step", {"step": trainer.global_step, "val_mad": val_mad, "stale_mad": stale_mad, "clips": clips}
        )
        self._shown["val_mad"] = f"{val_mad:.3f}"

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()


class ModelFolder(EvaluationCallback):
    """Keeps the weights with the lowest validation MAD in the run's folder, those before training included.

    `run.json` gets their `best` step and MAD, and how far training has `reached`. It must come before weight
    averaging, which takes the average out of the network when a validation ends.
    """

    def __init__(self, run: RunFolder, length: Length) -> None:
        self.run = run
        self.length = length
        self._mads: list[float] = []
        self._worst: PredictedClip | None = None
        self._has_new_checkpoint = False

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions:
            self._mads.append(prediction.figures["mad"])
            if self._worst is None or self._mads[-1] > self._worst.figures["mad"]:
                self._worst = prediction

    def on_evaluation_end(self, trainer: Trainer, pl_module: Any) -> None:
        score, worst = fmean(self._mads), self._worst
        self._mads, self._worst, self._has_new_checkpoint = [], None, trainer.global_step > 0
        if worst and score <= self.run.read_card().get("best", {}).get("mad", math.inf):
            pl_module.predictor.save_trained(self.run.path)
            weights = {pl_module.spec.name: pl_module.predictor.provenance}
            self.run.update_card(best={"step": trainer.global_step, "mad": score}, weights=weights)
            shutil.rmtree(self.run.path / "samples" / "trained", ignore_errors=True)
            save_sample(self.run.path / "samples", "trained", worst)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if self._has_new_checkpoint:
            self.publish(trainer, pl_module)

    def publish(self, trainer: Trainer, pl_module: Any) -> None:
        """Make the folder a model. This waits for a checkpoint, so that until then a run can simply start again."""
        pl_module.trained_spec.write_card(self.run.path, pl_module.trained_on)
        self.run.update_card(reached={"step": trainer.global_step, "seconds": self.length.time_elapsed()})
        self._has_new_checkpoint = False
