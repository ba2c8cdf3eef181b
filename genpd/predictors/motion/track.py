"""The run of past frames through which motion can be followed: no repeats, no flashes, nothing before a cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median_low

import cv2
import numpy as np

from genpd.core.frame import Frame
from genpd.predictors.history import History
from genpd.predictors.motion.measure import Pair, measure_pair
from genpd.predictors.motion.thumbnail import Thumbnail, make_thumbnail

MAX_PAIRS = 6  # two more make no difference to the error
MAX_THINNED = MAX_PAIRS + 3  # frames, some of which may be repeats
CONTEXT_FRAMES = 2 * MAX_THINNED - 1  # enough at 30 FPS, where every second frame is used
MIN_INTERVAL_S = 0.048  # between closer frames, motion is small beside the error of measuring it
OUTAGE_S, OUTAGE_INTERVALS = 0.45, 3  # motion is not followed across a gap that is longer than both
MIN_LIKENESS = 0.4  # consecutive frames of real drives score above 0.5, and unrelated ones below 0.2
MAX_BRIGHTNESS_JUMP = 40.0  # grey levels
MAX_SKIPPED = 1  # frames that match neither neighbour, such as a flash
# A pair that is this much faster than every other has lost frames in it, or a knock to the camera.
JUMP_RATIO, MIN_JUMP_CELLS = 2.2, 0.2
# A repeated frame differs from its original by codec noise alone: little, and far less than nearby frames differ.
REPEAT_MAX_CHANGE, REPEAT_MAX_RATIO, REPEAT_NEIGHBOURS = 0.6, 0.12, 2


@dataclass(frozen=True)
class Track:
    """Two or more frames that show one scene, newest first. Pair i is frames i and i + 1."""

    history: History
    frames: Sequence[Frame]

    @property
    def pairs(self) -> int:
        return len(self.frames) - 1

    @cached_property
    def intervals_s(self) -> np.ndarray:
        """The time between the frames of each pair, or for a lone jump the time that it would usually take."""
        intervals_s = np.array([newer.time_s - older.time_s for newer, older in pairwise(self.frames)])
        speeds = np.array([self.pair(index).travel for index in range(self.pairs)]) / intervals_s
        if self.pairs > 2:
            *_, second, fastest = speeds.argsort()
            usual = max(speeds[second], MIN_JUMP_CELLS / JUMP_RATIO / intervals_s[fastest])
            if speeds[fastest] > JUMP_RATIO * usual:
                intervals_s[fastest] *= speeds[fastest] / usual
        return intervals_s

    @cached_property
    def step_s(self) -> float:
        """The usual interval, which is the motion predictors' unit of time."""
        return float(median_low(self.intervals_s))

    @cached_property
    def spans(self) -> np.ndarray:
        """Each pair's interval, in steps."""
        return self.intervals_s / self.step_s

    @property
    def is_still(self) -> bool:
        return _change(self.history, self.frames[0], self.frames[1]) == 0

    def thumbnail(self, index: int) -> Thumbnail:
        return _thumbnail(self.history, self.frames[index])

    def pair(self, index: int) -> Pair:
        return _pair(self.history, self.frames[index], self.frames[index + 1])


def find_track(history: History) -> Track | None:
    """Follow the scene back from the newest frame. None means that nothing is known of its motion."""
    frames = _without_repeats(history, _thinned(_since_outage(history.frames[-CONTEXT_FRAMES:])))[: MAX_PAIRS + 1]
    kept, skipped = frames[:1], 0
    for older in frames[1:]:
        if _same_scene(history, kept[-1], older):
            kept.append(older)
        elif (skipped := skipped + 1) > MAX_SKIPPED:
            break
    return Track(history, kept) if len(kept) > 1 else None


def _since_outage(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Return the frames after the last gap that motion cannot be followed across."""
    intervals_s = [newer.time_s - older.time_s for older, newer in pairwise(frames)]
    longest_s = max(OUTAGE_S, OUTAGE_INTERVALS * min(intervals_s, default=0))
    return frames[max((index + 1 for index, gap_s in enumerate(intervals_s) if gap_s > longest_s), default=0) :]


def _thinned(frames: Sequence[Frame]) -> list[Frame]:
    """Keep frames that are far enough apart, newest first."""
    kept = [frames[-1]]
    for frame in reversed(frames[:-1]):
        if kept[-1].time_s - frame.time_s >= MIN_INTERVAL_S:
            kept.append(frame)
    if len(kept) == 1 and frames[0].time_s < frames[-1].time_s:
        kept.append(frames[0])
    return kept[:MAX_THINNED]


def _without_repeats(history: History, frames: list[Frame]) -> list[Frame]:
    """Drop each copy of a frame, so that a picture keeps the time at which it was first seen."""
    changes = [_change(history, newer, older) for newer, older in pairwise(frames)]
    nearby = (max(changes[max(0, i - REPEAT_NEIGHBOURS) : i + REPEAT_NEIGHBOURS + 1]) for i in range(len(changes)))
    repeats = [
        change < min(REPEAT_MAX_CHANGE, REPEAT_MAX_RATIO * most) for change, most in zip(changes, nearby, strict=True)
    ]
    newest_run, *older_runs = [len(list(run)) * is_repeat for is_repeat, run in groupby(repeats)] or [0]
    if newest_run > max([1, *older_runs]):  # the picture has frozen, rather than come from a slower camera
        return frames[:1]
    return [frame for frame, repeat in zip(frames, [*repeats, False], strict=True) if not repeat]


def _thumbnail(history: History, frame: Frame) -> Thumbnail:
    return history.once(frame, Thumbnail, lambda: make_thumbnail(frame.pixels))


def _pair(history: History, newer: Frame, older: Frame) -> Pair:
    def measure() -> Pair:
        return measure_pair(_thumbnail(history, newer).grey, _thumbnail(history, older).grey)

    return history.once(newer, (Pair, older.time_s), measure)


def _change(history: History, newer: Frame, older: Frame) -> float:
    """Return the mean absolute difference of two frames' cells, in levels of 255."""

    def compare() -> float:
        first, second = _thumbnail(history, newer).cells, _thumbnail(history, older).cells
        return cv2.norm(first, second, cv2.NORM_L1) / first.size

    return history.once(newer, ("change", older.time_s), compare)


def _same_scene(history: History, newer: Frame, older: Frame) -> bool:
    def compare() -> bool:
        if _change(history, newer, older) == 0:  # a blank picture has no detail to compare
            return True
        first, second = _thumbnail(history, newer).grey, _thumbnail(history, older).grey
        if abs(cv2.mean(first)[0] - cv2.mean(second)[0]) > MAX_BRIGHTNESS_JUMP:
            return False
        return _pair(history, newer, older).likeness >= MIN_LIKENESS

    return history.once(newer, ("same scene", older.time_s), compare)
