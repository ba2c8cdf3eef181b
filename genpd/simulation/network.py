"""A modelled network: the two sides of a transport, with an uplink that drains at a trace's rate."""

import itertools
import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from genpd.link.messages import ANNOUNCEMENT, FRAME_HEADER, Announcement, parse_uplink
from genpd.link.rate import PACKET_BYTES
from genpd.link.transport import Connected, Datagram, Disconnected, End, Event, StreamData, StreamReset
from genpd.simulation.clocks import Clock
from genpd.simulation.traces.trace import Trace

BASE_DELAY_MS = 20.0
HEADER_BYTES = 62  # IP, UDP and QUIC with its tag; an acknowledgement alone is about as large
RETRANSMIT_ROUND_TRIPS = 1.5  # a loss is noticed once a later packet has been acknowledged
MIN_RETRANSMIT_S = 0.01
MIN_STEP_S = 1e-6  # so that rounding cannot step an end at one instant for ever


@dataclass(frozen=True)
class _Packet:
    """`offset` is where a stream's bytes belong. An acknowledgement has no event."""

    event: Event | None
    size_bytes: int
    offset: int = 0


@dataclass
class _Stream:
    written_bytes: int = 0
    delivered_bytes: int = 0
    early: dict[int, StreamData] = field(default_factory=dict)


class Network:
    """Joins a `Vehicle` at `vehicle` to an `Operator` at `operator`, as QUIC would.

    The uplink is one queue, as a modem's is. The downlink has the same delay and loss, and no limit to its rate.

    Args:
        clock: The time that it runs in.
        trace: The uplink's rate; None for no limit.
        delay_s: How long a packet travels once it has left.
        offset_s: What is added to the clock to give the time in the trace.
        loss: The chance that a packet is lost. A stream's are sent again.
        seed: Decides which.
        is_ideal: The multi-agent paper's link: only coded frames and triggers' messages take any room, and a
            message passes the frames in the queue.
        free_until_s: Until this time, video crosses at once, and nothing takes any room.
        clock_offset_s: How far ahead the vehicle's clock is, for the ends to work out. None tells them that they
            share one.
    """

    def __init__(
        self,
        clock: Clock,
        trace: Trace | None = None,
        delay_s: float = BASE_DELAY_MS / 1000,
        offset_s: float = 0.0,
        loss: float = 0.0,
        seed: int = 0,
        is_ideal: bool = False,
        free_until_s: float = -math.inf,
        clock_offset_s: float | None = None,
    ) -> None:
        self.clock, self.trace, self.offset_s, self.loss = clock, trace, offset_s, loss
        self.is_ideal, self.free_until_s = is_ideal, free_until_s
        self.vehicle, self.operator = Side(self, clock_offset_s or 0.0), Side(self, 0.0)
        self._has_same_clock = clock_offset_s is None
        self._random = random.Random(seed)
        self._uplink, self._downlink = _Flight(clock, delay_s, self._arrive), _Flight(clock, delay_s, self._return)
        self._urgent, self._queue = deque[_Packet](), deque[_Packet]()
        self._leaving: tuple[_Packet, float] | None = None
        self._left_bytes = 0
        self._streams: dict[int, _Stream] = {}
        self._stream_ids = itertools.count()
        self._is_cut = self._is_connected = False

    @property
    def delay_s(self) -> float:
        """The delay each way. Any thread may change it, also for what is on its way."""
        return self._uplink.delay_s

    @delay_s.setter
    def delay_s(self, delay_s: float) -> None:
        for flight in (self._uplink, self._downlink):
            flight.delay_s = delay_s
            self.clock.call_at(-math.inf, flight.land)

    @property
    def is_cut(self) -> bool:
        """While any thread has set this there is no connection, and what was on its way is lost."""
        return self._is_cut

    @is_cut.setter
    def is_cut(self, is_cut: bool) -> None:
        self._is_cut = is_cut
        self.clock.call_at(-math.inf, self.connect)

    @property
    def is_free(self) -> bool:
        return self.clock.now_s() <= self.free_until_s

    @property
    def carried_bytes(self) -> float:
        """All that has left the uplink's queue so far."""
        if not (self._leaving and self.trace):
            return self._left_bytes
        return self._left_bytes + self.trace.capacity_bytes(self._leaving[1], self.clock.now_s() + self.offset_s)

    def connect(self) -> None:
        """Make or end the connection, according to whether both ends are there and the link is whole."""
        sides = (self.operator, self.vehicle)
        is_connected = not self._is_cut and all(side.end for side in sides)
        if is_connected != self._is_connected:
            self._is_connected, self._leaving = is_connected, None
            for waiting in (self._urgent, self._queue, self._streams, self._uplink.packets, self._downlink.packets):
                waiting.clear()
            for side in sides:
                side.handle(Connected("the model", self._has_same_clock) if is_connected else Disconnected("cut"))

    def send_datagram(self, side: "Side", data: bytes) -> None:
        if not self._is_connected:
            return
        if side is self.operator:
            self._downlink.add(_Packet(Datagram(data), 0))
        elif not self.is_ideal:
            self._enqueue(_Packet(Datagram(data), len(data) + HEADER_BYTES), self._queue)
        else:
            is_charged = isinstance(parse_uplink(data), Announcement)
            self._enqueue(_Packet(Datagram(data), (len(data) - ANNOUNCEMENT.size) * is_charged), self._urgent)

    def open_stream(self) -> int:
        number = next(self._stream_ids)
        self._streams[number] = _Stream()
        return number

    def write(self, number: int, data: bytes) -> None:
        if (stream := self._streams.get(number)) is None:
            return
        offset, stream.written_bytes = stream.written_bytes, stream.written_bytes + len(data)
        if self.is_free:
            self.clock.call_at(-math.inf, partial(self._deliver, _Packet(StreamData(number, data), 0, offset)))
            return
        free_bytes, header_bytes = (FRAME_HEADER.size, 0) if self.is_ideal else (0, HEADER_BYTES)
        room_bytes = PACKET_BYTES - header_bytes if self.trace or self.loss else len(data)
        for start, end in itertools.pairwise([0, *range(free_bytes + room_bytes, len(data), room_bytes), len(data)]):
            size_bytes = end - max(start, free_bytes) + header_bytes
            self._enqueue(_Packet(StreamData(number, data[start:end]), size_bytes, offset + start), self._queue)

    def reset(self, number: int) -> None:
        if self._streams.pop(number, None):
            self._enqueue(_Packet(StreamReset(number), 0 if self.is_ideal else HEADER_BYTES), self._queue)

    def _enqueue(self, packet: _Packet, queue: deque[_Packet]) -> None:
        if self.trace is None or not packet.size_bytes or self.is_free:
            self._left_bytes += 0 if self.is_free else packet.size_bytes
            self._uplink.add(packet)
            return
        queue.append(packet)
        if not self._leaving:
            self._start_next(self.clock.now_s() + self.offset_s)

    def _start_next(self, trace_s: float) -> None:
        assert self.trace
        queue = self._urgent or self._queue
        self._leaving = leaving = (queue.popleft(), trace_s) if queue else None
        if leaving:
            left_s = self.trace.finish_s(trace_s, leaving[0].size_bytes)
            self.clock.call_at(left_s - self.offset_s, partial(self._leave, leaving, left_s))

    def _leave(self, leaving: tuple[_Packet, float], trace_s: float) -> None:
        if leaving is self._leaving:
            self._left_bytes += leaving[0].size_bytes
            self._uplink.add(leaving[0])
            self._start_next(trace_s)

    def _is_lost(self) -> bool:
        return bool(self.loss) and not self.is_free and self._random.random() < self.loss

    def _arrive(self, packet: _Packet) -> None:
        if not self._is_lost():
            self._deliver(packet)
        elif isinstance(packet.event, StreamData):
            wait_s = max((2 * RETRANSMIT_ROUND_TRIPS - 1) * self.delay_s, MIN_RETRANSMIT_S)
            self.clock.call_at(self.clock.now_s() + wait_s, partial(self._retransmit, packet, packet.event.stream))

    def _retransmit(self, packet: _Packet, number: int) -> None:
        if number in self._streams:
            self._enqueue(packet, self._queue)

    def _deliver(self, packet: _Packet) -> None:
        if not isinstance(event := packet.event, StreamData):
            self.operator.handle(event)
        elif stream := self._streams.get(event.stream):
            stream.early[packet.offset] = event
            while ready := stream.early.pop(stream.delivered_bytes, None):
                stream.delivered_bytes += len(ready.data)
                self.operator.handle(ready)

    def _return(self, packet: _Packet) -> None:
        if not self._is_lost():
            if not self.is_ideal:
                self._enqueue(_Packet(None, HEADER_BYTES), self._queue)
            self.vehicle.handle(packet.event)


