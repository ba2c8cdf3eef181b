"""Turning stamps, as clocks really give them, into times that never fall."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from genpd.sources.drive import usual_step

MAX_FPS = 500  # stamps that imply more are counters
MAX_STEP_S = 1000 / MAX_FPS  # between frames, so that only one unit of time can fit
RESTART_GAP_S = 2.5  # put where a clock restarted, so that no clip crosses the place
MAX_SWAP_STEPS = 5  # a frame that comes later than this is not merely out of order
COARSE_SHARE = 0.1  # of stamps that repeat the one before
MAX_SKEW_S = 1.0  # a lone stamp that is this much further from its time of logging than its neighbours' is wrong
SKEW_WINDOW = 5
#: Where counters roll over: a second, a minute, an hour, a day, a GPS week, and 32 or 33 bits at the usual rates.
PERIODS_S = (1, 60, 3600, 86_400, 604_800, *(2**32 / hertz for hertz in (1e9, 1e6, 9e4, 1e3)), 2**33 / 9e4)


class Timeline(NamedTuple):
    """Frames in the order of their capture.

    Attributes:
        order: Each frame's place in the recording.
        times_s: Its time, from 0.
        stamps_s: The stamp that was believed for it, on the clock that it was given on.
    """

    order: np.ndarray
    times_s: np.ndarray
    stamps_s: np.ndarray


def timeline(stamps_s: np.ndarray) -> Timeline:
    """Keep the order of recording, but for neighbours that changed places. A restart leaves a gap, and a wrap none."""
    steps_s = np.diff(stamps_s)
    if not (steps_s < 0).any():
        return Timeline(np.arange(len(stamps_s)), stamps_s - stamps_s[:1], stamps_s)
    usual_s = usual_step(np.cumsum(np.abs(steps_s)))
    unwrapped_s = stamps_s + np.append(0, np.cumsum(_wraps_s(stamps_s, usual_s)))
    restarts = np.flatnonzero(np.diff(unwrapped_s) < -MAX_SWAP_STEPS * usual_s) + 1
    pieces = [piece for run in np.split(np.arange(len(stamps_s)), restarts) for piece in _rising(run, unwrapped_s)]
    times_s = [unwrapped_s[piece] - unwrapped_s[piece[0]] for piece in pieces]
    for earlier, later in pairwise(times_s):
        later += earlier[-1] + RESTART_GAP_S
    order = np.concatenate(pieces)
    return Timeline(order, np.concatenate(times_s), stamps_s[order])


def repair_stamps(stamps_s: np.ndarray, logged_s: np.ndarray, is_zero: np.ndarray) -> np.ndarray | None:
    """Return stamps with zero, stuck and stray ones mended from the times of logging, or None if too few are sound."""
    repeats = np.append(False, np.diff(stamps_s) == 0) & ~is_zero
    if is_zero.all() or repeats.sum() > COARSE_SHARE * len(stamps_s):
        return None
    skews_s = (logged_s - stamps_s)[~is_zero]
    usual_s = np.median(sliding_window_view(np.pad(skews_s, SKEW_WINDOW // 2, "edge"), SKEW_WINDOW), axis=1)
    is_sound = ~is_zero
    is_sound[is_sound] = np.abs(skews_s - usual_s) <= MAX_SKEW_S
    is_sound &= ~(repeats & (np.roll(repeats, 1) | np.roll(repeats, -1)))  # one repeat is a frame sent twice
    if not is_sound.any():
        return None
    sound = np.flatnonzero(is_sound)
    before = sound[np.maximum(sound.searchsorted(np.arange(len(stamps_s)), "right") - 1, 0)]
    return stamps_s[before] + (logged_s - logged_s[before])


def is_frame_step(step_s: float) -> bool:
    """Whether a camera's frames could be this far apart."""
    return 1 / MAX_FPS <= step_s < MAX_STEP_S


def is_miscounted(stamps_s: np.ndarray, logged_s: np.ndarray) -> bool:
    """Whether a camera's stamps hold a count, or a wrong unit. A simulator's clock may just run slow or fast."""
    step_s, logged_step_s = usual_step(stamps_s), usual_step(logged_s)
    is_odd = not is_frame_step(step_s) or not (stamps_s % 1).any()
    return is_odd and is_frame_step(logged_step_s) and not 0.5 < step_s / logged_step_s < 2


def mean_fps(times_s: np.ndarray) -> float:
    """Return the rate over all steps that are no gap. Steps of 100, 100 and 50 ms make 12."""
    steps_s, usual_s = np.diff(times_s), usual_step(times_s)
    return round(1 / float(steps_s[(steps_s > 0) & (steps_s < 1.75 * usual_s)].mean()), 3) if steps_s.any() else 1.0


def _wraps_s(stamps_s: np.ndarray, usual_s: float) -> np.ndarray:
    """Return, for each step, the period that it lost by rolling over."""
    steps_s, lost_s = np.diff(stamps_s), np.zeros(len(stamps_s) - 1)
    for period_s in PERIODS_S:
        lost_s[(steps_s < 0) & (np.abs(steps_s + period_s - usual_s) < 0.25 * usual_s)] = period_s
    return lost_s


def _rising(run: np.ndarray, stamps_s: np.ndarray) -> list[np.ndarray]:
    """Sort frames that fill each other's holes. Where they would crowd instead, the clock stepped back."""
    falls = np.flatnonzero(np.diff(stamps_s[run]) < 0) + 1
    ranks = np.argsort(stamps_s[run], kind="stable")
    in_order_s, is_moved = stamps_s[run][ranks], ranks != np.arange(len(run))
    is_crowded = np.diff(in_order_s)[is_moved[1:] | is_moved[:-1]] < 0.6 * usual_step(in_order_s)
    return np.split(run, falls) if is_crowded.any() else [run[ranks]]
