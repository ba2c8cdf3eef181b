"""Telling a camera that has frozen, but keeps sending, from a vehicle that has stopped.

A frozen picture goes from steady motion to none in one frame, and has no sensor noise. A vehicle slows down first.
Motion is measured as a share of the picture, so that a codec's noise and a ticking overlay do not count.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from genpd.display.change import Signature

COPIES = 3  # fewer are no freeze: a slower camera's frames are often sent twice or three times
RECENT, REMEMBERED_FRAMES = 6, 32
STOPPING_S = 0.6  # a vehicle can stop unseen in a longer gap
# Changes of a cell, in levels of 255: any at all, more than a codec's usual noise, and more than a keyframe's.
ANY_LEVELS, MOTION_LEVELS, CLEAR_LEVELS = 0.1, 4.0, 8.0
# Shares of the picture.
MIN_STIRRING, MIN_MOVING, MAX_OVERLAY, MOST = 0.002, 0.015, 0.1, 0.5
STILL_RATIO = 0.3  # a copy changes by less than this much of the motion before it
# How far the change between frames falls before a stop. It falls less than the speed does.
BRAKING_RATIO, SLOWING_RATIO, CRAWLING_RATIO, MAX_RISE = 0.6, 0.38, 0.2, 1.07


class _Observed(NamedTuple):
    time_s: float
    signature: Signature
    step: np.ndarray  # each cell's change since the frame before


class _Freeze(NamedTuple):
    first: _Observed
    moving_share: float  # steps that change more than this are motion again
    is_exact: bool


class FreezeDetector:
    """Watches the frames of one camera, all of one size, in order of capture."""

    def __init__(self) -> None:
        self._seen = deque[_Observed](maxlen=REMEMBERED_FRAMES)
        self._freeze: _Freeze | None = None

    @property
    def frozen_at_s(self) -> float | None:
        """The capture time of the picture's first copy, while it is frozen."""
        return self._freeze.first.time_s if self._freeze else None

    def observe(self, signature: Signature, time_s: float) -> None:
        """Take the next frame."""
        last = self._seen[-1] if self._seen else None
        step = signature.change_from(last.signature if last else signature)
        if last and time_s - last.time_s > STOPPING_S and _share(step, MOTION_LEVELS) > MAX_OVERLAY:
            self._seen.clear()
        self._seen.append(_Observed(time_s, signature, step))
        seen = list(self._seen)
        if not self._freeze:
            self._freeze = _find_freeze(seen[:-COPIES], seen[-COPIES:])
        elif _has_thawed(self._freeze, seen[-COPIES:]):
            self._freeze = None


def _find_freeze(before: Sequence[_Observed], copies: Sequence[_Observed]) -> _Freeze | None:
    """Return the freeze in which `copies` repeat the last frame of `before`, if they do."""
    if len(before) <= COPIES:
        return None
    first = before[-1]
    drift = _share(copies[-1].signature.change_from(first.signature), CLEAR_LEVELS)
    if drift > MAX_OVERLAY or _repeats(first, before[-2]):
        return None
    motion = _sustained_motion(before)
    is_exact = all(_share(copy.step, ANY_LEVELS) < MAX_OVERLAY for copy in copies)
    noise_ended = is_exact and motion > MIN_STIRRING and all(_is_noisy(one) for one in before[-COPIES:])
    motion_ended = motion > MIN_MOVING and drift < STILL_RATIO * motion and _repeats(copies[0], first)
    if not (noise_ended or motion_ended) or _was_braking(before) or _has_sensor_noise([first, *copies]):
        return None
    if not (noise_ended or _is_sudden_calm(before, copies)):
        return None
    overlay = median(_share(copy.step, MOTION_LEVELS) for copy in copies)
    return _Freeze(first, overlay + max(STILL_RATIO * _share(first.step, MOTION_LEVELS), MIN_MOVING), is_exact)


def _has_thawed(freeze: _Freeze, recent: Sequence[_Observed]) -> bool:
    return (
        _share(recent[-1].signature.change_from(freeze.first.signature), CLEAR_LEVELS) > MAX_OVERLAY
        or sum(_share(one.step, MOTION_LEVELS) > freeze.moving_share for one in recent) > 1
        or (freeze.is_exact and all(_is_noisy(one) for one in recent))
        or _has_sensor_noise(recent)
    )


def _sustained_motion(seen: Sequence[_Observed]) -> float:
    """Return the share that moves in three steps, at the least of a few recent times: a jump or a jolt is no motion."""
    ends = [end for end in (1, 2, COPIES + 1) if end <= 2 or end + COPIES <= len(seen)]
    spans = (seen[-end].signature.change_from(seen[-min(end + COPIES, len(seen))].signature) for end in ends)
    return min(_share(span, MOTION_LEVELS) for span in spans)


def _repeats(frame: _Observed, earlier: _Observed) -> bool:
    """Whether most of the cells that moved in the earlier frame stood still in this one, and few others moved."""
    moved = earlier.step > MOTION_LEVELS
    still = frame.step[moved] < STILL_RATIO * earlier.step[moved]
    return bool(still.sum() > MOST * still.size) and _share(frame.step, CLEAR_LEVELS) < STILL_RATIO * moved.mean()


def _was_braking(seen: Sequence[_Observed]) -> bool:
    """Whether the motion fell towards nothing: at each of the last steps, steadily for longer, or very far."""
    changes = [float(one.step.mean()) for one in reversed(seen[1:]) if one.step.any()]  # newest first
    if len(changes) <= COPIES:
        return False
    last = changes[0]
    strict, steady = _fall(changes, 1.0)[:RECENT], _fall(changes, MAX_RISE)
    return (
        (len(strict) > COPIES and last < BRAKING_RATIO * strict[-1])
        or (len(steady) > COPIES and last < min(SLOWING_RATIO * max(steady), (1 + MAX_RISE) / 2 * steady[1]))
        or last < CRAWLING_RATIO * float(np.quantile(changes, 0.8))
    )


def _fall(changes: list[float], max_rise: float) -> list[float]:
    """Return the newest changes, back to where one was more than `max_rise` times the one before it."""
    rises = (index for index, (newer, older) in enumerate(pairwise(changes), 1) if newer > max_rise * older)
    return changes[: next(rises, None)]


def _is_sudden_calm(before: Sequence[_Observed], copies: Sequence[_Observed]) -> bool:
    """Whether the first copy changed far less than the last step, and the others, but for a keyframe, than is usual."""
    steps = sorted((one for one in before[-2 * RECENT :] if one.step.any()), key=lambda one: one.step.sum())
    calm_copies = sum(_is_calmer(copy, steps[len(steps) // 2]) for copy in copies)
    return _is_calmer(copies[0], before[-1]) and calm_copies >= COPIES - 1


def _is_calmer(copy: _Observed, usual: _Observed) -> bool:
    """Whether a step is far smaller than a usual one, over the whole picture or all of it but an overlay."""
    now, before = np.sort(copy.step), np.sort(usual.step)
    return any(now[:end].sum() < MOST * before[:end].sum() for end in (None, -round(MAX_OVERLAY * now.size)))


def _has_sensor_noise(seen: Sequence[_Observed]) -> bool:
    pairs = list(pairwise(seen))
    return bool(pairs) and all(newer.signature.differs_by_sensor_noise(older.signature) for older, newer in pairs)


def _is_noisy(frame: _Observed) -> bool:
    return _share(frame.step, ANY_LEVELS) > MOST


def _share(change: np.ndarray, levels: float) -> float:
    return np.count_nonzero(change > levels) / change.size
