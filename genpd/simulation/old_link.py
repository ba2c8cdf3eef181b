"""A link that drains bytes at a trace's rate. It has no clock of its own, so it runs in virtual or real time."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from genpd.simulation.traces.trace import Trace

PACKET_BYTES = 1200
BASE_DELAY_MS = 20.0
MESSAGE_PATIENCE_S = 1.0  # a message that has waited this long would only delay fresher news
ROUNDING_BYTES = 1e-3


@dataclass(frozen=True)
class Delivery:
    """Something that has crossed the link.

    Attributes:
        payload: What was sent.
        arrived_s: When its last byte reached the other end.
    """

    payload: Any
    arrived_s: float


@dataclass
class _Parcel:
    payload: Any
    size_bytes: int
    sent_s: float
    drained_bytes: float = 0.0

    @property
    def has_started(self) -> bool:
        return self.drained_bytes > ROUNDING_BYTES

    @property
    def left_bytes(self) -> float:
        return self.size_bytes - self.drained_bytes

    @property
    def packet_left_bytes(self) -> float:
        """What remains of the packet that is on its way out; 0 between packets."""
        end = math.ceil((self.drained_bytes - ROUNDING_BYTES) / PACKET_BYTES) * PACKET_BYTES
        left = min(end, self.size_bytes) - self.drained_bytes
        return left if left > ROUNDING_BYTES else 0.0


class Link:
    """Carries frames and messages. Times given to it must not fall.

    A frame that has not started gives way to a newer one. Messages go ahead of frames, packet by packet.

    Args:
        trace: Its rate.
        offset_s: The time in the trace that is the link's time 0.
        delay_s: How long a byte travels once it has left.

    Attributes:
        carried_bytes: All that has left so far.
        busy_s: For how long it has had something to send.
    """

    def __init__(self, trace: Trace, offset_s: float = 0.0, delay_s: float = BASE_DELAY_MS / 1000) -> None:
        self.trace = trace
        self.offset_s = offset_s
        self.delay_s = delay_s
        self.carried_bytes = 0.0
        self.busy_s = 0.0
        self._now_s = -math.inf
        self._frames = deque[_Parcel]()
        self._messages = deque[_Parcel]()
        self._travelling = deque[Delivery]()

    @property
    def backlog_bytes(self) -> float:
        """What is still to leave."""
        return sum(parcel.left_bytes for parcel in (*self._frames, *self._messages))

    @property
    def has_waiting_frame(self) -> bool:
        """Whether the next frame would replace one."""
        return bool(self._frames) and not self._frames[-1].has_started

    def mean_mbps(self, start_s: float, end_s: float) -> float:
        """Return the trace's mean rate between two of the link's times."""
        return round(self.trace.mean_mbps(start_s + self.offset_s, end_s + self.offset_s), 6)

    def send_frame(self, payload: Any, size_bytes: int, now_s: float) -> None:
        self.advance(now_s)
        if self.has_waiting_frame:
            self._frames.pop()
        self._frames.append(_Parcel(payload, size_bytes, now_s))

    def send_message(self, payload: Any, size_bytes: int, now_s: float) -> None:
        self.advance(now_s)
        self._messages.append(_Parcel(payload, size_bytes, now_s))

    def receive(self, now_s: float) -> list[Delivery]:
        """Return what has arrived since the last call, in order of arrival."""
        self.advance(now_s)
        arrived = []
        while self._travelling and self._travelling[0].arrived_s <= now_s:
            arrived.append(self._travelling.popleft())
        return arrived

    def advance(self, to_s: float) -> None:
        """Drain bytes until `to_s`."""
        while self._now_s < to_s and (turn := self._next_turn()):
            queue, due_bytes = turn
            parcel, start_s = queue[0], self._now_s + self.offset_s
            finish_s = max(self._now_s, self.trace.finish_s(start_s, due_bytes) - self.offset_s)
            end_s = min(finish_s, to_s)
            drained = due_bytes if finish_s <= to_s else self.trace.capacity_bytes(start_s, to_s + self.offset_s)
            parcel.drained_bytes += drained
            self.carried_bytes += drained
            self.busy_s += end_s - self._now_s
            self._now_s = end_s
            if parcel.left_bytes <= ROUNDING_BYTES:
                queue.popleft()
                self._travelling.append(Delivery(parcel.payload, end_s + self.delay_s))
        self._now_s = max(self._now_s, to_s)

    def _next_turn(self) -> tuple[deque[_Parcel], float] | None:
        """Return the queue whose head has the link, and for how many bytes."""
        self._messages = deque(
            parcel
            for parcel in self._messages
            if parcel.has_started or self._now_s - parcel.sent_s < MESSAGE_PATIENCE_S
        )
        if not self._messages:
            return (self._frames, self._frames[0].left_bytes) if self._frames else None
        if self._frames and (packet_bytes := self._frames[0].packet_left_bytes):
            return self._frames, packet_bytes
        return self._messages, self._messages[0].left_bytes
