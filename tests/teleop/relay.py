"""A UDP relay on 127.0.0.1 that behaves as a mobile link: a deep queue before a varying uplink, delay and loss.

The tests and the benchmarks share it. It is written apart from the simulator's network, which is checked against it.
"""

import math
import random
import selectors
import socket
import threading
import time
from collections import deque
from contextlib import suppress

HEADER_BYTES = 28  # of IPv4 and UDP
TICK_S = 0.002


def _bound():
    bound = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    bound.bind(("127.0.0.1", 0))
    bound.setblocking(False)
    return bound


class Relay:
    """Forwards between whoever last sent to `address` and `target`. Every attribute may be set while it runs.

    Attributes:
        mbps: The uplink's rate as a function of `time.monotonic()`. At 0, packets wait in the queue.
        is_cut: Drop everything, both ways.
        seen: If a list, it collects the packets that go up.
    """

    def __init__(self, target, delay_s=0.0, mbps=None, loss=0.0, queue_bytes=4_000_000):
        self.target, self.delay_s, self.mbps, self.loss, self.queue_bytes = target, delay_s, mbps, loss, queue_bytes
        self.is_cut, self.seen = False, None
        self._near, self._far, self._sender = _bound(), _bound(), None
        self.address = self._near.getsockname()
        self._queue, self._queued_bytes, self._credit_bytes = deque(), 0, 0.0
        self._in_flight = deque()
        self._random = random.Random(0)
        self._moves = self._stops = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stops = True
        self._thread.join()

    def change_port(self):
        """Reach the target from a new port, as after a handover or a NAT's timeout."""
        self._moves = True

    def _run(self):
        last_s = time.monotonic()
        with selectors.SelectSelector() as selector:  # the others round a timeout up to a millisecond
            for one in (self._near, self._far):
                selector.register(one, selectors.EVENT_READ)
            while not self._stops:
                if self._moves:
                    old, self._far, self._moves = self._far, _bound(), False
                    selector.unregister(old)
                    selector.register(self._far, selectors.EVENT_READ)
                    old.close()
                due_s = self._in_flight[0][0] - time.monotonic() if self._in_flight else math.inf
                ready = selector.select(max(0.0, min(due_s, TICK_S if self._queue else 0.02)))
                now_s = time.monotonic()
                self._drain(now_s, now_s - last_s)
                for key, _ in ready:
                    self._read(key.fileobj, now_s)
                self._drain(now_s, 0.0)
                self._forward(now_s)
                last_s = now_s
        self._near.close()
        self._far.close()

    def _read(self, source, now_s):
        with suppress(OSError):
            while True:
                packet, sender = source.recvfrom(65536)
                if self.is_cut or self._random.random() < self.loss:
                    continue
                if source is self._far:
                    self._in_flight.append((now_s + self.delay_s, packet, False))
                elif self._queued_bytes + len(packet) <= self.queue_bytes:
                    self._sender = sender
                    self._queue.append(packet)
                    self._queued_bytes += len(packet)

    def _drain(self, now_s, elapsed_s):
        """Let through what the uplink carried in `elapsed_s`. An idle link saves nothing up."""
        self._credit_bytes += self.mbps(now_s) * 125_000 * elapsed_s if self.mbps else math.inf
        while self._queue and self._credit_bytes >= len(self._queue[0]) + HEADER_BYTES:
            packet = self._queue.popleft()
            self._credit_bytes -= len(packet) + HEADER_BYTES
            self._queued_bytes -= len(packet)
            self._in_flight.append((now_s + self.delay_s, packet, True))
        if not self._queue:
            self._credit_bytes = 0.0

    def _forward(self, now_s):
        while self._in_flight and self._in_flight[0][0] <= now_s:
            _, packet, is_up = self._in_flight.popleft()
            if is_up and self.seen is not None:
                self.seen.append(packet)
            source, destination = (self._far, self.target) if is_up else (self._near, self._sender)
            if destination:
                with suppress(OSError):
                    source.sendto(packet, destination)
