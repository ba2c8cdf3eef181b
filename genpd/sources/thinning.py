"""Choosing evenly spaced frames from a drive."""

import numpy as np

from genpd.sources.drive import Drive

# How far a frame may be from its place, in intervals of the source. The neighbour of a missing frame is 1 away.
TOLERANCE, STEADY_TOLERANCE = 0.45, 0.75
# The rate is steady where this many intervals on each side take their usual time, to within this share.
STEADY_INTERVALS, STEADY_SHARE = 4, 0.1


def stride_for(fps: float, target_fps: float) -> int:
    """Return the whole-number stride nearest to `target_fps`."""
    return max(1, round(fps / target_fps))


def even_runs(drive: Drive, stride: int) -> list[np.ndarray]:
    """Thin a drive by `stride` and split it at each gap. Returns the frame indices of each run.

    Frames are chosen by time, so jitter, a repeated timestamp, or a dropped frame that thinning would drop anyway,
    changes nothing.
    """
    ticks = drive.times_s * drive.fps
    padded = np.append(ticks, np.full(stride, np.inf))
    following = np.searchsorted(ticks, ticks + stride - TOLERANCE)
    continues = padded[following] <= ticks + stride + TOLERANCE
    only_jitters = _is_steady(ticks) & (np.abs(padded[stride:] - ticks - stride) <= STEADY_TOLERANCE)
    following[only_jitters] = np.flatnonzero(only_jitters) + stride
    runs: list[list[int]] = [[]]
    index = 0
    while index < len(ticks):
        runs[-1].append(index)
        if not (continues[index] or only_jitters[index]):
            runs.append([])
        index = int(following[index])
    return [np.array(run) for run in runs if run]


def _is_steady(ticks: np.ndarray) -> np.ndarray:
    """Tell, for each frame, whether those around it keep the drive's rate."""
    first, last = (np.clip(np.arange(len(ticks)) + side * STEADY_INTERVALS, 0, len(ticks) - 1) for side in (-1, 1))
    return np.abs(ticks[last] - ticks[first] - (last - first)) <= STEADY_SHARE * (last - first)
