"""Choosing evenly spaced frames from a drive."""

import numpy as np

from genpd.sources.drive import Drive

TOLERANCE = 0.45  # of a source interval: jitter passes, and the neighbour of a missing frame does not


def stride_for(fps: float, target_fps: float) -> int:
    """Return the whole-number stride nearest to `target_fps`."""
    return max(1, round(fps / target_fps))


def even_runs(drive: Drive, stride: int) -> list[np.ndarray]:
    """Thin a drive by `stride` and split it at each gap. Returns the frame indices of each run.

    Frames are chosen by time, so a repeated timestamp, or a dropped frame that thinning would drop anyway, changes
    nothing.
    """
    times_s = drive.times_s
    wanted_s, tolerance_s = times_s + stride / drive.fps, TOLERANCE / drive.fps
    following = np.searchsorted(times_s, wanted_s - tolerance_s)
    continues = np.append(times_s, np.inf)[following] <= wanted_s + tolerance_s
    runs: list[list[int]] = [[]]
    index = 0
    while index < len(times_s):
        runs[-1].append(index)
        if not continues[index]:
            runs.append([])
        index = int(following[index])
    return [np.array(run) for run in runs if run]
