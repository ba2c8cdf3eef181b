"""Scoring each rollout and keeping its row and pictures."""

from collections.abc import Collection, Iterable
from typing import Any

from lightning import Callback, LightningModule, Trainer

from genpd.datamodules.evaluation import Trial
from genpd.datamodules.windows import Window
from genpd.metrics.clip import ClipMetric
from genpd.reporting.samples import Sample, clip_path, save_frames
from genpd.runs.run_folder import RunFolder


class Scoring(Callback):
    """Appends a row to the journal as each clip finishes.

    Args:
        run: The run's folder.
        metrics: What to measure.
        samples: The windows that the report shows.
        saves_rollouts: Keep every clip's real and predicted frames.
        stretch: Whether the frames were stretched, which a later merge must know.
    """

    def __init__(
        self,
        run: RunFolder,
        metrics: Iterable[ClipMetric],
        samples: Collection[Window],
        saves_rollouts: bool,
        stretch: bool,
    ) -> None:
        self.run = run
        self.metrics = list(metrics)
        self.samples = samples
        self.saves_rollouts = saves_rollouts
        self.stretch = stretch

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Trial,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if outputs is None:
            return
        clip, window, predicted = batch.clip, batch.clip.window, outputs["frames"]
        row = batch.key._asdict()
        for metric in self.metrics:
            row |= metric.of_clip(predicted, clip.future, clip.past)
        row |= outputs["figures"] | {"drive_id": window.drive.identity, "fps": window.fps}
        row |= {"context": window.context, "horizon": window.horizon, "stretch": self.stretch}
        row["is_sample"] = window in self.samples
        if row["is_sample"]:
            Sample(clip_path(self.run.path / "samples", *batch.key)).save(clip.past, predicted, clip.future, window.fps)
        if self.saves_rollouts:
            save_frames(clip_path(self.run.path / "rollouts", *batch.key), [*clip.past, *predicted])
        self.run.append("clip", row)  # last, so that a row implies its pictures
