"""What the two sides of the real link share: a UDP socket, the thread that serves it, and the end that it drives."""

import logging
import math
import selectors
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress

from aioquic.quic import events
from aioquic.quic.packet import QuicHeader

from genpd.link.transport import Connected, Disconnected, End, Event, Refused
from genpd.teleop.connection import Closing, Connection, end_event, read_header

log = logging.getLogger(__name__)

TICK_S = 0.1  # the longest sleep, and so how closely an endpoint's own deadlines are kept
PACKETS_PER_STEP = 64
SOCKET_BUFFER_BYTES = 4 << 20  # a keyframe arrives in one burst
REPORTS_PER_MINUTE = 10


class RateLimiter:
    """Permits `count` things in any `period_s`, and none that repeats the key of another among them."""

    def __init__(self, count: int, period_s: float) -> None:
        self._count, self._period_s = count, period_s
        self._recent: deque[tuple[float, object]] = deque()

    def permits(self, now_s: float, key: object) -> bool:
        """Return whether there is room for one more, and count it if so."""
        while self._recent and self._recent[0][0] <= now_s - self._period_s:
            self._recent.popleft()
        if len(self._recent) == self._count or any(key == earlier for _, earlier in self._recent):
            return False
        self._recent.append((now_s, key))
        return True


