"""The bytes that the two ends exchange, little-endian. Every parser raises `MalformedError` and nothing else.

Datagrams start with a letter for their kind. A stream carries one camera's frames, each after a header. Times are on
the sender's transport clock.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genpd.core.signals import SIGNAL_NAMES, Series, Signals
from genpd.core.size import MAX_SIDE, MIN_SIDE, Size

MAX_CAMERAS = 4
MAX_STREAMS = 4 * MAX_CAMERAS  # a camera's last stream may linger beside its next
MAX_FRAME_BYTES = 16 * 2**20
MIN_FPS, MAX_FPS = 0.01, 1000.0
MAX_TIME_S = 1e12
MAX_SAMPLES = 18  # of each signal in a batch, so that all seven fit in a datagram
MAX_SIGNAL = 1e30

FRAME_MAGIC = b"gV1"
#: Magic, camera, whether the capture time is exact, number, width, height, FPS, capture time, wait, length.
FRAME_HEADER = struct.Struct("<3sB?IHHddfI")
HEARTBEAT = struct.Struct("<cddf")
REPORT = struct.Struct("<cddd")
PROGRESS = struct.Struct("<QQd?")
ANNOUNCEMENT = struct.Struct("<cB")
SIGNALS = struct.Struct("<cd")
SERIES = struct.Struct("<BB")


class MalformedError(ValueError):
    """The other end sent something that this version of genpd would not."""


class FrameHeader(NamedTuple):
    """What precedes a coded frame.

    Attributes:
        camera: From 0.
        is_delay_known: False if `captured_s` is only the latest time at which it can have been captured.
        number: From 0 in each stream. Frame 0 is a keyframe, and each later one needs all before it.
        size: The picture's.
        fps: The camera's rate.
        captured_s: When it was captured.
        waited_s: How long after that it was ready to send.
    """

    camera: int
    is_delay_known: bool
    number: int
    size: Size
    fps: float
    captured_s: float
    waited_s: float


class Heartbeat(NamedTuple):
    """The vehicle's half of the clock exchange. It echoes the last report's time, or NaN, and how long it held that."""

    sent_s: float
    echo_s: float
    held_s: float


class Announcement(NamedTuple):
    """A trigger's message about what one camera sees."""

    camera: int
    message: bytes


class Progress(NamedTuple):
    """How many bytes of a stream have arrived and when the last did. A broken stream must be replaced."""

    stream: int
    offset: int
    arrived_s: float
    is_broken: bool


@dataclass(frozen=True)
class Report:
    """All that the operator tells the vehicle. Each repeats the last, so any may be lost.

    Attributes:
        sent_s: When it left.
        echo_s: The last heartbeat's `sent_s`; NaN before the first.
        heard_s: When that heartbeat arrived.
        streams: The progress of each open stream.
    """

    sent_s: float
    echo_s: float
    heard_s: float
    streams: Sequence[Progress] = ()


def pack_frame(header: FrameHeader, payload: bytes) -> bytes:
    """Put a header before a coded frame."""
    camera, is_delay_known, number, size, *times = header
    return FRAME_HEADER.pack(FRAME_MAGIC, camera, is_delay_known, number, *size, *times, len(payload)) + payload


def pack_heartbeat(heartbeat: Heartbeat) -> bytes:
    """Code the datagram that keeps the link measured, also in an outage."""
    return HEARTBEAT.pack(b"H", *heartbeat)


def pack_announcement(announcement: Announcement) -> bytes:
    """Wrap a trigger's message, which has a checksum and a version of its own."""
    return ANNOUNCEMENT.pack(b"A", announcement.camera) + announcement.message


def pack_signals(signals: Signals) -> bytes:
    """Code up to `MAX_SAMPLES` samples of each signal, as float32, with times counted from the latest."""
    base_s = max(series.times_s[-1] for series in signals.values())
    parts = [SIGNALS.pack(b"S", base_s)]
    for name, (times_s, values) in signals.items():
        columns = np.array([times_s - base_s, values.clip(-MAX_SIGNAL, MAX_SIGNAL)], "<f4")
        parts += [SERIES.pack(SIGNAL_NAMES.index(name), len(values)), columns.tobytes()]
    return b"".join(parts)


def pack_report(report: Report) -> bytes:
    """Code a report of up to `MAX_STREAMS` streams."""
    head = REPORT.pack(b"R", report.sent_s, report.echo_s, report.heard_s)
    return head + b"".join(PROGRESS.pack(*progress) for progress in report.streams)


