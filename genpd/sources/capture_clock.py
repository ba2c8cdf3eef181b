"""Dating a camera's frames on our clock, and knowing how far those dates can be trusted."""

import math
from collections import deque

CLOCK_DRIFT = 3e-4  # how much slower than ours the sender's clock may run
PROMPT_S = 0.02  # only frames that are this close to the quickest are evidence of drift
BEHIND_S = 0.25
REPORTS = 3  # the first time after a late RTCP report can be a frame too new
MAX_REPORTED_DELAY_S, MAX_REPORTED_LEAD_S = 10.0, 0.005  # outside these, the camera's clock is not set


class CaptureClock:
    """Dates a sender's frames from their stamps, so that jitter and bursts leave their spacing alone.

    The quickest frame so far is taken to have had the stated latency, or else the delay that RTCP's capture times
    show, or else none. Any other frame is older by as much as it was held up, for however long that lasts.

    Args:
        latency_s: From capture to arrival when nothing is held up, if the user knows it.

    Attributes:
        behind_s: How much longer the last frame took than the quickest.
    """

    def __init__(self, latency_s: float | None = None) -> None:
        self.latency_s = latency_s
        self.behind_s = 0.0
        self._offset_s = math.inf
        self._stamp_s = self._prompt_stamp_s = -math.inf
        self._reported_offsets_s = deque[float](maxlen=REPORTS)
        self._lost_delay_s = 0.0

    @property
    def is_delay_known(self) -> bool:
        """Whether dates are capture times, and not only the latest that those can be."""
        return self._reported_offset_s() is not None or (self.latency_s is not None and not self._lost_delay_s)

    @property
    def doubt(self) -> str | None:
        """Why the delay is not known, if it is not."""
        if self.is_delay_known:
            return None
        if self._lost_delay_s:
            return f"The source was {self._lost_delay_s:.1f} s behind when it restarted, and may still be."
        if len(self._reported_offsets_s) == REPORTS:
            return "The camera's clock is not set to this machine's time, so its own delay is unknown."
        return "The source's own delay is unknown."

    def reconnect(self) -> None:
        """Note a new connection, whose stamps may start anywhere."""
        self._reported_offsets_s.clear()

    def report(self, stamp_s: float, captured_s: float) -> None:
        """Take the sender's word that `stamp_s` was captured at `captured_s` on our clock."""
        self._reported_offsets_s.append(captured_s - stamp_s)

    def capture_time_s(self, stamp_s: float | None, arrival_s: float) -> float:
        """Return when a frame was captured, from the sender's timestamp if it has one."""
        if stamp_s is None:
            return arrival_s - (self.latency_s or 0.0)
        if stamp_s <= self._stamp_s:  # the sender has restarted
            self._lost_delay_s = max(self._lost_delay_s, self.behind_s if self.behind_s > BEHIND_S else 0.0)
            self._offset_s = math.inf
        self._stamp_s, late_s = stamp_s, arrival_s - stamp_s - self._offset_s
        if late_s < PROMPT_S:
            drift_s = CLOCK_DRIFT * max(0.0, stamp_s - self._prompt_stamp_s)
            self._offset_s, self._prompt_stamp_s = min(self._offset_s + drift_s, arrival_s - stamp_s), stamp_s
        self.behind_s = arrival_s - stamp_s - self._offset_s
        reported_s = self._reported_offset_s()
        return stamp_s + (self._offset_s - (self.latency_s or 0.0) if reported_s is None else reported_s)

    def _reported_offset_s(self) -> float | None:
        if self.latency_s is not None or len(self._reported_offsets_s) < REPORTS:
            return None
        offset_s = min(self._reported_offsets_s)
        is_credible = -MAX_REPORTED_LEAD_S < self._offset_s - offset_s < MAX_REPORTED_DELAY_S
        return min(offset_s, self._offset_s) if is_credible else None
