"""The make-believe network between the feed and the displays."""

import math
import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any

from genpd.display.inbox import SAME_TIME_S
from genpd.link.codecs import decode_jpeg, encode_jpeg
from genpd.simulation.network import Link
from genpd.simulation.senders import LinkSettings
from genpd.simulation.traces import Trace
from genpd.sources.feed import Captured

TRACE_POLL_S = 0.005
RATE_WINDOW_S = 0.5


class Uplink:
    """Holds frames back. One thread may send while another receives.

    Attributes:
        delay_ms: The delay. Changing it also affects the frames that are on their way.
        is_cut: While it is set, whatever would arrive is lost.
    """

    def __init__(self, delay_ms: int) -> None:
        self.delay_ms = delay_ms
        self.is_cut = False
        self._on_the_way = deque[tuple[float, Captured]]()
        self._lock = threading.Lock()

    def send(self, frame: Captured) -> None:
        self._depart(frame, frame.time_s)

    def next_arrival_s(self) -> float:
        """Return when to call `arrived` again, if nothing more is sent."""
        with self._lock:
            return self._on_the_way[0][0] + self.delay_ms / 1000 if self._on_the_way else math.inf

    def arrived(self, now: float) -> list[Captured]:
        """Return the frames that have arrived since the last call."""
        frames = []
        with self._lock:
            while self._on_the_way and self._on_the_way[0][0] + self.delay_ms / 1000 <= now + SAME_TIME_S:
                frames.append(self._on_the_way.popleft()[1])
        return [] if self.is_cut else frames

    def status(self) -> dict[str, Any]:
        """Return what the page shows of it."""
        return {"delay_ms": self.delay_ms, "is_cut": self.is_cut}

    def _depart(self, frame: Captured, left_s: float) -> None:
        with self._lock:
            self._on_the_way.append((left_s, frame))


class TracedUplink(Uplink):
    """Sends each frame as a JPEG at the rate of a trace, which starts with the first frame. The delay comes on top."""

    def __init__(self, delay_ms: int, trace: Trace) -> None:
        super().__init__(delay_ms)
        self._link = Link(trace, delay_s=0.0)
        self._link_lock = threading.Lock()
        self._has_started = False

    def send(self, frame: Captured) -> None:
        jpeg = encode_jpeg(frame.pixels, LinkSettings.quality)
        with self._link_lock:
            now = time.monotonic()
            if not self._has_started:
                self._link.offset_s, self._has_started = -now, True
            self._link.send_frame((jpeg, frame), len(jpeg), now)

    def next_arrival_s(self) -> float:
        return min(super().next_arrival_s(), time.monotonic() + TRACE_POLL_S)

    def arrived(self, now: float) -> list[Captured]:
        with self._link_lock:
            deliveries = self._link.receive(time.monotonic())
        for delivery in deliveries:
            jpeg, frame = delivery.payload
            self._depart(replace(frame, pixels=decode_jpeg(jpeg)), delivery.arrived_s)
        return super().arrived(now)

    def status(self) -> dict[str, Any]:
        trace = self._link.trace
        played_s = time.monotonic() + self._link.offset_s if self._has_started else 0.0
        mbps = trace.mean_mbps(max(0.0, played_s - RATE_WINDOW_S), max(played_s, RATE_WINDOW_S))
        return super().status() | {"trace": {"name": trace.name, "mbps": float(mbps)}}
