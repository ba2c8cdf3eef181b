"""Cutting drives into windows, choosing among them, and decoding them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.sources import DataSettings, Drive, Skipped
from genpd.sources.synthetic import SceneDrive
from genpd.sources.thinning import even_runs, stride_for

T = TypeVar("T")

MAX_WINDOW_PIXELS = 2_000_000_000
MAX_WINDOWS = 5_000_000
LONG_SCENE_WINDOWS = 200


@dataclass(frozen=True, eq=False)
class Window:
    """Evenly spaced frames of one drive: the context, then the future.

    Attributes:
        drive: Where they are.
        indices: Their numbers in the source, counted from 0.
        context: How many of them are the past.
        fps: Their rate, after thinning.
    """

    drive: Drive
    indices: np.ndarray
    context: int
    fps: float

    @property
    def start(self) -> int:
        return int(self.indices[0])

    @property
    def horizon(self) -> int:
        return len(self.indices) - self.context

    def seed(self, run_seed: int) -> int:
        return clip_seed(run_seed, self.drive.identity, self.start)


def clip_seed(run_seed: int, drive_id: str, start: int) -> int:
    """Return a seed that depends on one clip alone, so that order, resuming and sharding change no score."""
    return int.from_bytes(hashlib.sha256(f"{run_seed}/{drive_id}/{start}".encode()).digest()[:4])


@dataclass(frozen=True, eq=False)
class Clip:
    """A decoded window.

    Attributes:
        past: The context, as uint8 RGB frames (H, W, 3).
        future: The true frames that follow.
        times_s: The capture time of each of those.
        fps: Their rate.
        drive: The name of their drive.
        drive_id: Its identity.
        start: The first frame's number in it.
        signals: What was logged during the clip, if that was asked for.
        window: Where the frames are; None for a batch that genpd did not serve.
        is_stretched: Whether they were stretched, and not cropped, if `window` is known.
    """

    past: Sequence[np.ndarray]
    future: Sequence[np.ndarray]
    times_s: np.ndarray
    fps: float
    drive: str
    drive_id: str
    start: int
    signals: Signals = field(default_factory=Signals)
    window: Window | None = None
    is_stretched: bool = False

    @classmethod
    def of(cls, window: Window, frames: Sequence[np.ndarray], stretch: bool) -> "Clip":
        drive, past, future = window.drive, frames[: window.context], frames[window.context :]
        times_s = drive.times_s[window.indices]
        return cls(
            past, future, times_s, window.fps, drive.name, drive.identity, window.start, Signals(), window, stretch
        )

    @property
    def size(self) -> Size:
        return Size(*self.past[0].shape[1::-1])

    def mirrored(self) -> "Clip":
        return replace(self, past=[one[:, ::-1] for one in self.past], future=[one[:, ::-1] for one in self.future])

    def tensors(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the past and the future as float32 (T, 3, H, W) in [0, 1]."""
        pixels = torch.from_numpy(np.stack([*self.past, *self.future])).to(device)
        frames = rearrange(pixels, "t h w c -> t c h w").contiguous() / 255
        return frames[: len(self.past)], frames[len(self.past) :]


def cut_windows(
    drives: Iterable[Drive], settings: DataSettings, wanted: int | None = None
) -> tuple[list[Window], list[Skipped]]:
    """Cut windows that never cross a gap or a drive's end, and count the stretches too short for one.

    Args:
        drives: The footage.
        settings: The windows' length, rate and spacing.
        wanted: The most that will be chosen from them. A very long built-in scene is cut into no more.
    """
    length = settings.context + settings.horizon
    windows: list[Window] = []
    skipped = []
    for drive in drives:
        runs = even_runs(drive, settings.target_fps)
        for run, fps in runs:
            starts: Sequence[int] = _starts(len(run), settings)
            if wanted and isinstance(drive, SceneDrive) and len(starts) > max(wanted, LONG_SCENE_WINDOWS):
                starts = [starts[index] for index in _evenly(len(starts), wanted)]
            if len(windows) + len(starts) > MAX_WINDOWS:
                raise InputError(f"This footage has over {MAX_WINDOWS:,} clips. Use a part of it, or raise `data.hop`.")
            windows += [Window(drive, run[start : start + length], settings.context, fps) for start in starts]
        short = [len(run) for run, _ in runs if len(run) < length]
        if len(short) == len(runs):
            fps = drive.fps / stride_for(drive.fps, settings.target_fps)
            found = f"{max(short, default=0)} in a row at {fps:g} FPS"
            fix = "Use longer footage, or lower `data.context` or `data.horizon`."
            skipped.append(Skipped(drive.name, f"Too few frames: {found}, and a clip takes {length}. {fix}"))
        elif short:
            found = f"{sum(short)} thinned frames are in runs too short for a clip"
            cause = "frames are missing there, or the rate is unsteady"
            skipped.append(Skipped(drive.name, f"{found}: {cause}. `genpd inspect` shows the gaps."))
    return windows, skipped


