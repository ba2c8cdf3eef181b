"""Pictures of rollouts: a few for the report, and all of them for `--save-rollouts`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from genpd.core.files import digest_of, replacing
from genpd.core.size import Size
from genpd.sources.drive import fit
from genpd.sources.writer import write_video

STRIP_FRAME_WIDTH = 256
MAX_STRIP_STEPS = 8
MAX_VIDEO_WIDTH = 512


def file_name(text: str) -> str:
    """Return a name that is safe on any file system, and that differs wherever `text` does."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[-60:]
    return plain if plain == text else f"{plain}-{digest_of(text)[:6]}"


def clip_path(folder: Path, model: str, resolution: str, drive: str, start: int) -> Path:
    """Return where one clip's pictures go."""
    return folder / file_name(model) / resolution / f"{file_name(drive)}_{start}"


def save_frames(folder: Path, frames: Sequence[np.ndarray]) -> None:
    """Write numbered PNG files."""
    for index, frame in enumerate(frames):
        with replacing(folder / f"{index:0{len(str(len(frames)))}}.png") as scratch:
            Image.fromarray(frame).save(scratch, compress_level=1)


def strip_steps(horizon: int) -> list[int]:
    """Return the steps that a strip shows, counted from 1."""
    return np.linspace(1, horizon, min(horizon, MAX_STRIP_STEPS)).round().astype(int).tolist()


def at_most(frame: np.ndarray, width: int) -> np.ndarray:
    """Shrink a frame that is wider than `width`."""
    if frame.shape[1] <= width:
        return frame
    return fit(frame, Size(width, max(2, round(frame.shape[0] * width / frame.shape[1] / 2) * 2)), stretch=True)


@dataclass(frozen=True)
class Sample:
    """One model's rollout of one clip: a strip, the true strip, and a video of both."""

    folder: Path

    @property
    def strip(self) -> Path:
        return self.folder / "predicted.jpg"

    @property
    def true_strip(self) -> Path:
        return self.folder / "true.jpg"

    @property
    def video(self) -> Path:
        return self.folder / "clip.mp4"

    def save(
        self, past: Sequence[np.ndarray], predicted: Sequence[np.ndarray], truth: Sequence[np.ndarray], fps: float
    ) -> None:
        for path, future in ((self.strip, predicted), (self.true_strip, truth)):
            frames = [past[-1], *(future[step - 1] for step in strip_steps(len(future)))]
            with replacing(path) as scratch:
                Image.fromarray(np.hstack([at_most(frame, STRIP_FRAME_WIDTH) for frame in frames])).save(
                    scratch, quality=85
                )
        pairs = zip([*past, *predicted], [*past, *truth], strict=True)
        write_video(self.video, (np.hstack([at_most(frame, MAX_VIDEO_WIDTH) for frame in pair]) for pair in pairs), fps)
