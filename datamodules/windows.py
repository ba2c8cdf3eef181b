"""Cutting drives into windows, choosing among them, and decoding them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.predictors import History
from genpd.sources import DataSettings, Drive, Skipped
from genpd.sources.thinning import even_runs, stride_for

MAX_WINDOW_PIXELS = 2_000_000_000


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
        """Return a seed that depends on this clip alone, so that order, resuming and sharding change no score."""
        digest = hashlib.sha256(f"{run_seed}/{self.drive.identity}/{self.start}".encode()).digest()
        return int.from_bytes(digest[:4])


@dataclass(frozen=True, eq=False)
class Clip:
    """A decoded window: uint8 RGB frames (H, W, 3)."""

    window: Window
    past: Sequence[np.ndarray]
    future: Sequence[np.ndarray]

    @property
    def size(self) -> Size:
        return Size(*self.past[0].shape[1::-1])

    def history(self, run_seed: int) -> History:
        """Return all that a predictor may know of this clip."""
        return History.evenly_spaced(self.past, self.window.fps, self.window.horizon, self.window.seed(run_seed))

    def mirrored(self) -> "Clip":
        return Clip(self.window, [frame[:, ::-1] for frame in self.past], [frame[:, ::-1] for frame in self.future])

    def tensors(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the past and the future as float32 (T, 3, H, W) in [0, 1]."""
        pixels = torch.from_numpy(np.stack([*self.past, *self.future])).to(device)
        frames = rearrange(pixels, "t h w c -> t c h w").contiguous() / 255
        return frames[: len(self.past)], frames[len(self.past) :]


def cut_windows(drives: Iterable[Drive], settings: DataSettings) -> tuple[list[Window], list[Skipped]]:
    """Cut windows that never cross a gap or a drive's end, and count the stretches too short for one."""
    length = settings.context + settings.horizon
    windows, skipped = [], []
    for drive in drives:
        runs = even_runs(drive, settings.target_fps)
        for run, fps in runs:
            starts = range(0, len(run) - length + 1, settings.hop or length)
            windows += [Window(drive, run[start : start + length], settings.context, fps) for start in starts]
        short = [len(run) for run, _ in runs if len(run) < length]
        if len(short) == len(runs):
            fps = drive.fps / stride_for(drive.fps, settings.target_fps)
            found = f"{max(short, default=0)} in a row at {fps:g} FPS"
            fix = "Use longer footage, or lower --data.context or --data.horizon."
            skipped.append(Skipped(drive.name, f"Too few frames: {found}, and a clip takes {length}. {fix}"))
        elif short:
            found = f"{sum(short)} thinned frames are in runs too short for a clip"
            cause = "frames are missing there, or the rate is unsteady"
            skipped.append(Skipped(drive.name, f"{found}: {cause}. Re-encoding at a constant rate fills small gaps."))
    return windows, skipped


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
        per_size = zip(*self._recent.values(), strict=True)
        return [Clip(window, frames[: window.context], frames[window.context :]) for frames in per_size]

    def close(self) -> None:
        if self._drive:
            self._drive.close()
        self._drive, self._recent = None, {}


def check_window_size(size: Size, settings: DataSettings) -> None:
    """Refuse a clip that would not fit in memory."""
    frames = settings.context + settings.horizon
    if frames * size.width * size.height > MAX_WINDOW_PIXELS:
        raise InputError(f"{frames} frames of {size} pass the limit of 2 billion pixels a clip. Lower either.")
