"""A camera's true rhythm, from stamps that may come in bursts or with jitter, as those taken on arrival do.

Motion is distance over time, so frames stamped too close together would make a predictor overshoot.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from genpd.core.frame import Frame

REMEMBERED_FRAMES, SPAN_FRAMES, MIN_INTERVALS = 64, 8, 4
MIN_INTERVAL_S = 1 / 130  # unless `fps` says so, quicker frames are a burst
TOLERANCE = 0.15  # of an interval
BURST_SHARE, SHORT_SHARE = 0.25, 0.75  # of an interval
MIN_CHANGE = 0.05  # levels of 255
MIN_TRUE_SLOPE = 0.2  # of log change against log interval: 0.3 to 1 where stamps are true, and 0 where they jitter
GAP_INTERVALS, GAP_CHANGE = 2.5, 1.4  # a gap has lost frames in it if it is this long and changed this much more
MAX_JITTER_S, ANCHOR_FRAMES = 0.11, 15


class Arrival(NamedTuple):
    """A frame's stamp, and how much it differs from the frame that came before it, in levels of 255."""

    time_s: float
    change: float


class Cadence:
    """The stamps of the last frames, in the order that they came.

    Attributes:
        interval_s: The usual time between frames: as measured or, where that is close or too early to say, as stated.
    """

    def __init__(self, stated_interval_s: float) -> None:
        self.stated_interval_s = self.interval_s = stated_interval_s
        self.arrivals = deque[Arrival](maxlen=REMEMBERED_FRAMES)

    def add(self, arrival: Arrival) -> None:
        self.arrivals.append(arrival)
        times_s, stated_s = np.sort([one.time_s for one in self.arrivals]), self.stated_interval_s
        intervals_s = np.diff(times_s)
        span = min(SPAN_FRAMES, len(intervals_s))
        if span >= MIN_INTERVALS or (span > 1 and _is_steady(intervals_s)):
            measured_s = median(((times_s[span:] - times_s[:-span]) / span).tolist())
            spaced_s = intervals_s[intervals_s > min(MIN_INTERVAL_S, SHORT_SHARE * stated_s)].tolist()
            if len(spaced_s) < len(intervals_s):  # too long an interval only slows a prediction
                measured_s = max(measured_s, min(median(spaced_s or [stated_s]), stated_s))
            self.interval_s = stated_s if abs(measured_s / stated_s - 1) < TOLERANCE else measured_s


class Retimer:
    """Gives a predictor frames with believable times. Stamps that the pictures bear out are left alone."""

    def __init__(self) -> None:
        self._retimed = WeakKeyDictionary[Frame, Frame]()

    def retime(self, frames: Sequence[Frame], arrivals: Sequence[Arrival], interval_s: float) -> Sequence[Frame]:
        """Return `frames`, which are in the order of their stamps, or evenly spaced copies in the order of arrival."""
        if len(frames) < 2 or _is_on_grid(np.diff([frame.time_s for frame in frames]), interval_s):
            return frames
        arrivals = arrivals[-max(2 * len(frames), ANCHOR_FRAMES) :]
        by_stamp = {frame.time_s: frame for frame in frames}
        if not (by_stamp.keys() <= {one.time_s for one in arrivals} and _are_false(arrivals, interval_s)):
            return frames
        times_s = _evened(arrivals, interval_s)
        pairs = ((by_stamp.pop(one.time_s, None), t_s) for one, t_s in zip(arrivals, times_s, strict=True))
        return [self._copy(frame, t_s, TOLERANCE * interval_s) for frame, t_s in pairs if frame]

    def _copy(self, frame: Frame, time_s: float, tolerance_s: float) -> Frame:
        """Reuse the last copy if it is near enough, and with it the work that the predictor has done on it."""
        if frame not in self._retimed or abs(self._retimed[frame].time_s - time_s) > tolerance_s:
            self._retimed[frame] = Frame(frame.image, time_s)
        return self._retimed[frame]


def _is_steady(intervals_s: np.ndarray) -> bool:
    return bool(np.ptp(intervals_s) < TOLERANCE * intervals_s.min())


def _is_on_grid(intervals_s: np.ndarray, interval_s: float) -> bool:
    steps = intervals_s / interval_s
    return bool(np.abs(steps - steps.round().clip(1)).max() < TOLERANCE)


def _are_false(arrivals: Sequence[Arrival], interval_s: float) -> bool:
    """Whether the pictures contradict the stamps: between true ones, a longer interval holds more change."""
    pairs = [(abs(new.time_s - old.time_s), new.change) for old, new in pairwise(arrivals) if new.change > MIN_CHANGE]
    if not pairs:
        return False
    intervals_s, changes = np.array(pairs).T
    shortest = intervals_s.min() / interval_s
    if shortest < BURST_SHARE and changes[intervals_s.argmin()] > np.median(changes) / 2:
        return True
    usual = intervals_s < max(GAP_INTERVALS * interval_s, interval_s + MAX_JITTER_S)
    lengths = np.log(intervals_s[usual].clip(MIN_INTERVAL_S / 100))
    if len(lengths) < MIN_INTERVALS or np.ptp(lengths) < TOLERANCE:
        is_swapped = any(new.time_s < old.time_s for old, new in pairwise(arrivals))
        return len(pairs) < MIN_INTERVALS and bool(shortest < SHORT_SHARE or is_swapped)
    return bool(np.polyfit(lengths, np.log(changes[usual]), 1)[0] < MIN_TRUE_SLOPE)


def _evened(arrivals: Sequence[Arrival], interval_s: float) -> np.ndarray:
    """Return times one interval apart, but for gaps that really lost frames, that end about at the newest stamps."""
    stamps_s, changes = np.array(arrivals).T
    gaps_s = np.diff(stamps_s)
    is_gap = (gaps_s > GAP_INTERVALS * interval_s) & (changes[1:] > GAP_CHANGE * np.median(changes[1:]))
    times_s = np.concatenate([[0], np.where(is_gap, (gaps_s / interval_s).round(), 1).cumsum()]) * interval_s
    offsets_s = (stamps_s - times_s)[-ANCHOR_FRAMES:]
    return times_s + np.median(offsets_s[np.abs(offsets_s - offsets_s[-1]) < MAX_JITTER_S])
