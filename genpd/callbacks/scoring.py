"""Keeping each rollout's row and pictures in a run's folder."""

import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from lightning import LightningModule, Trainer

from genpd.callbacks.results import EvaluationCallback, PredictedClip
from genpd.callbacks.videos import save_sample
from genpd.datamodules.evaluation import ClipKey
from genpd.datamodules.windows import Window
from genpd.reporting.samples import Sample, clip_path, save_frames
from genpd.runs.identity import clip_digest
from genpd.runs.run_folder import RunFolder

WORST_BY = ("mad", "erased_area")
SAVE_INTERVAL_S = 30  # the worst clips are written this often, and not for each new record


class Journal(EvaluationCallback):
    """Appends a row to the journal as each clip finishes. It must follow the callbacks that measure.

    Args:
        run: The run's folder.
        samples: The windows that the report shows.
        chose_checkpoint: For each model, the windows from footage that it was validated on.
        saves_rollouts: Keep every clip's real and predicted frames.
    """

    def __init__(
        self,
        run: RunFolder,
        samples: Collection[Window],
        chose_checkpoint: Mapping[str, Collection[Window]],
        saves_rollouts: bool,
    ) -> None:
        self.run = run
        self.samples = samples
        self.chose_checkpoint = chose_checkpoint
        self.saves_rollouts = saves_rollouts
        self._digest = lru_cache(1)(clip_digest)

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions:
            clip, window, key = prediction.clip, prediction.clip.window, ClipKey.of(prediction.label, prediction.clip)
            assert window
            row = key._asdict() | prediction.figures
            row |= {"drive_id": clip.drive_id, "clip_id": self._digest(window), "journey": window.drive.journey}
            row |= {"fps": clip.fps, "context": window.context, "horizon": window.horizon, "stretch": clip.is_stretched}
            row |= {"chose_checkpoint": window in self.chose_checkpoint[key.model], "is_sample": window in self.samples}
            row["used_signals"] = prediction.used_signals
            if row["is_sample"]:
                save_sample(self.run.path / "samples", key.model, prediction)
            if self.saves_rollouts:
                save_frames(clip_path(self.run.path / "rollouts", *key), [*clip.past, *prediction.frames])
            self.run.append("clip", row)  # last, so that a row implies its pictures


class WorstClips(EvaluationCallback):
    """Keeps a playable sample of each model's worst clip at each size: by MAD, and by the road user that it erased."""

    def __init__(self, run: RunFolder) -> None:
        self.folder = run.path / "samples"
        self._records: dict[tuple[str, ...], float] = {}
        self._unsaved: dict[tuple[str, ...], PredictedClip] = {}
        self._saved: dict[tuple[str, ...], Sample] = {}
        self._saved_at = time.monotonic()

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions:
            for name in WORST_BY:
                contest = (prediction.label, str(prediction.clip.size), name)
                if prediction.figures.get(name, 0) > self._records.get(contest, 0):
                    self._records[contest], self._unsaved[contest] = prediction.figures[name], prediction
        if time.monotonic() - self._saved_at > SAVE_INTERVAL_S:
            self._save()

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt):
            self._save()

    def _save(self) -> None:
        earlier = set(self._saved.values())
        for contest, prediction in self._unsaved.items():
            sample = Sample(clip_path(self.folder, *ClipKey.of(prediction.label, prediction.clip)))
            if not sample.video.exists():
                self._saved[contest] = save_sample(self.folder, prediction.label, prediction)
            elif sample in self._saved.values():
                self._saved[contest] = sample
            else:  # the report's own sample, which is not this callback's to remove
                self._saved.pop(contest, None)
        for beaten in earlier - set(self._saved.values()):
            shutil.rmtree(beaten.folder, ignore_errors=True)
        self._unsaved, self._saved_at = {}, time.monotonic()