def parse_report(data: bytes) -> Report:
    """Return what an operator's datagram holds."""
    count, rest = divmod(len(data) - REPORT.size, PROGRESS.size)
    _require(data[:1] == b"R" and 0 <= count <= MAX_STREAMS and not rest, f"a report of {len(data)} bytes")
    _, sent_s, echo_s, heard_s = REPORT.unpack_from(data)
    streams = [Progress(*fields) for fields in PROGRESS.iter_unpack(data[REPORT.size :])]
    _require_times(sent_s, heard_s, 0 if math.isnan(echo_s) else echo_s, *(one.arrived_s for one in streams))
    return Report(sent_s, echo_s, heard_s, streams)


def parse_uplink(data: bytes) -> Heartbeat | Announcement | Signals:
    """Return what a vehicle's datagram holds."""
    if data[:1] == b"H" and len(data) == HEARTBEAT.size:
        heartbeat = Heartbeat(*HEARTBEAT.unpack(data)[1:])
        _require_times(heartbeat.sent_s, heartbeat.held_s, 0 if math.isnan(heartbeat.echo_s) else heartbeat.echo_s)
        return heartbeat
    if data[:1] == b"A" and len(data) > ANNOUNCEMENT.size:
        _require(data[1] < MAX_CAMERAS, f"an announcement for camera {data[1]}")
        return Announcement(data[1], data[ANNOUNCEMENT.size :])
    _require(data[:1] == b"S" and len(data) > SIGNALS.size, f"an unknown datagram of {len(data)} bytes")
    return _parse_signals(data)


class FrameReader:
    """Cuts one stream into frames. It holds at most one, and refuses a bad one by its header alone."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._first: FrameHeader | None = None
        self._count = 0

    def feed(self, data: bytes) -> list[tuple[FrameHeader, bytes]]:
        """Take the next bytes, and return the frames that they complete. After an error the stream is of no use."""
        self._buffer += data
        frames = []
        while len(self._buffer) >= FRAME_HEADER.size:
            end = FRAME_HEADER.size + FRAME_HEADER.unpack_from(self._buffer)[-1]
            header = self._header()
            if len(self._buffer) < end:
                break
            frames.append((header, bytes(self._buffer[FRAME_HEADER.size : end])))
            del self._buffer[:end]
            self._count += 1
        return frames

    def _header(self) -> FrameHeader:
        magic, camera, is_known, number, width, height, fps, *times_s, length = FRAME_HEADER.unpack_from(self._buffer)
        header = FrameHeader(camera, is_known, number, Size(width, height), fps, *times_s)
        _require(magic == FRAME_MAGIC, "a stream that is not this version's video")
        _require(camera < MAX_CAMERAS and MIN_FPS <= fps <= MAX_FPS, f"camera {camera} at {fps} FPS")
        _require(min(width, height) >= MIN_SIDE and max(width, height) <= MAX_SIDE, f"a picture of {header.size}")
        _require(0 < length <= MAX_FRAME_BYTES, f"a frame of {length} bytes")
        _require(number == self._count, f"frame {number} in place of frame {self._count}")
        _require_times(*times_s)
        _require(header.waited_s >= 0, "a frame that was sent before its capture")
        first = self._first = self._first or header
        _require((first.camera, first.size, first.fps) == (camera, header.size, fps), "a stream that changes camera")
        return header


def _parse_signals(data: bytes) -> Signals:
    _, base_s = SIGNALS.unpack_from(data)
    _require_times(base_s)
    series, start = dict[str, Series](), SIGNALS.size
    while start < len(data):
        _require(start + SERIES.size <= len(data), "signals that are cut short")
        index, count = SERIES.unpack_from(data, start)
        first, start = start + SERIES.size, start + SERIES.size + 8 * count
        _require(index < len(SIGNAL_NAMES) and SIGNAL_NAMES[index] not in series, f"an unknown signal {index}")
        _require(0 < count <= MAX_SAMPLES and start <= len(data), f"a signal of {count} samples")
        columns = np.frombuffer(data, "<f4", 2 * count, first).reshape(2, count)
        _require(bool(np.isfinite(columns).all()), "a signal that is not finite")
        offsets_s, values = columns.astype(float)
        _require(bool((np.diff(offsets_s, append=0.0) >= 0).all()), "a signal whose times fall")
        series[SIGNAL_NAMES[index]] = Series(base_s + offsets_s, values)
    return Signals(series)


def _require_times(*times_s: float) -> None:
    _require(all(abs(t_s) <= MAX_TIME_S for t_s in times_s), "an impossible time")


def _require(condition: bool, found: str) -> None:
    if not condition:
        raise MalformedError(found)
