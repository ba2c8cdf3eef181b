"""The recent frames of a stream, whatever order they came in."""

import math
from bisect import bisect

from genpd.core.frame import Frame
from genpd.display.cadence import Arrival, Cadence
from genpd.display.change import Signature
from genpd.display.freeze import FreezeDetector

SAME_TIME_S = 1e-4


class Inbox:
    """Keeps the newest `capacity` frames of one size, in order of capture, and watches their rhythm and motion.

    Attributes:
        frames: Oldest first.
        is_delay_known: False if their stamps are only the latest times at which they can have been captured.
    """

    def __init__(self, capacity: int, interval_s: float, is_delay_known: bool = True) -> None:
        self.capacity = capacity
        self.frames: tuple[Frame, ...] = ()
        self.is_delay_known = is_delay_known
        self.cadence = Cadence(interval_s)
        self._freeze = FreezeDetector()
        self._last: Signature | None = None

    @property
    def newest_s(self) -> float:
        return self.frames[-1].time_s if self.frames else -math.inf

    @property
    def frozen_at_s(self) -> float | None:
        """When the newest picture was first captured, if the camera has been repeating it since."""
        return self._freeze.frozen_at_s

    def add(self, frame: Frame, signature: Signature) -> bool:
        """Take a frame in. Returns False for one that changes nothing: a duplicate, or one too late to matter."""
        frames = list(self.frames)
        if any(abs(frame.time_s - known.time_s) < SAME_TIME_S for known in frames):
            return False
        change = signature.change_from(self._last or signature).mean()
        self.cadence.add(Arrival(frame.time_s, float(change)))
        self._last = signature
        if frame.time_s > self.newest_s:
            was_frozen = self.frozen_at_s is not None
            self._freeze.observe(signature, frame.time_s)
            if was_frozen:
                frames.clear()  # copies would tell a predictor that the world stood still
        frames.insert(bisect(frames, frame.time_s, key=lambda known: known.time_s), frame)
        self.frames = tuple(frames[-self.capacity :])
        return frame in self.frames

    def until(self, t_s: float) -> "Inbox":
        """Return a new inbox with the frames that are dated `t_s` or earlier."""
        inbox = Inbox(self.capacity, self.cadence.stated_interval_s, self.is_delay_known)
        inbox.frames = tuple(frame for frame in self.frames if frame.time_s <= t_s)
        return inbox
