"""From the camera to the receiver in virtual time: a sender and its link, with codecs and the detector charged."""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from genpd.simulation.compute import Compute, charged_s
from genpd.simulation.network import Link
from genpd.simulation.senders import CONDITIONING_FRAMES, Capture, Sender

DUE = attrgetter("due_s")


@dataclass(frozen=True)
class Arrival:
    """A decoded frame, or a trigger's message, that the display can use from `due_s` on."""

    due_s: float
    captured_s: float
    content: np.ndarray | bytes


@dataclass(frozen=True)
class _Departure:
    due_s: float
    captured_s: float
    content: np.ndarray | bytes
    size_bytes: int
    decode_s: float = 0.0


@dataclass(frozen=True)
class Traffic:
    """What a channel did in one frame interval.

    Attributes:
        arrivals: What came out of the link, in order. Decoding may put the last of them after now.
        offered_bytes: What this frame added: itself, unless it was skipped, and messages about it.
        message_bytes: The messages' part of that.
        carried_bytes: What the link carried since the last frame.
        transmit_s: How long the offered bytes would take with the link to themselves.
        newest_s: The capture time of the newest frame that has crossed.
    """

    arrivals: Sequence[Arrival]
    offered_bytes: int
    message_bytes: int
    carried_bytes: int
    transmit_s: float
    newest_s: float


class Channel:
    """Carries one sender's frames and one trigger's messages. A clip's first two frames arrive at once."""

    def __init__(self, link: Link, sender: Sender, compute: Compute) -> None:
        self.link = link
        self.sender = sender
        self.compute = compute
        self._outbox: list[_Departure] = []
        self._counted_bytes = 0
        self._newest_s = -math.inf

    def step(self, capture: Capture, messages: Sequence[bytes], detect_s: float, until_s: float) -> Traffic:
        """Take the next frame and the messages about it, which took `detect_s` to make, and run to `until_s`."""
        now_s, arrivals = capture.time_s, []
        self._run(now_s)
        is_encoding = any(isinstance(departure.content, np.ndarray) for departure in self._outbox)
        coded, frame_bytes = self.sender.code(capture, is_encoding), 0
        if coded and capture.index < CONDITIONING_FRAMES:
            arrivals.append(Arrival(now_s, now_s, coded.image))
        elif coded:
            encode_s, decode_s = (charged_s(self.compute.codec_ms, spent) for spent in (coded.encode_s, coded.decode_s))
            frame_bytes = coded.size_bytes
            insort(self._outbox, _Departure(now_s + encode_s, now_s, coded.image, frame_bytes, decode_s), key=DUE)
        ready_s = now_s + charged_s(self.compute.detect_ms, detect_s)
        for message in messages:
            insort(self._outbox, _Departure(ready_s, now_s, message, len(message)), key=DUE)
        self._run(until_s)
        for delivery in self.link.receive(until_s):
            sent = delivery.payload
            arrivals.append(Arrival(delivery.arrived_s + sent.decode_s, sent.captured_s, sent.content))
        frame_times_s = [arrival.captured_s for arrival in arrivals if isinstance(arrival.content, np.ndarray)]
        self._newest_s = max([self._newest_s, *frame_times_s])
        carried_bytes = round(self.link.carried_bytes) - self._counted_bytes
        self._counted_bytes += carried_bytes
        message_bytes = sum(map(len, messages))
        offered_bytes, start_s = frame_bytes + message_bytes, now_s + self.link.offset_s
        transmit_s = self.link.trace.finish_s(start_s, offered_bytes) - start_s if offered_bytes else 0.0
        return Traffic(arrivals, offered_bytes, message_bytes, carried_bytes, transmit_s, self._newest_s)

    def _run(self, to_s: float) -> None:
        while self._outbox and self._outbox[0].due_s <= to_s:
            departure = self._outbox.pop(0)
            send = self.link.send_message if isinstance(departure.content, bytes) else self.link.send_frame
            send(departure, departure.size_bytes, departure.due_s)
        self.link.advance(to_s)
