"""Videos of a few rollouts beside the truth."""

from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image

from genpd.callbacks.results import EvaluationCallback, PredictedClip, key_of
from genpd.reporting.samples import Sample, clip_path


def save_sample(folder: Path, model: str, prediction: PredictedClip) -> Sample:
    """Write a rollout's video and strips under `folder`."""
    clip = prediction.clip
    sample = Sample(clip_path(folder, model, str(clip.size), clip.drive, clip.start))
    sample.save(clip.past, prediction.frames, clip.future, clip.fps)
    return sample


class RolloutVideos(EvaluationCallback):
    """Writes the first clips of each validation and test as MP4 files, and logs them as `val/rollouts` or the like.

    A logger that takes videos, as W&B's does, gets those. TensorBoard gets the predicted strip above the true one.

    Args:
        folder: Where the files go; by default `rollouts` in the logger's folder.
        clips: How many. Each is from another drive, if there are enough.
    """

    def __init__(self, folder: str | PathLike[str] | None = None, clips: int = 2) -> None:
        self.folder = folder
        self.clips = clips
        self._firsts = defaultdict[str, dict[str, PredictedClip]](dict)
        self._others = defaultdict[str, list[PredictedClip]](list)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._root = Path(self.folder or Path(trainer.log_dir or trainer.default_root_dir, "rollouts")).expanduser()

    def on_evaluation_start(self, trainer: Trainer) -> None:
        self._firsts.clear()
        self._others.clear()

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions if trainer.is_global_zero and not trainer.sanity_checking else ():
            firsts, others = self._firsts[prediction.label], self._others[prediction.label]
            if prediction.clip.drive not in firsts and len(firsts) < self.clips:
                firsts[prediction.clip.drive] = prediction
            elif len(others) < self.clips:
                others.append(prediction)

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for label, firsts in self._firsts.items():
            chosen = [*firsts.values(), *self._others[label]][: self.clips]
            name = key_of(trainer, label, f"step_{trainer.global_step}").replace("/", "_")
            samples = [save_sample(self._root, name, prediction) for prediction in chosen]
            captions = [f"{one.clip.drive} {one.clip.start}: predicted, then true" for one in chosen]
            _log(trainer, key_of(trainer, label, "rollouts"), samples, captions)
        self.on_evaluation_start(trainer)


def _log(trainer: Trainer, key: str, samples: list[Sample], captions: list[str]) -> None:
    for logger in trainer.loggers:
        if hasattr(logger, "log_video"):
            videos = [str(sample.video) for sample in samples]
            logger.log_video(key, videos, trainer.global_step, caption=captions, format=["mp4"] * len(videos))
        elif isinstance(logger, TensorBoardLogger):
            strips = [np.array(Image.open(path)) for sample in samples for path in (sample.strip, sample.true_strip)]
            logger.experiment.add_image(key, np.vstack(strips), trainer.global_step, dataformats="HWC")
