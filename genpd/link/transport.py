"""What a vehicle and an operator speak through: QUIC on a socket, or a modelled network.

A transport drives its end. It calls `End.handle` for each event and then `End.step`, always from one thread: its
own in real time, the caller's in virtual time. It also steps when the time that `step` returned has come, and after
`wake`. The end sends only from inside those two calls, so a transport needs no lock.
"""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

MAX_DATAGRAM_BYTES = 1100


@dataclass(frozen=True)
class Connected:
    """The paired end has proved who it is. After a redial or a restart this comes again, and all streams are gone.

    Attributes:
        peer: Its address.
        has_same_clock: Both ends are in one process, so there is no offset to work out.
    """

    peer: str
    has_same_clock: bool = False


@dataclass(frozen=True)
class Disconnected:
    """The connection has ended. An outage or a new address alone does not end it."""

    reason: str


@dataclass(frozen=True)
class Refused:
    """A stranger was turned away. Nothing that it sent reaches the end."""

    peer: str
    reason: str


@dataclass(frozen=True)
class Datagram:
    """A whole datagram. Others may be lost, or overtake it."""

    data: bytes


@dataclass(frozen=True)
class StreamData:
    """A stream's next bytes, in order, as soon as each packet is in: their spacing measures the link's rate."""

    stream: int
    data: bytes


@dataclass(frozen=True)
class StreamReset:
    """The sender gave a stream up. No more of it comes."""

    stream: int


Event = Connected | Disconnected | Refused | Datagram | StreamData | StreamReset


class End(Protocol):
    """What a transport drives. Times are those of `Transport.now_s`."""

    def handle(self, event: Event, now_s: float) -> None:
        """Take in something that happened at `now_s`. It is quick: codecs and detectors run elsewhere."""

    def step(self, now_s: float) -> float:
        """Send what is due. Returns the time by which to call again, which may be infinity."""


@runtime_checkable
class Transport(Protocol):
    """One side of a connection, which it keeps up by itself. What is sent while there is none is dropped."""

    def now_s(self) -> float:
        """Return this side's monotonic time. Any thread may ask."""

    def start(self, end: End) -> None:
        """Begin to connect, and to drive `end`. It does not wait."""

    def wake(self) -> None:
        """Have the end stepped soon. Any thread may ask."""

    def close(self) -> None:
        """Tell the other side if it can be reached, and stop driving. Any thread may ask, more than once."""

    def send_datagram(self, data: bytes) -> None:
        """Send up to `MAX_DATAGRAM_BYTES` once, ahead of any stream's bytes that have not left."""

    def open_stream(self) -> int:
        """Return a new one-way stream, reliable and ordered. Only the vehicle opens any. Both sides use its number."""

    def write(self, stream: int, data: bytes) -> None:
        """Append to a stream."""

    def reset(self, stream: int) -> None:
        """Give a stream up, with whatever of it has not arrived."""
