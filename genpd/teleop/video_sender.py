"""The vehicle's video: which frame is encoded when, in how many bytes, and when those go to the transport."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from genpd.core.size import Size
from genpd.link.codecs import Codec, Encode
from genpd.link.messages import FrameHeader, Progress, pack_frame
from genpd.link.rate import OVERHEAD_BYTES, RateControl
from genpd.link.transport import Transport
from genpd.teleop.ends import Executors, Worker

ACTIVE_S = 1.0  # a camera that has been silent for this long has no share of the rate
FPS_TOLERANCE = 0.05  # a smaller change of rate is not worth a keyframe


class PushedFrame(NamedTuple):
    """A pushed frame, dated on the transport's clock."""

    image: np.ndarray
    time_s: float
    is_delay_known: bool

    @property
    def size(self) -> Size:
        return Size(self.image.shape[1], self.image.shape[0])


@dataclass
class _Stream:
    """A run of frames that begins with a keyframe. `in_flight` has each one's end and capture time."""

    id: int
    size: Size
    fps: float
    encode: Encode | None = None
    has_failed: bool = False
    frames: int = 0
    written_bytes: int = 0
    unwritten: memoryview = field(default_factory=lambda: memoryview(b""))
    in_flight: deque[tuple[int, float]] = field(default_factory=deque)

    def suits(self, size: Size, fps: float) -> bool:
        return not self.has_failed and size == self.size and math.isclose(fps, self.fps, rel_tol=FPS_TOLERANCE)


@dataclass
class _Camera:
    number: int
    encoder: Worker
    stream: _Stream | None = None
    newest: PushedFrame | None = None  # not yet encoded
    pixels: int = 0
    pushes: int = 0
    reserved_bytes: float = 0.0  # for the frame that is being encoded
    pushed_s: float = -math.inf
    encoded_s: float = -math.inf


class VideoSender:
    """Shares the link among cameras by their pixels. A frame is skipped before it is encoded, and never after.

    Every method is called under `lock`.

    Attributes:
        frames: How many have been encoded.
        frame_bytes: What they took.
        written_s: For each camera, the capture time of the newest frame that is wholly on its way.
        delivered_s: Likewise, of the newest that has arrived.
    """

    def __init__(
        self,
        transport: Transport,
        codec: Codec,
        control: RateControl,
        executors: Executors,
        lock: threading.RLock,
        on_error: Callable[[Exception], None],
    ) -> None:
        self.frames = self.frame_bytes = 0
        self.written_s: dict[int, float] = {}
        self.delivered_s: dict[int, float] = {}
        self._transport, self._codec, self._control = transport, codec, control
        self._executors, self._lock, self._on_error = executors, lock, on_error
        self._cameras: dict[int, _Camera] = {}

    @property
    def workers(self) -> list[Worker]:
        return [camera.encoder for camera in self._cameras.values()]

    def push(self, number: int, capture: PushedFrame) -> None:
        if number not in self._cameras:
            self._cameras[number] = _Camera(number, Worker(self._executors("encode"), self._lock))
        camera = self._cameras[number]
        if self._control.wants(camera.pushes):
            camera.newest = capture
        camera.pushes += 1
        camera.pushed_s, camera.pixels = self._transport.now_s(), math.prod(capture.size)

    def restart(self) -> None:
        """Forget the streams of a connection that has gone."""
        self.written_s.clear()
        self.delivered_s.clear()
        for camera in self._cameras.values():
            camera.stream = None

    def take_progress(self, reported: Iterable[Progress]) -> None:
        by_stream = {camera.stream.id: (camera, camera.stream) for camera in self._cameras.values() if camera.stream}
        for progress in sorted(reported, key=lambda one: one.arrived_s):
            if progress.stream not in by_stream:
                continue
            camera, stream = by_stream.pop(progress.stream)
            if progress.is_broken:
                self._give_up(camera)
                continue
            self._control.delivered(progress)
            while stream.in_flight and stream.in_flight[0][0] <= progress.offset:
                self.delivered_s[camera.number] = stream.in_flight.popleft()[1]

    def step(self, fps: float, now_s: float) -> float:
        """Write and encode what the link has room for, the longest waiting first. Returns when there may be more."""
        cameras = sorted(self._cameras.values(), key=lambda camera: camera.encoded_s)
        for camera in cameras:
            while camera.stream and camera.stream.unwritten:
                if (ready_s := self._control.video_ready_s(now_s)) > now_s:
                    return ready_s
                self._write_part(camera, camera.stream, now_s)
        for camera in cameras:
            if camera.newest and not camera.encoder.is_busy:
                if (ready_s := self._control.video_ready_s(now_s, sum(one.reserved_bytes for one in cameras))) > now_s:
                    return ready_s
                self._start_encoding(camera, camera.newest, fps, now_s)
        return math.inf

    def _write_part(self, camera: _Camera, stream: _Stream, now_s: float) -> None:
        count = int(min(len(stream.unwritten), self._control.part_bytes()))
        self._transport.write(stream.id, bytes(stream.unwritten[:count]))
        self._control.wrote(stream.id, stream.written_bytes, stream.written_bytes + count, now_s)
        stream.written_bytes, stream.unwritten = stream.written_bytes + count, stream.unwritten[count:]
        if not stream.unwritten:
            self.written_s[camera.number] = stream.in_flight[-1][1]

    def _start_encoding(self, camera: _Camera, capture: PushedFrame, fps: float, now_s: float) -> None:
        if not (camera.stream and camera.stream.suits(capture.size, fps)):
            self._give_up(camera)
            camera.stream = _Stream(self._transport.open_stream(), capture.size, fps)
        pixels = sum(one.pixels for one in self._cameras.values() if one is camera or now_s - one.pushed_s < ACTIVE_S)
        share_bytes = self._control.frame_bytes(1 / fps, now_s) * camera.pixels / pixels
        camera.newest, camera.encoded_s, camera.reserved_bytes = None, now_s, max(1.0, share_bytes - OVERHEAD_BYTES)
        job = partial(self._encode, camera, camera.stream, capture)
        camera.encoder.start(job, partial(self._encoding_failed, camera, camera.stream))

    def _encode(self, camera: _Camera, stream: _Stream, capture: PushedFrame) -> Callable[[], None]:
        """The encoder's job, which runs without the lock."""
        stream.encode = stream.encode or self._codec.encoder(stream.size, stream.fps)
        payload = stream.encode(capture.image, camera.reserved_bytes)
        with self._lock:
            self.frames, self.frame_bytes = self.frames + 1, self.frame_bytes + len(payload)

        def finish() -> None:
            times_s = capture.time_s, max(0.0, self._transport.now_s() - capture.time_s)
            header = FrameHeader(
                camera.number, capture.is_delay_known, stream.frames, stream.size, stream.fps, *times_s
            )
            stream.unwritten, stream.frames = memoryview(pack_frame(header, payload)), stream.frames + 1
            stream.in_flight.append((stream.written_bytes + len(stream.unwritten), capture.time_s))
            camera.reserved_bytes = 0.0
            self._transport.wake()

        return finish

    def _encoding_failed(self, camera: _Camera, stream: _Stream, error: Exception) -> None:
        stream.has_failed, camera.reserved_bytes = True, 0.0
        self._on_error(error)

    def _give_up(self, camera: _Camera) -> None:
        """End a camera's stream, so that its next frame is a keyframe."""
        if camera.stream:
            self._transport.reset(camera.stream.id)
            self._control.forget(camera.stream.id)
        camera.stream = None
        self.written_s.pop(camera.number, None)