class Side:
    """One end's `Transport`. After it is closed, another end may start on it, as after a restart."""

    def __init__(self, network: Network, clock_offset_s: float) -> None:
        self.end: End | None = None
        self._network, self._clock, self._offset_s = network, network.clock, clock_offset_s
        self._step_s = math.inf
        self.send_datagram = partial(network.send_datagram, self)
        self.open_stream, self.write, self.reset = network.open_stream, network.write, network.reset

    def now_s(self) -> float:
        return self._clock.now_s() + self._offset_s

    def start(self, end: End) -> None:
        self._clock.call_at(-math.inf, partial(self._attach, end))

    def wake(self) -> None:
        self._clock.call_at(-math.inf, self._step)

    def close(self) -> None:
        self._clock.call_at(-math.inf, partial(self._attach, None))

    def handle(self, event: Event | None) -> None:
        if self.end and event:
            self.end.handle(event, self.now_s())
            self._step()

    def _attach(self, end: End | None) -> None:
        self.end = end
        self._network.connect()

    def _step(self) -> None:
        due_s = self.end.step(self.now_s()) - self._offset_s if self.end else math.inf
        if due_s < self._step_s:
            self._step_s = due_s
            self._clock.call_at(max(due_s, self._clock.now_s() + MIN_STEP_S), partial(self._time_out, due_s))

    def _time_out(self, due_s: float) -> None:
        if due_s == self._step_s:
            self._step_s = math.inf
            self._step()


class _Flight:
    """Packets that have left and not yet arrived, in order."""

    def __init__(self, clock: Clock, delay_s: float, on_arrival: Callable[[_Packet], None]) -> None:
        self.delay_s = delay_s
        self.packets = deque[tuple[float, _Packet]]()
        self._clock, self._on_arrival = clock, on_arrival
        self._landing_s = math.inf

    def add(self, packet: _Packet) -> None:
        self.packets.append((self._clock.now_s(), packet))
        self._schedule()

    def land(self) -> None:
        if self._landing_s <= self._clock.now_s():
            self._landing_s = math.inf
        while self.packets and self.packets[0][0] + self.delay_s <= self._clock.now_s():
            self._on_arrival(self.packets.popleft()[1])
        self._schedule()

    def _schedule(self) -> None:
        if self.packets and (due_s := self.packets[0][0] + self.delay_s) < self._landing_s:
            self._landing_s = due_s
            self._clock.call_at(due_s, self.land)