def uncut_count(windows: Sequence[Window], settings: DataSettings) -> int:
    """Count the windows that `cut_windows` passed over in long built-in scenes."""
    scenes = {drive: cut for drive, cut in by_drive(windows).items() if isinstance(drive, SceneDrive)}
    return sum(len(_starts(len(drive.times_s), settings)) - len(cut) for drive, cut in scenes.items())


def _starts(frames: int, settings: DataSettings) -> range:
    length = settings.context + settings.horizon
    return range(0, frames - length + 1, settings.hop or length)


def require_windows(windows: Sequence[Window], skipped: Sequence[Skipped]) -> None:
    """Refuse footage without a single window, with the first reasons why."""
    if not windows:
        reasons = [f"{skip.name}: {skip.reason}" for skip in skipped[-5:]]
        raise InputError("\n".join(["No clip is left in this footage.", *reasons]))


def by_drive(windows: Iterable[Window]) -> dict[Drive, list[Window]]:
    """Group windows by their drive, keeping the order."""
    groups = defaultdict(list)
    for window in windows:
        groups[window.drive].append(window)
    return groups


def spread(windows: Sequence[Window], count: int | None) -> list[Window]:
    """Choose `count` windows, shared as equally as possible between drives and evenly spaced within each."""
    if count is None or count >= len(windows):
        return list(windows)
    groups = list(by_drive(windows).values())
    lengths = np.array([len(group) for group in groups])
    quotas = np.zeros_like(lengths)
    while left := count - quotas.sum():
        open_groups = np.flatnonzero(quotas < lengths)
        quotas[open_groups[_evenly(len(open_groups), min(left, len(open_groups)))]] += 1
    return [group[index] for group, quota in zip(groups, quotas, strict=True) for index in _evenly(len(group), quota)]


def share_of(items: Sequence[T], rank: int, world_size: int) -> Sequence[T]:
    """Return one process's part: consecutive, so that it decodes forwards, and never padded."""
    return items[len(items) * rank // world_size : len(items) * (rank + 1) // world_size]


def _evenly(length: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


class WindowReader:
    """Decodes windows at several sizes. It keeps one drive open, and the last window's frames for an overlap."""

    def __init__(self, sizes: Sequence[Size], stretch: bool) -> None:
        self.sizes = sizes
        self.stretch = stretch
        self._drive: Drive | None = None
        self._recent: dict[int, list[np.ndarray]] = {}

    def read(self, window: Window) -> list[Clip]:
        """Return the window's clip at each size."""
        if window.drive is not self._drive:
            self.close()
            self._drive = window.drive
        self._recent = {
            index: self._recent.get(index) or window.drive.pictures(index, self.sizes, self.stretch)
            for index in window.indices.tolist()
        }
        for pictures in self._recent.values():
            for picture in pictures:
                picture.flags.writeable = False  # models share these, so one must not draw on the next one's input
        return [Clip.of(window, frames, self.stretch) for frames in zip(*self._recent.values(), strict=True)]

    def close(self) -> None:
        if self._drive:
            self._drive.close()
        self._drive, self._recent = None, {}


def check_window_size(size: Size, settings: DataSettings) -> None:
    """Refuse a clip that would not fit in memory."""
    frames = settings.context + settings.horizon
    if frames * size.width * size.height > MAX_WINDOW_PIXELS:
        raise InputError(f"{frames} frames of {size} pass the limit of 2 billion pixels a clip. Lower either.")
