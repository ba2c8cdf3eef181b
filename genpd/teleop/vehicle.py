"""The vehicle's end of the link."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from genpd.agents.detection import Detection, Detector
from genpd.agents.settings import DEFAULT_TRIGGER, TriggerSettings
from genpd.agents.trigger import Trigger
from genpd.core.errors import InputError, require_between
from genpd.core.frame import checked_image, checked_time
from genpd.core.size import Size
from genpd.link import messages
from genpd.link.codecs import H264, Codec, Encode
from genpd.link.messages import Announcement, FrameHeader, Heartbeat, MalformedError, Report
from genpd.link.outbox import Outbox
from genpd.link.rate import OVERHEAD_BYTES, RateControl
from genpd.link.transport import MAX_DATAGRAM_BYTES, Connected, Datagram, Disconnected, Event, Refused, Transport
from genpd.teleop.ends import (
    Executors,
    Refusals,
    Worker,
    checked_camera,
    checked_for_socket,
    log_connection,
    on_threads,
)

logger = logging.getLogger(__name__)

HEARTBEAT_S = 0.187  # no multiple of a usual frame interval, so that some find the queue empty
ACTIVE_S = 1.0  # a camera that has been silent for this long has no share of the rate
CLOCK_TOLERANCE_S = 0.002
CLOCK_READS = 4
FPS_TOLERANCE = 0.05  # a smaller change of rate is not worth a keyframe


@dataclass(frozen=True)
class VehicleStats:
    """How the link looks from the vehicle. Counts are since it started.

    Attributes:
        peer: The operator's address; None while there is no connection.
        rate_bps: What the link is believed to carry.
        round_trip_s: With no queue; infinite until it is known.
        silent_s: How long ago the operator was last heard.
        frames: Frames encoded. The others were skipped, because the link or the encoder was busy.
        frame_bytes: What they took.
        message_bytes: What the triggers offered.
        strangers: Connections refused.
        malformed: Reports refused.
        last_refusal: The latest of either, in words.
        fault: How an encoder or a detector last failed.
    """

    peer: str | None
    rate_bps: float
    round_trip_s: float
    silent_s: float
    frames: int
    frame_bytes: int
    message_bytes: int
    strangers: int
    malformed: int
    last_refusal: str | None
    fault: str | None


class _Capture(NamedTuple):
    image: np.ndarray
    time_s: float
    is_delay_known: bool = True
    detections: Sequence[Detection] | None = None


@dataclass
class _Stream:
    """A run of frames that begins with a keyframe. `in_flight` has each one's end and capture time."""

    id: int
    size: Size
    fps: float
    encode: Encode | None = None
    frames: int = 0
    written_bytes: int = 0
    unwritten: memoryview = field(default_factory=lambda: memoryview(b""))
    in_flight: deque[tuple[int, float]] = field(default_factory=deque)


@dataclass
class _Camera:
    number: int
    encoder: Worker
    stream: _Stream | None = None
    newest: _Capture | None = None  # not yet encoded
    pixels: int = 0
    pushes: int = 0
    reserved_bytes: float = 0.0  # for the frame that is being encoded
    pushed_s: float = -math.inf
    encoded_s: float = -math.inf
    written_s: float = -math.inf  # the capture time of the newest frame that is wholly on its way
    delivered_s: float = -math.inf
    trigger: Trigger | None = None
    watcher: Worker | None = None
    unwatched: _Capture | None = None