class Endpoint(ABC):
    """A `Transport` over QUIC. Its subclasses decide which connection is the paired one.

    Only `_current` ever reaches the end. `_candidates` are the connections that have yet to prove themselves.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._current: Connection | None = None
        self._candidates: list[Connection] = []
        self._refusals, self._warnings = RateLimiter(REPORTS_PER_MINUTE, 60), RateLimiter(REPORTS_PER_MINUTE, 60)
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="genpd-link", daemon=True)
        self._selector = selectors.DefaultSelector()
        self._alarm, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector.register(self._alarm, selectors.EVENT_READ)

    def now_s(self) -> float:
        return time.monotonic()

    def start(self, end: End) -> None:
        self._end = end
        self._thread.start()

    def wake(self) -> None:
        with suppress(OSError):  # closed, or awake already
            self._waker.send(b"\0")

    def close(self) -> None:
        self._closed = True
        self.wake()
        if self._thread.ident is None:
            self._release()
        elif self._thread is not threading.current_thread():
            self._thread.join()

    def send_datagram(self, data: bytes) -> None:
        if self._current:
            self._current.quic.send_datagram_frame(data)

    def open_stream(self) -> int:
        if not self._current:
            return -1
        stream = self._current.quic.get_next_available_stream_id(is_unidirectional=True)
        self._current.quic.send_stream_data(stream, b"")
        self._current.streams.add(stream)
        return stream

    def write(self, stream: int, data: bytes) -> None:
        if self._current and stream in self._current.streams and self._current.quic.can_send_stream_data(stream):
            self._current.quic.send_stream_data(stream, data)

    def reset(self, stream: int) -> None:
        if self._current and stream in self._current.streams:
            self._current.streams.remove(stream)
            self._current.quic.reset_stream(stream, 0)

    @abstractmethod
    def _on_stray_packet(self, packet: bytes, header: QuicHeader | None, address: tuple, now_s: float) -> None:
        """Take a packet that belongs to no connection."""

    @abstractmethod
    def _on_candidate_event(self, candidate: Connection, event: events.QuicEvent, now_s: float) -> None:
        """Take an event of a connection that is not trusted yet."""

    @abstractmethod
    def _maintain(self, now_s: float) -> None:
        """Do what time alone calls for."""

    @abstractmethod
    def _send(self, packet: bytes, address: tuple) -> None:
        """Put a packet on the socket."""

    def _serve(self) -> None:
        deadline_s = 0.0
        try:
            while not self._closed:
                ready = self._selector.select(max(0.0, deadline_s - self.now_s()))
                if any(key.fileobj is self._alarm for key, _ in ready):
                    self._alarm.recv(4096)
                try:
                    deadline_s = self._turn()
                except Exception as error:  # a new connection starts both ends afresh; a dead thread would not
                    self._warn("The link failed and starts again.", error)
                    self._drop_all(Closing.FAULT, "an internal fault")
                    deadline_s = self.now_s() + TICK_S
            self._drop_all(Closing.STOPPED, None)
        finally:
            self._release()

    def _turn(self) -> float:
        """Read, step the end, write, and return when to do so again."""
        self._read()
        now_s = self.now_s()
        for connection in self._answered():
            if _timer_s(connection) <= now_s:
                connection.quic.handle_timer(now_s)
                self._dispatch(connection, now_s)
        self._maintain(now_s)
        deadline_s = min(self._end.step(now_s), now_s + TICK_S)
        for connection in self._connections():
            self._flush(connection)
        return min([deadline_s, *map(_timer_s, self._answered())])

    def _read(self) -> None:
        for _ in range(PACKETS_PER_STEP if self._socket else 0):
            assert self._socket
            try:
                packet, address = self._socket.recvfrom(65536)
            except OSError:  # nothing more, or an ICMP report, which proves nothing
                return
            now_s = self.now_s()
            header = read_header(packet)
            owners = (one for one in self._connections() if header and header.destination_cid in one.ids)
            if connection := next(owners, None):
                self._deliver(connection, packet, address, now_s)
            else:
                self._on_stray_packet(packet, header, address, now_s)

    def _deliver(self, connection: Connection, packet: bytes, address: tuple, now_s: float) -> None:
        connection.receive(packet, address, now_s)
        self._dispatch(connection, now_s)

    def _dispatch(self, connection: Connection, now_s: float) -> None:
        if connection.quic.is_closing():
            self._flush(connection)
            connection.quic.handle_timer(math.inf)  # aioquic names the cause only once its closing period is over
        for event in connection.events():
            if connection in self._candidates:
                self._on_candidate_event(connection, event, now_s)
            elif connection is not self._current:
                return
            elif isinstance(event, events.ConnectionTerminated):
                stopped = event.frame_type is None and event.error_code == Closing.STOPPED
                self._drop(connection, Closing.STOPPED, "the other end stopped" if stopped else "the connection failed")
            elif told := end_event(event):
                connection.heard_s = now_s
                self._tell(told)

    def _promote(self, candidate: Connection, now_s: float) -> None:
        if self._current:
            self._drop(self._current, Closing.BUSY, "a new connection took its place")
        self._candidates.remove(candidate)
        self._current, candidate.heard_s = candidate, now_s
        self._tell(Connected(candidate.peer))

    def _drop(self, connection: Connection, code: Closing, reason: str | None = None) -> None:
        """Close a connection and forget it. If it was the paired one, tell the end the `reason`."""
        with suppress(Exception):  # its state may be what failed
            connection.quic.close(code)
            self._flush(connection)
        if connection is not self._current:
            self._candidates.remove(connection)
            return
        self._current = None
        if reason:
            self._tell(Disconnected(reason))

    def _drop_all(self, code: Closing, reason: str | None) -> None:
        for connection in self._connections():
            with suppress(Exception):  # the end may be what failed
                self._drop(connection, code, reason)

    def _refuse(self, peer: str, reason: str) -> None:
        if self._refusals.permits(self.now_s(), (peer.rpartition(":")[0], reason)):
            self._tell(Refused(peer, reason))

    def _warn(self, message: str, error: Exception | None = None) -> None:
        if self._warnings.permits(self.now_s(), message):
            log.warning(message, exc_info=error)

    def _tell(self, event: Event) -> None:
        self._end.handle(event, self.now_s())

    def _flush(self, connection: Connection) -> None:
        for packet, address in connection.quic.datagrams_to_send(self.now_s()):
            with suppress(OSError):  # no route, or a full buffer: one more lost packet
                self._send(packet, address)

    def _connections(self) -> list[Connection]:
        return [self._current, *self._candidates] if self._current else list(self._candidates)

    def _answered(self) -> list[Connection]:
        """Leave out calls that nobody has answered, so that they are not sent again into a modem's queue."""
        return [connection for connection in self._connections() if connection.received_bytes]

    def _use(self, new: socket.socket | None) -> None:
        """Replace the socket."""
        if self._socket:
            self._selector.unregister(self._socket)
            self._socket.close()
        self._socket = new
        if new:
            new.setblocking(False)
            for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
                with suppress(OSError):  # macOS refuses a size past its limit, where Linux grants the limit
                    new.setsockopt(socket.SOL_SOCKET, option, SOCKET_BUFFER_BYTES)
            self._selector.register(new, selectors.EVENT_READ)

    def _release(self) -> None:
        self._use(None)
        for resource in (self._selector, self._alarm, self._waker):
            resource.close()


def _timer_s(connection: Connection) -> float:
    timer_s = connection.quic.get_timer()
    return math.inf if timer_s is None else timer_s
