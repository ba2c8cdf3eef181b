"""One continuous recording, read a frame at a time."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from genpd.core.errors import spell_options
from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.sources.sidecar import read_sidecar


@dataclass(frozen=True)
class Skipped:
    """Footage that a run does not score, and why.

    Attributes:
        name: The drive or file.
        reason: What was found and, for damage, what to do.
        is_damage: Whether it is bad input, which the exit status reports.
    """

    name: str
    reason: str
    is_damage: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", spell_options(self.reason))


class Drive(ABC):
    """A recording whose frames are decoded on demand.

    Attributes:
        name: What results call it; unique within a run.
        times_s: Each frame's capture time, never falling.
        fps: Its usual rate.
        kind: The sort of source, such as "video".
        journey: Shared by all cameras, and all parts, of one recording. A split never divides a journey.
        split: `train`, `val` or `test`, where the user's folders or the data set say so.
        path: Its file or folder; None for a built-in scene.
        camera: Which of the path's cameras it is, if there may be several.
        origin_s: What the recording's own clock read at `times_s` 0, if it has one.
        is_even: Whether the frames are known to be evenly spaced, with none missing.
        refusal: Why it cannot be used with the settings that it was opened with. `find_footage` raises it.
        is_rate_known: False if `fps` and `times_s` only stand in for what a refusal asks for.
        left_out: The parts of the recording that are not among its frames.
    """

    kind: str
    path: Path | None = None
    camera = ""
    origin_s: float | None = None
    is_even = False
    refusal: str | None = None
    is_rate_known = True
    left_out: Sequence[Skipped] = ()

    def __init__(self, name: str, times_s: np.ndarray, fps: float) -> None:
        self.name = name
        self.times_s = times_s
        self.fps = fps
        self.journey = name
        self.split: str | None = None

    @cached_property
    def signals(self) -> Signals:
        """What was logged beside the pictures, on the clock of `times_s`, read on first use.

        `NAME.csv` goes before the recording's own log, signal by signal.

        Raises:
            InputError: If a log is malformed.
        """
        beside = read_sidecar(self.path, self.times_s, self.origin_s) if self.path else Signals()
        return Signals({**self.logged_signals(), **beside})

    def logged_signals(self) -> Signals:
        """Return the signals that the recording's own format holds."""
        return Signals()

    def signals_between(self, after_s: float, until_s: float) -> Signals:
        """Return the signals of (`after_s`, `until_s`]. A built-in scene works out only those."""
        return self.signals.between(after_s, until_s)

    @cached_property
    def recording(self) -> str:
        """Where the recording really lies, whichever link led to it."""
        return os.path.realpath(self.path) if self.path else self.name

    def files(self, indices: Iterable[int]) -> list[Path]:
        """Return every file whose bytes decide those frames."""
        return [self.path] if self.path else []

    @cached_property
    def identity(self) -> str:
        """What recognises this recording under another name or path."""
        return f"{self.kind}:{self.content_id()}"

    @cached_property
    def identities(self) -> list[str]:
        """Its `identity`, and that of each part which format 1 may have recorded as a drive of its own."""
        return [self.identity]

    @abstractmethod
    def content_id(self) -> str:
        """Return what tells this recording from others of its kind. It may read files."""

    @abstractmethod
    def frame(self, index: int) -> np.ndarray:
        """Return a frame at the source's size, as uint8 RGB (H, W, 3). Reading forwards is cheapest.

        Raises:
            InputError: If it cannot be decoded.
        """

    def pictures(self, index: int, sizes: Sequence[Size], stretch: bool = False) -> list[np.ndarray]:
        """Return one frame at several sizes, decoding it once."""
        frame = self.frame(index)
        return [frame if size == frame.shape[1::-1] else fit(frame, size, stretch) for size in sizes]

    def close(self) -> None:  # noqa: B027
        """Release any open file. Reading again reopens it."""


def crop_to_aspect(image: np.ndarray, size: Size) -> np.ndarray:
    """Return the largest centred part of `image` that has the shape of `size`."""
    height, width = image.shape[:2]
    scale = min(width / size.width, height / size.height)
    kept_width, kept_height = (max(1, round(side * scale)) for side in size)
    left, top = (width - kept_width) // 2, (height - kept_height) // 2
    return image[top : top + kept_height, left : left + kept_width]


def fit(image: np.ndarray, size: Size, stretch: bool = False) -> np.ndarray:
    """Centre-crop (or stretch) and resize, with antialiasing."""
    image = image if stretch else crop_to_aspect(image, size)
    enlarges = size.width > image.shape[1] and size.height > image.shape[0]
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if enlarges else cv2.INTER_AREA)


def usual_step(values: np.ndarray) -> float:
    """Return the usual distance between neighbours, unmoved by gaps, repeats and rounded timestamps."""
    steps = np.diff(values)
    steps = steps[steps > 0]
    if not len(steps):
        return 1.0
    middle = (len(steps) - 1) // 2
    median = np.partition(steps, middle)[middle]
    return float(steps[np.abs(steps - median) < 0.49 * median].mean())


def usual_fps(times_s: np.ndarray) -> float:
    """Return the usual rate of frames, to three decimals."""
    return round(1 / usual_step(times_s), 3)