class Vehicle:
    """Sends cameras and signals to an `Operator`, at the rate that the link allows. No call waits for the network.

    Args:
        address: The operator's, as `(host, port)` or `"HOST:PORT"`; or one side of a modelled network.
        key: The vehicle's file from `genpd pair`.
        fps: The cameras' rate.
        clock: What capture and signal times are read from. It may differ from the operator's by any amount.
        detector: Announces new objects ahead of the video: one from `load_detector`, or its name, for camera 0;
            or one for each camera in turn.
        trigger: What counts as new, and what is sent about it.
        codec: By default H.264, which is all that a socket carries.
        control: Decides what may be sent when.
        executors: Where encoders and detectors run; by default each on a thread.

    Attributes:
        fps: It may be changed while running.
        last_error: What an encoder or a detector last raised. Video goes on without a failed detector's messages.
    """

    def __init__(
        self,
        address: tuple[str, int] | str | Transport,
        key: str | Path | None = None,
        fps: float = 15,
        clock: Callable[[], float] = time.monotonic,
        *,
        detector: Detector | str | Sequence[Detector | str | None] | None = None,
        trigger: TriggerSettings = DEFAULT_TRIGGER,
        codec: Codec | None = None,
        control: RateControl | None = None,
        executors: Executors = on_threads,
    ) -> None:
        require_between("fps", fps, messages.MIN_FPS, messages.MAX_FPS)
        self.fps, self.clock = fps, clock
        self.last_error: Exception | None = None
        self._detectors, self._settings = _loaded(detector), trigger
        self._codec, self._control, self._executors = codec or H264(), control or RateControl(), executors
        self._lock = threading.RLock()
        self._cameras: dict[int, _Camera] = {}
        self._outbox, self._refusals = Outbox(), Refusals()
        self._peer: str | None = None
        self._is_closed = self._has_warned = False
        self._frames = self._frame_bytes = self._message_bytes = 0
        self._heartbeat_s = self._answered_s = self._heard_s = -math.inf
        self._echo_s = math.nan
        self._transport = address if isinstance(address, Transport) else _dial(address, key, trigger, self._codec)
        self._transport.start(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up, and stop all threads."""
        with self._lock:
            self._is_closed = True
        self._transport.close()
        for camera in self._cameras.values():
            for worker in filter(None, (camera.encoder, camera.watcher)):
                worker.executor.close()

    def push(self, frame: np.ndarray, captured_at: float, camera: int = 0, is_delay_known: bool = True) -> None:
        """Hand over a frame. It is skipped if a newer one comes before the link has room.

        Args:
            frame: uint8 RGB (H, W, 3). It is copied.
            captured_at: Seconds on `clock`.
            camera: From 0 to 3.
            is_delay_known: False if `captured_at` is only the latest time at which it can have been captured.
        """
        capture = self._capture(frame, captured_at, is_delay_known)
        with self._lock:
            own = self._camera(camera)
            if self._control.wants(own.pushes):
                own.newest = capture
            own.pushes, own.pushed_s, own.pixels = own.pushes + 1, self._transport.now_s(), frame[..., 0].size
            if camera in self._detectors:
                self._watch(own, capture)
        self._transport.wake()

    def push_detections(
        self, frame: np.ndarray, captured_at: float, detections: Sequence[Detection], camera: int = 0
    ) -> None:
        """Announce the new ones among objects that a tracker of your own found in a frame, at any resolution."""
        capture = self._capture(frame, captured_at, True)._replace(detections=detections)
        with self._lock:
            self._watch(self._camera(camera), capture)

    def push_signals(self, t_s: float, **values: float | None) -> None:
        """Hand over what the vehicle measured at `t_s` on `clock`, such as `speed_mps` and `yaw_rate_rps`."""
        t_s = checked_time(t_s) + self._clock_offset_s()
        with self._lock:
            self._outbox.push_signals(t_s, values)
        self._transport.wake()

    def stats(self) -> VehicleStats:
        with self._lock:
            control, refusals = self._control, self._refusals
            link = self._peer, control.rate_bps, control.round_trip_s, self._transport.now_s() - self._heard_s
            sent = self._frames, self._frame_bytes, self._message_bytes
            fault = self.last_error and f"{type(self.last_error).__name__}: {self.last_error}"
            return VehicleStats(*link, *sent, refusals.strangers, refusals.malformed, refusals.last, fault)

    def handle(self, event: Event, now_s: float) -> None:
        """For the transport: take in an event."""
        with self._lock:
            if isinstance(event, Connected | Disconnected):
                log_connection(event)
                self._peer = event.peer if isinstance(event, Connected) else None
                self._heartbeat_s, self._echo_s = -math.inf, math.nan
                self._control.restart()
                for camera in self._cameras.values():
                    camera.stream, camera.written_s, camera.delivered_s = None, -math.inf, -math.inf
            elif isinstance(event, Refused):
                self._refusals.stranger(event.peer, event.reason)
            elif isinstance(event, Datagram):
                try:
                    self._take_report(messages.parse_report(event.data), now_s)
                except MalformedError as error:
                    self._refusals.bad_input(error)

    def step(self, now_s: float) -> float:
        """For the transport: send what is due, and return when to be called again."""
        with self._lock:
            if self._peer is None or self._is_closed:
                return math.inf
            return min(self._beat(now_s), self._send_datagrams(now_s), self._write(now_s), self._encode(now_s))

    def _clock_offset_s(self) -> float:
        """Return the transport's clock less the user's, from readings that no other thread came between."""
        readings = []
        for _ in range(CLOCK_READS):
            before_s, user_s, after_s = self._transport.now_s(), checked_time(self.clock()), self._transport.now_s()
            readings.append((after_s - before_s, before_s - user_s))
            if after_s - before_s < CLOCK_TOLERANCE_S / 20:
                break
        return min(readings)[1]

    def _capture(self, frame: np.ndarray, captured_at: float, is_delay_known: bool) -> _Capture:
        time_s, now_s = checked_time(captured_at) + self._clock_offset_s(), self._transport.now_s()
        if not now_s - messages.MAX_TIME_S / 2 < time_s <= now_s + CLOCK_TOLERANCE_S:
            if not self._has_warned:
                logger.warning(
                    "A frame is dated %+.3f s from now. Take captured_at from the Vehicle's clock.", time_s - now_s
                )
            time_s, is_delay_known, self._has_warned = now_s, False, True
        return _Capture(np.array(checked_image(frame), order="C"), time_s, is_delay_known)

    def _camera(self, number: int) -> _Camera:
        if self._is_closed:
            raise InputError("This Vehicle is closed.")
        if number not in self._cameras:
            self._cameras[number] = _Camera(checked_camera(number), Worker(self._executors("encode"), self._lock))
        return self._cameras[number]

    def _take_report(self, report: Report, now_s: float) -> None:
        if report.echo_s > now_s:
            raise MalformedError("an answer to a heartbeat that was never sent")
        if math.isnan(self._echo_s):
            self._heartbeat_s = -math.inf  # answer at once, so that the operator knows the offset before any frame
        self._echo_s, self._heard_s = report.sent_s, now_s
        if report.echo_s > self._answered_s:
            self._answered_s = report.echo_s
            round_trip_s = max(0.0, now_s - report.echo_s - max(0.0, report.sent_s - report.heard_s))
            self._control.answered(report.echo_s, report.heard_s, round_trip_s, now_s)
        cameras = {camera.stream.id: (camera, camera.stream) for camera in self._cameras.values() if camera.stream}
        for progress in sorted(report.streams, key=lambda one: one.arrived_s):
            if progress.stream in cameras:
                camera, stream = cameras.pop(progress.stream)
                if progress.is_broken:
                    self._give_up(camera)
                    continue
                self._control.delivered(progress)
                while stream.in_flight and stream.in_flight[0][0] <= progress.offset:
                    camera.delivered_s = stream.in_flight.popleft()[1]

    def _give_up(self, camera: _Camera) -> None:
        """End a camera's stream, so that its next frame is a keyframe."""
        if camera.stream:
            self._transport.reset(camera.stream.id)
            self._control.forget(camera.stream.id)
        camera.stream, camera.written_s = None, -math.inf

    def _beat(self, now_s: float) -> float:
        if now_s >= self._heartbeat_s + HEARTBEAT_S:
            held_s = 0.0 if math.isnan(self._echo_s) else now_s - self._heard_s
            self._transport.send_datagram(messages.pack_heartbeat(Heartbeat(now_s, self._echo_s, held_s)))
            self._control.sent_heartbeat(now_s)
            self._heartbeat_s = now_s
        return self._heartbeat_s + HEARTBEAT_S

    def _send_datagrams(self, now_s: float) -> float:
        control, outbox = self._control, self._outbox
        for camera in self._cameras.values() if control.is_first_in_first_out else ():
            outbox.supersede(camera.number, camera.written_s)
        while (due_s := max(outbox.due_s(now_s, control.rate_bps), control.datagram_ready_s(now_s))) <= now_s:
            if data := outbox.pop(now_s, control.rate_bps):
                self._transport.send_datagram(data)
                control.sent_datagram(len(data), now_s)
        return due_s

    def _write(self, now_s: float) -> float:
        """Give the transport as much of the coded frames as the link has room for, the oldest first."""
        for camera in sorted(self._cameras.values(), key=lambda camera: camera.encoded_s):
            while (stream := camera.stream) and stream.unwritten:
                if (ready_s := self._control.video_ready_s(now_s)) > now_s:
                    return ready_s
                count = int(min(len(stream.unwritten), self._control.part_bytes()))
                self._transport.write(stream.id, bytes(stream.unwritten[:count]))
                self._control.wrote(stream.id, stream.written_bytes, stream.written_bytes + count, now_s)
                stream.written_bytes, stream.unwritten = stream.written_bytes + count, stream.unwritten[count:]
                if not stream.unwritten:
                    camera.written_s = stream.in_flight[-1][1]
        return math.inf

    def _encode(self, now_s: float) -> float:
        """Start on the newest frame of each camera that the link has room for, the longest waiting first."""
        cameras = sorted(self._cameras.values(), key=lambda camera: camera.encoded_s)
        if any(camera.stream and camera.stream.unwritten for camera in cameras):
            return math.inf
        for camera in cameras:
            if (capture := camera.newest) is None or camera.encoder.is_busy:
                continue
            if (ready_s := self._control.video_ready_s(now_s, sum(one.reserved_bytes for one in cameras))) > now_s:
                return ready_s
            size = Size(capture.image.shape[1], capture.image.shape[0])
            if camera.stream is None or camera.stream.size != size or not _is_near(camera.stream.fps, self.fps):
                self._give_up(camera)
                camera.stream = _Stream(self._transport.open_stream(), size, self.fps)
            pixels = sum(one.pixels for one in cameras if one is camera or now_s - one.pushed_s < ACTIVE_S)
            share_bytes = self._control.frame_bytes(1 / self.fps, now_s) * camera.pixels / pixels
            camera.reserved_bytes = max(1.0, share_bytes - OVERHEAD_BYTES)
            camera.newest, camera.encoded_s = None, now_s
            job = partial(self._encode_frame, camera, camera.stream, capture)
            camera.encoder.start(job, partial(self._encoding_failed, camera, camera.stream))
        return math.inf

    def _encode_frame(self, camera: _Camera, stream: _Stream, capture: _Capture) -> Callable[[], None]:
        stream.encode = stream.encode or self._codec.encoder(stream.size, stream.fps)
        payload = stream.encode(capture.image, camera.reserved_bytes)
        with self._lock:
            self._frames, self._frame_bytes = self._frames + 1, self._frame_bytes + len(payload)

        def finish() -> None:
            times_s = capture.time_s, max(0.0, self._transport.now_s() - capture.time_s)
            header = FrameHeader(
                camera.number, capture.is_delay_known, stream.frames, stream.size, stream.fps, *times_s
            )
            stream.unwritten, stream.frames = memoryview(messages.pack_frame(header, payload)), stream.frames + 1
            stream.in_flight.append((stream.written_bytes + len(stream.unwritten), capture.time_s))
            camera.reserved_bytes = 0.0
            self._transport.wake()

        return finish

    def _encoding_failed(self, camera: _Camera, stream: _Stream, error: Exception) -> None:
        stream.size, camera.reserved_bytes = Size(0, 0), 0.0  # so the next frame starts another stream
        self._fail("An encoder", error)

    def _watch(self, camera: _Camera, capture: _Capture | None) -> None:
        """Run the trigger on a frame, now or when it is free. A slow detector sees only the newest."""
        camera.watcher = camera.watcher or Worker(self._executors("detect"), self._lock)
        camera.trigger = camera.trigger or Trigger(self._detectors.get(camera.number), self._settings)
        camera.unwatched = capture
        if capture and not camera.watcher.is_busy and not self._is_closed:
            camera.unwatched = None
            job = partial(self._observe, camera, camera.trigger, capture)
            camera.watcher.start(job, partial(self._fail, "A detector"))

    def _observe(self, camera: _Camera, trigger: Trigger, capture: _Capture) -> Callable[[], None]:
        said = trigger.observe(capture.image, capture.time_s, capture.detections, camera.delivered_s)
        with self._lock:
            self._message_bytes += sum(map(len, said))

        def finish() -> None:
            for message in said:
                self._outbox.announce(Announcement(camera.number, message))
            self._transport.wake()
            self._watch(camera, camera.unwatched)

        return finish

    def _fail(self, part: str, error: Exception) -> None:
        if repr(error) != repr(self.last_error):
            logger.warning("%s failed: %s: %s", part, type(error).__name__, error)
        self.last_error = error


def _is_near(fps: float, other_fps: float) -> bool:
    return math.isclose(fps, other_fps, rel_tol=FPS_TOLERANCE)


def _loaded(detector: Detector | str | Sequence[Detector | str | None] | None) -> dict[int, Detector]:
    """Return the detectors by camera. Only a name imports torch."""
    detectors = {}
    for camera, one in enumerate(detector if isinstance(detector, list | tuple) else [detector]):
        if isinstance(one, str):
            from genpd.agents.detectors import load_detector

            one = load_detector(one)
        if one in detectors.values():
            raise InputError("A detector follows one camera. Load one for each.")
        if one is not None:
            detectors[checked_camera(camera)] = one
    return detectors


def _dial(address: tuple[str, int] | str, key: str | Path | None, trigger: TriggerSettings, codec: Codec) -> Transport:
    from genpd.teleop.quic import dial

    room_bytes = MAX_DATAGRAM_BYTES - messages.ANNOUNCEMENT.size
    require_between("On a socket, the trigger's message_bytes", trigger.message_bytes, 0, room_bytes)
    return dial(address, checked_for_socket(key, codec))
