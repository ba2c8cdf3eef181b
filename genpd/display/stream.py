"""All that a display knows of one camera, and what it makes of stamps that cannot be right."""

import math
import threading
from dataclasses import dataclass

from genpd.core.frame import Frame
from genpd.core.signals import SignalLog
from genpd.display.announcements import Announcements
from genpd.display.change import Signature
from genpd.display.forecasting import ReadyForecast
from genpd.display.inbox import Inbox

CLOCK_TOLERANCE_S = 0.01
PROOF_FRAMES = 3  # so many frames show a fault of the clock, and not of one stamp or one call
DOUBT_S = 5.0  # a clock that was ahead is not trusted for this long


@dataclass
class _SetAside:
    inbox: Inbox
    ready: ReadyForecast | None
    from_s: float
    frames_since: int = 0


class Stream:
    """Frames, announcements, signals and the last forecast. Use it with `lock` held.

    Frames that are dated after the time shown have a wrong stamp, or the clock stepped back, or the caller looked at
    an earlier time. Once an earlier frame comes they are set aside, and what follows tells which it was.

    Attributes:
        rendered_s: The last time shown.
        is_ahead: Whether the newest frame was dated after it.
    """

    def __init__(self, capacity: int, interval_s: float) -> None:
        self.lock = threading.RLock()
        self.inbox = Inbox(capacity, interval_s)
        self.announcements = Announcements()
        self.signals = SignalLog()
        self.ready: ReadyForecast | None = None
        self.rendered_s = -math.inf
        self._set_aside: _SetAside | None = None
        self.is_ahead = False
        self._early_stamps_s: set[float] = set()

    def add_frame(self, frame: Frame, signature: Signature, is_delay_known: bool) -> bool:
        """Take a frame in, and return whether it is news."""
        inbox = self.inbox
        if self.is_ahead and inbox.newest_s > frame.time_s <= self.rendered_s + inbox.cadence.interval_s:
            self._set_ahead_aside(max(frame.time_s, self.rendered_s + CLOCK_TOLERANCE_S))
        is_resized = bool(self.inbox.frames) and frame.size != self.inbox.frames[-1].size
        if is_resized and frame.time_s <= self.inbox.newest_s:
            return False
        if is_resized or is_delay_known != self.inbox.is_delay_known:  # the two kinds of stamp do not compare
            self.inbox, self.ready = self.inbox.until(-math.inf), None
            self.inbox.is_delay_known = is_delay_known
        if self._set_aside and frame.time_s > self.inbox.newest_s:
            self._set_aside.frames_since += 1
        return self.inbox.add(frame, signature)

    def leads_to_now(self, frame: Frame) -> bool:
        """Whether a forecast from `frame` is of the present frames, and no step back from the last one."""
        frames, ready_s = self.inbox.frames, self.ready.evidence_s if self.ready else -math.inf
        return frame.size == frames[-1].size and ready_s <= frame.time_s <= frames[-1].time_s

    def restore(self, now: float) -> bool:
        """Take back the frames that were set aside, if the time shown has returned to them. Returns whether it has."""
        if (aside := self._set_aside) is None:
            return False
        if now + CLOCK_TOLERANCE_S < aside.from_s:
            self._set_aside = aside if aside.frames_since < PROOF_FRAMES else None
            return False
        since, self.inbox, self.ready, self._set_aside = self.inbox, aside.inbox, aside.ready, None
        self.is_ahead = False
        for frame in since.frames:
            self.add_frame(frame, Signature(frame.pixels), since.is_delay_known)
        return True

    def check_clock(self, now: float, present_s: float) -> str | None:
        """Note that `now` is shown, which was asked for at `present_s`, and return what is wrong with the stamps."""
        lead_s = self.inbox.newest_s - present_s
        self.is_ahead = lead_s > CLOCK_TOLERANCE_S
        self._early_stamps_s = {t_s for t_s in self._early_stamps_s if abs(t_s - now) < DOUBT_S}
        if self.is_ahead and now >= self.rendered_s:
            self._early_stamps_s.add(self.inbox.newest_s)
        self.rendered_s = now
        if self.is_ahead:
            return f"The newest frame is dated {lead_s:.3f} s after now. Use one clock for push and render."
        if self.is_clock_ahead:
            return "Frames have been dated after now, so they are older than stated. Use one clock for push and render."
        return None

    @property
    def is_clock_ahead(self) -> bool:
        """Whether several recent frames were dated after the time shown."""
        return len(self._early_stamps_s) >= PROOF_FRAMES

    def _set_ahead_aside(self, after_s: float) -> None:
        inbox, self.is_ahead = self.inbox, False
        from_s = min((frame.time_s for frame in inbox.frames if frame.time_s > after_s), default=inbox.newest_s)
        if self._set_aside is None or self._set_aside.inbox.newest_s < inbox.newest_s:
            self._set_aside = _SetAside(inbox, self.ready, from_s)
        self.inbox, self.ready = inbox.until(after_s), None
