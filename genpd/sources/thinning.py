"""Choosing evenly spaced frames from a drive."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from genpd.sources.drive import Drive, usual_fps

# How far a frame may be from its place, in intervals of the source. The neighbour of a missing frame is 1 away.
TOLERANCE, STEADY_TOLERANCE = 0.45, 0.75
# The rate is steady where this many intervals on each side take their usual time, to within this share.
STEADY_INTERVALS, STEADY_SHARE = 4, 0.1
MIN_RUN_FRAMES = 8  # where the drive's rate gives only shorter runs, the rate is measured again


class Run(NamedTuple):
    """Evenly spaced frames: their indices in the drive, and their rate after thinning."""

    indices: np.ndarray
    fps: float


def stride_for(fps: float, target_fps: float) -> int:
    """Return the whole-number stride nearest to `target_fps`."""
    return max(1, round(fps / target_fps))


def even_runs(drive: Drive, target_fps: float) -> list[Run]:
    """Thin a drive towards `target_fps` and split it at each gap. A stretch at another rate is thinned by its own."""
    if drive.is_even:
        stride = stride_for(drive.fps, target_fps)
        return [Run(_indices(len(drive.times_s))[::stride], drive.fps / stride)]
    return list(_runs(drive.times_s, drive.fps, target_fps))


@lru_cache(4)
def _indices(count: int) -> np.ndarray:
    """Return indices that drives of one length share."""
    indices = np.arange(count)
    indices.flags.writeable = False
    return indices


def _runs(times_s: np.ndarray, fps: float, target_fps: float) -> Iterator[Run]:
    stride = stride_for(fps, target_fps)
    for is_broken, group in groupby(_split(times_s * fps, stride), key=lambda piece: len(piece) < MIN_RUN_FRAMES):
        pieces = list(group)
        first = pieces[0][0]
        stretch_s = times_s[first : pieces[-1][-1] + 1]
        own_fps = usual_fps(stretch_s) if is_broken and len(stretch_s) >= MIN_RUN_FRAMES else fps
        if math.isclose(own_fps, fps, rel_tol=STEADY_SHARE):
            yield from (Run(piece, fps / stride) for piece in pieces)
        else:
            yield from (Run(first + run.indices, run.fps) for run in _runs(stretch_s, own_fps, target_fps))


def _split(ticks: np.ndarray, stride: int) -> list[np.ndarray]:
    """Take a frame every `stride` ticks, starting afresh wherever there is none. Returns the indices of each piece.

    Frames are chosen by time, so jitter, a repeated timestamp, or a dropped frame that thinning would drop anyway,
    changes nothing.
    """
    padded = np.append(ticks, np.full(stride, np.inf))
    following = np.searchsorted(ticks, ticks + stride - TOLERANCE)
    continues = padded[following] <= ticks + stride + TOLERANCE
    only_jitters = _is_steady(ticks) & (np.abs(padded[stride:] - ticks - stride) <= STEADY_TOLERANCE)
    following[only_jitters] = np.flatnonzero(only_jitters) + stride
    pieces: list[list[int]] = [[]]
    index = 0
    while index < len(ticks):
        pieces[-1].append(index)
        if not (continues[index] or only_jitters[index]):
            pieces.append([])
        index = int(following[index])
    return [np.array(piece) for piece in pieces if piece]


def _is_steady(ticks: np.ndarray) -> np.ndarray:
    """Tell, for each frame, whether those around it keep the drive's rate."""
    first, last = (np.clip(np.arange(len(ticks)) + side * STEADY_INTERVALS, 0, len(ticks) - 1) for side in (-1, 1))
    return np.abs(ticks[last] - ticks[first] - (last - first)) <= STEADY_SHARE * (last - first)
