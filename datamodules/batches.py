"""Clips as batches of tensors, and back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Subset, default_collate

from genpd.core.errors import InputError
from genpd.core.frame import Frame
from genpd.core.signals import SIGNAL_NAMES, Series, Signals
from genpd.core.size import Size
from genpd.datamodules.windows import Clip, Window, WindowReader
from genpd.predictors.base import check_context
from genpd.sources import Drive

Batch = dict[str, Any]
SLOTS_PER_FRAME = 8  # a signal keeps its last sample in each
MAX_SAMPLE_AGE_S = 2.0  # of the one in the first slot
DEFAULT_FPS = 15.0


class ClipDataset(Dataset[Batch]):
    """Windows, decoded when they are asked for.

    An item holds `context` (T, 3, H, W), `future` (K, 3, H, W), their `times_s` (T + K,) and `fps`; `drive`,
    `drive_id` and `start`; and `signals` and `signal_times_s`, which map each signal's name to (N,), NaN where it has
    no sample.

    Args:
        windows: The clips.
        size: The size of their frames.
        stretch: Stretch frames instead of cropping them.
        signals: Read the drives' signals. Otherwise items have no such keys.
        as_uint8: Leave the frames as 0 to 255, which spares two conversions.
        keeps_clips: Decode each clip once, and keep it in memory.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        size: Size,
        stretch: bool = False,
        signals: bool = True,
        as_uint8: bool = False,
        keeps_clips: bool = False,
    ) -> None:
        self.windows = windows
        self.reader = WindowReader([size], stretch)
        self.signals = signals
        self.as_uint8 = as_uint8
        self.keeps_clips = keeps_clips
        self._kept: dict[Window, Clip] = {}

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Batch:
        window = self.windows[index]
        clip = self._kept.get(window) or self.reader.read(window)[0]
        if self.keeps_clips:
            self._kept[window] = clip
        return self.item_of(clip)

    def item_of(self, clip: Clip) -> Batch:
        """Return one of this dataset's clips as tensors."""
        item = {"context": self._stacked(clip.past), "future": self._stacked(clip.future)}
        place = {"fps": clip.fps, "drive": clip.drive, "drive_id": clip.drive_id, "start": clip.start}
        logged = _slotted(clip.window.drive, clip.times_s) if self.signals and clip.window else {}
        return item | {"times_s": torch.tensor(clip.times_s, dtype=torch.float64)} | place | logged

    def with_window(self, clip: Clip) -> Clip:
        """Return a clip from one of this dataset's batches, with the window that it came from."""
        return replace(clip, window=self._by_place.get((clip.drive, clip.start)), is_stretched=self.reader.stretch)

    @cached_property
    def _by_place(self) -> dict[tuple[str, int], Window]:
        return {(window.drive.name, window.start): window for window in self.windows}

    def _stacked(self, frames: Sequence[np.ndarray]) -> Tensor:
        if self.as_uint8:
            return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)
        return torch.from_numpy(np.array([cv2.split(frame) for frame in frames])) / 255


def dataset_of(loader: object) -> ClipDataset | None:
    """Return the clips behind a DataLoader, if they are genpd's."""
    dataset = getattr(loader, "dataset", None)
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return dataset if isinstance(dataset, ClipDataset) else None


def collate(items: list[Batch]) -> Batch:
    """Stack items as torch does, but copy no frame of a batch of one."""
    if len(items) > 1:
        return default_collate(items)
    frames = {key: items[0][key][None] for key in ("context", "future")}
    return frames | default_collate([{key: value for key, value in items[0].items() if key not in frames}])


def clips_of(batch: Mapping[str, Any], name: str = "", horizon: int = 8) -> list[Clip]:
    """Return a batch's clips, in 8 bits. Only `context` is required.

    Args:
        batch: As a DataModule serves it.
        name: Stands for `drive` if the batch has none.
        horizon: How many times follow the context if the batch has neither `future` nor `times_s`.
    """
    if not isinstance(batch, Mapping) or "context" not in batch:
        raise InputError("A batch must be a dictionary with `context`, (B, T, 3, H, W), and `future` to score it.")
    pasts = _pixels(batch["context"])
    futures = _pixels(batch["future"]) if "future" in batch else [[] for _ in pasts]
    clips = []
    for index, (past, future) in enumerate(zip(pasts, futures, strict=True)):
        fps = float(batch["fps"][index]) if "fps" in batch else None
        if "times_s" in batch:
            times_s = batch["times_s"][index].cpu().double().numpy()
        else:
            times_s = np.arange(len(past) + (len(future) or horizon)) / (fps or DEFAULT_FPS)
        drive = str(batch["drive"][index]) if "drive" in batch else name
        drive_id = batch["drive_id"][index] if "drive_id" in batch else drive
        start = int(batch["start"][index]) if "start" in batch else index
        fps = fps or round((len(times_s) - 1) / float(times_s[-1] - times_s[0]), 3)
        clips.append(Clip(past, future, times_s, fps, drive, drive_id, start, _signals(batch, index)))
    return clips


def _pixels(frames: Tensor) -> list[list[np.ndarray]]:
    """Turn (B, T, 3, H, W) into read-only uint8 frames (H, W, 3): models share them."""
    if getattr(frames, "dtype", None) == torch.uint8:
        clips = [list(clip) for clip in np.ascontiguousarray(frames.permute(0, 1, 3, 4, 2).cpu().numpy())]
    else:
        check_context(frames, DEFAULT_FPS)
        clips = [[Frame(frame, 0).pixels for frame in clip] for clip in frames]
    for clip in clips:
        for frame in clip:
            frame.flags.writeable = False
    return clips


def _slotted(drive: Drive, frame_times_s: np.ndarray) -> Batch:
    """Return the samples in slots of equal number. The first slot holds the last sample up to the first frame."""
    places = np.arange((len(frame_times_s) - 1) * SLOTS_PER_FRAME + 1) / SLOTS_PER_FRAME
    ends_s = np.interp(places, np.arange(len(frame_times_s)), frame_times_s)
    slots = np.full((2, len(SIGNAL_NAMES), len(ends_s)), math.nan)
    for name, series in drive.signals_between(ends_s[0] - MAX_SAMPLE_AGE_S, ends_s[-1]).items():
        known = series.times_s.searchsorted(ends_s, "right")
        is_filled = np.diff(known, prepend=0) > 0
        slots[:, SIGNAL_NAMES.index(name), is_filled] = [column[known[is_filled] - 1] for column in series]
    times_s, values = (dict(zip(SIGNAL_NAMES, torch.from_numpy(part), strict=True)) for part in slots)
    return {"signals": values, "signal_times_s": times_s}


def _signals(batch: Mapping[str, Any], index: int) -> Signals:
    series = {}
    for name, values in batch.get("signals", {}).items():
        columns = np.array([part[index].cpu().double().numpy() for part in (batch["signal_times_s"][name], values)])
        series[name] = Series(*columns[:, np.isfinite(columns).all(0)])
    return Signals(series)
