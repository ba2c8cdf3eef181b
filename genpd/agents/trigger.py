"""The second agent: it watches the camera on the vehicle, and speaks only about what is new."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from genpd.agents.detected_frame import DetectedFrame
from genpd.agents.detection import Detection, Detector
from genpd.agents.messages import MAX_LIFETIME_S, decode_message, encode_message
from genpd.agents.novelty import Novelty
from genpd.agents.settings import DEFAULT_TRIGGER, PAPER_TRIGGER, TriggerSettings
from genpd.core.errors import InputError
from genpd.core.objects import AnnouncedObject

__all__ = ["PAPER_TRIGGER", "Trigger", "TriggerSettings"]

RESERVE_SHARE = 0.6  # of a second's budget, which a refresh leaves for newer objects
RESERVE_RAMP_S = 0.6  # the age of an object from which it leaves all of that
LOST_S = 0.12  # a detector may miss an object for this long before it is withdrawn
RENEW_SHARE = 0.7  # of a message's lifetime, so that the next arrives before it ends
SLOW_LINK_LIFETIMES = 2  # in a known outage the next message may queue, and the object must not blink
MAX_RELATIVE_ERROR = 2.0  # past this, no picture is better than the old one


@dataclass
class _Followed:
    """A new object: when it appeared, when it was last detected, and the last message as the receiver decodes it."""

    since_s: float
    seen_s: float
    sent: AnnouncedObject | None = None


class Trigger:
    """Turns a camera's frames into messages for `PredictiveDisplay.announce`.

    A new object is announced at once. It is then followed for a while: refreshed when the operator's picture of it has
    gone wrong, and withdrawn when it is gone. In an outage it is followed for as long as it is seen. If the budget
    runs short, the newest objects come first.

    Args:
        detector: From `load_detector`; None if every frame brings its own detections.
        settings: What counts as new, and what is sent.
    """

    def __init__(self, detector: Detector | None = None, settings: TriggerSettings = DEFAULT_TRIGGER) -> None:
        self.detector = detector
        self.settings = settings
        self.reset()

    def reset(self) -> None:
        """Start another stream."""
        self._novelty = Novelty(self.settings)
        self._followed: dict[int, _Followed] = {}
        self._last: DetectedFrame | None = None
        self._delivered_s = -math.inf
        self._allowance_bytes = float(self.settings.budget_bytes_per_s)
        if self.detector:
            self.detector.reset()

    def observe(
        self,
        image: np.ndarray,
        captured_at: float,
        detections: Sequence[Detection] | None = None,
        delivered_until: float = -math.inf,
    ) -> list[bytes]:
        """Take the camera's next frame, and return the messages to send, the most urgent first. Most often none.

        Args:
            image: uint8 RGB (H, W, 3), showing the same view as the display, at any resolution.
            captured_at: Seconds, on the clock of the display's frames.
            detections: The frame's tracked objects, if they are known already.
            delivered_until: The capture time of the newest frame that is known to have reached the operator. Without
                it the video may be out, so an object is refreshed for as long as it is seen.
        """
        self._delivered_s = delivered_until
        if detections is None:
            if self.detector is None:
                raise InputError("This trigger has no detector. Give it one from load_detector, or pass detections.")
            detections = self.detector.track(image)
        now = DetectedFrame(image, captured_at, detections)
        earlier = self._advance(now)
        for detection in self._novelty.update(list(now.objects.values()), now.size):
            self._followed[detection.id] = _Followed(now.time_s, now.time_s)
        if self.settings.mask_only:
            return self._merged_mask(now)
        messages = []
        urgencies = {track: self._urgency(track, now) for track in self._followed}
        for track in sorted(filter(urgencies.get, urgencies), key=lambda track: -urgencies[track]):
            followed = self._followed[track]
            age_share = min(1.0, (now.time_s - followed.since_s) / RESERVE_RAMP_S) if followed.sent else 0.0
            if self._can_send(age_share * RESERVE_SHARE * self.settings.budget_bytes_per_s):
                messages.append(self._send(self._announcement(track, now, earlier)))
                followed.sent = decode_message(messages[-1])
        return messages

    def _advance(self, now: DetectedFrame) -> DetectedFrame | None:
        """Refill the budget, and forget objects that are done with. Returns the last frame, if it leads to this one."""
        earlier, self._last = self._last, now
        if earlier:
            rate, elapsed_s = self.settings.budget_bytes_per_s, now.time_s - earlier.time_s
            self._allowance_bytes = min(rate, self._allowance_bytes + rate * max(0.0, elapsed_s))
            if elapsed_s < 0:  # the clock stepped back
                self._followed.clear()
        for track, followed in list(self._followed.items()):
            if track in now.objects:
                followed.seen_s = now.time_s
            is_entry_undelivered = self._delivered_s < followed.since_s + self.settings.follow_s
            is_owed = followed.sent is None and track in now.objects
            may_be_needed = is_entry_undelivered and now.time_s - followed.seen_s <= self.settings.follow_s
            if not (is_owed or may_be_needed or self._is_young(followed, now) or _is_drawn(followed.sent, now)):
                del self._followed[track]
        return earlier if earlier and now.follows(earlier) else None

    def _urgency(self, track: int, now: DetectedFrame) -> float:
        """Return how much an object needs a message, or 0 if it needs none."""
        followed = self._followed[track]
        sent = followed.sent
        if track not in now.objects:
            return float(_is_drawn(sent, now) and now.time_s - followed.seen_s > LOST_S)
        if sent is None:
            return math.inf
        relative_error = now.relative_error(sent) if _is_drawn(sent, now) else MAX_RELATIVE_ERROR
        if not self._is_refreshed(followed, now):
            return float(relative_error > MAX_RELATIVE_ERROR)
        need = max(relative_error, (now.time_s - sent.time_s) / (RENEW_SHARE * self.settings.lifetime_s))
        return need / max(min(now.time_s - followed.since_s, self.settings.follow_s), LOST_S) if need > 1 else 0.0

    def _announcement(self, track: int, now: DetectedFrame, earlier: DetectedFrame | None) -> AnnouncedObject:
        followed = self._followed[track]
        if followed.sent is None or (track in now.objects and self._is_refreshed(followed, now)):
            is_link_slow = self.settings.follow_s < now.time_s - self._delivered_s < math.inf
            lifetime_s = min(self.settings.lifetime_s * (SLOW_LINK_LIFETIMES if is_link_slow else 1), MAX_LIFETIME_S)
            return now.cutout(track, earlier, lifetime_s)
        nothing = np.zeros((1, 1, 3), np.uint8)
        return replace(followed.sent, time_s=now.time_s, mask=nothing[..., 0], crop=nothing, lifetime_s=0.0)

    def _merged_mask(self, now: DetectedFrame) -> list[bytes]:
        tracks = [track for track in self._followed if track in now.objects]
        if not (tracks and self._can_send(0)):
            return []
        self._followed.clear()
        return [self._send(now.outline(tracks, self.settings.lifetime_s))]

    def _is_young(self, followed: _Followed, now: DetectedFrame) -> bool:
        return now.time_s - followed.since_s <= self.settings.follow_s

    def _is_refreshed(self, followed: _Followed, now: DetectedFrame) -> bool:
        """Whether messages must carry the object: it is young, or no real frame has come for as long."""
        return self._is_young(followed, now) or now.time_s - self._delivered_s > self.settings.follow_s

    def _can_send(self, reserve_bytes: float) -> bool:
        return self._allowance_bytes - reserve_bytes >= self.settings.message_bytes

    def _send(self, announced: AnnouncedObject) -> bytes:
        message = encode_message(announced, self.settings.message_bytes)
        self._allowance_bytes -= len(message)
        return message


def _is_drawn(sent: AnnouncedObject | None, now: DetectedFrame) -> bool:
    return sent is not None and now.time_s - sent.time_s < sent.lifetime_s
