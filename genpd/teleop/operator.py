"""The operator's end of the link."""

import math
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from genpd.agents.messages import decode_message
from genpd.core.errors import InputError
from genpd.core.signals import SignalLog, Signals
from genpd.display.display import MAX_AGE_MS, PredictiveDisplay
from genpd.display.executors import Executor
from genpd.display.shown import Shown
from genpd.link import messages
from genpd.link.clock import ClockSync
from genpd.link.codecs import H264, Codec
from genpd.link.messages import Announcement, FrameHeader, Heartbeat, MalformedError, Progress, Report
from genpd.link.transport import Connected, Datagram, Disconnected, Event, Refused, StreamData, StreamReset, Transport
from genpd.teleop.ends import (
    Executors,
    Refusals,
    Worker,
    checked_camera,
    checked_for_socket,
    log_connection,
    on_threads,
)
from genpd.teleop.video_decoder import IncomingStream, VideoDecoder

if TYPE_CHECKING:
    from genpd.agents.reconditioner import Reconditioner
    from genpd.predictors import Predictor
    from genpd.predictors.egomotion import Calibration

REPORT_S = 0.02  # inside a frame, progress is reported no more often
RATE_WINDOW_S, RATE_BUCKET_S = 1.0, 0.05
TRUSTED_ERROR_S, TRUSTED_EXCHANGES = 0.05, 5  # a first exchange that was held up would make frames seem fresher
CLOCK_STEP_S = 0.01  # a frame that arrives this long before it can have been sent shows that a clock has stepped
MAX_AHEAD_S = 2.0  # past the clocks' error, nothing honest is dated further ahead


@dataclass(frozen=True)
class OperatorStats:
    """How the link looks from the operator's end. Counts are since it started.

    Attributes:
        peer: The vehicle's address; None while there is no connection.
        rate_bps: What arrived in the last second, without the transport's headers.
        silent_s: How long ago anything last arrived.
        clock_error_s: The most by which an age can be wrong; infinite until the clocks' offset is known.
        received_s: For each camera that has sent a frame, the capture time of its newest, decoded or not.
        frames: Frames received.
        strangers: Connections refused.
        malformed: Messages and streams refused.
        last_refusal: The latest of either, in words.
    """

    peer: str | None
    rate_bps: float
    silent_s: float
    clock_error_s: float
    received_s: dict[int, float]
    frames: int
    strangers: int
    malformed: int
    last_refusal: str | None


@dataclass
class _Camera:
    decoder: VideoDecoder
    predicting: Executor
    fps: float = 0.0
    received_s: float = -math.inf


class Operator:
    """Receives a `Vehicle`'s cameras and shows each one's present. Its times are on `time.monotonic`.

    Args:
        predictor: From `load_predictor`; None holds the last frame.
        key: The operator's file from `genpd pair`.
        listen: `(host, port)`, where port 0 takes a free one; or one side of a modelled network.
        max_age_ms: Past this age of its evidence, a prediction stops advancing and is stale.
        reconditioner: Puts announced objects into a predictor's context; by default they are drawn as layers.
        calibrations: What to start each camera's display from, as an earlier one's `calibration`.
        seed: Decides a generative predictor's sampling.
        codec: By default H.264, which is all that a socket carries.
        executors: Where decoders and predictors run; by default each on a thread.

    Attributes:
        displays: The display of each camera that has sent a frame.
    """

    def __init__(
        self,
        predictor: "Predictor | None",
        key: str | Path | None = None,
        listen: tuple[str, int] | Transport | None = None,
        *,
        max_age_ms: float = MAX_AGE_MS,
        reconditioner: "Reconditioner | None" = None,
        calibrations: "Mapping[int, Calibration] | None" = None,
        seed: int = 0,
        codec: Codec | None = None,
        executors: Executors = on_threads,
    ) -> None:
        self._open_display = partial(
            PredictiveDisplay, predictor, max_age_ms=max_age_ms, reconditioner=reconditioner, seed=seed
        )
        self._open_display(messages.MIN_FPS).close()  # refuses bad settings, and loads the weights before any frame
        self.displays: dict[int, PredictiveDisplay] = {}
        self._codec, self._executors = codec or H264(), executors
        self._calibrations = dict(calibrations or {})
        self._lock = threading.RLock()
        self._cameras: dict[int, _Camera] = {}
        self._signals, self._refusals = SignalLog(), Refusals()
        self._arrivals = deque[tuple[float, int]](maxlen=round(2 * RATE_WINDOW_S / RATE_BUCKET_S))
        self._frames = 0
        self._heard_s = self._reported_s = -math.inf
        self._report_due_s = math.inf
        self._is_closed = False
        self._reconnect(None)
        self._transport = listen if isinstance(listen, Transport) else _listen(listen, key, self._codec)
        self._transport.start(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def address(self) -> tuple[str, int]:
        """The host and port that it listens on."""
        return self._transport.address  # type: ignore[attr-defined]

    def close(self) -> None:
        """Hang up, and stop all threads."""
        with self._lock:
            self._is_closed = True
        self._transport.close()
        for camera in self._cameras.values():
            camera.decoder.worker.close()
        for display in self.displays.values():
            display.close()
        for camera in self._cameras.values():
            camera.predicting.close()

    def render(self, now: float, camera: int = 0) -> Shown:
        """Return a camera's picture for time `now`. It waits for nothing."""
        display = self.displays.get(checked_camera(camera))
        return display.render(now) if display else Shown(None, math.inf, "stale")

    def push_signals(self, t_s: float, **values: float | None) -> None:
        """Hand over what the operator did at `t_s`, such as `steering`. It informs the picture, and is never sent."""
        with self._lock:
            self._signals.push(t_s, values)
            for display in self.displays.values():
                display.push_signals(t_s, **values)

    def stats(self) -> OperatorStats:
        with self._lock:
            now_s, refusals = self._transport.now_s(), self._refusals
            rate_bps = 8 * sum(count for t_s, count in self._arrivals if now_s - t_s < RATE_WINDOW_S) / RATE_WINDOW_S
            link = self._peer, rate_bps, now_s - self._heard_s, self._clock_error_s(now_s)
            received_s = {number: camera.received_s for number, camera in sorted(self._cameras.items())}
            return OperatorStats(*link, received_s, self._frames, refusals.strangers, refusals.malformed, refusals.last)

    def handle(self, event: Event, now_s: float) -> None:
        """For the transport: take in an event."""
        with self._lock:
            if self._is_closed:
                return
            if isinstance(event, Connected | Disconnected):
                log_connection(event)
                self._reconnect(event if isinstance(event, Connected) else None)
            elif isinstance(event, Refused):
                self._refusals.stranger(event.peer, event.reason)
            elif isinstance(event, StreamReset):
                self._streams.pop(event.stream, None)
            else:
                self._count(len(event.data), now_s)
                try:
                    if isinstance(event, Datagram):
                        self._take_datagram(event.data, now_s)
                    else:
                        self._take_video(event, now_s)
                except (MalformedError, InputError) as error:
                    self._refusals.bad_input(error)

    def step(self, now_s: float) -> float:
        """For the transport: send a report if one is due, and return when to be called again."""
        with self._lock:
            if self._peer is not None and now_s >= self._report_due_s:
                streams = [
                    Progress(number, one.offset, one.arrived_s, one.reader is None)
                    for number, one in self._streams.items()
                ]
                self._transport.send_datagram(messages.pack_report(Report(now_s, *self._heartbeat, streams)))
                self._reported_s, self._report_due_s = now_s, math.inf
            return self._report_due_s if self._peer is not None else math.inf

    def _reconnect(self, connected: Connected | None) -> None:
        """Forget all but the pictures, which go on ageing."""
        self._peer = connected.peer if connected else None
        self._clock = None if connected and connected.has_same_clock else ClockSync()
        self._streams: dict[int, IncomingStream] = {}
        self._heartbeat = math.nan, 0.0
        self._echo_s, self._exchanges = -math.inf, 0
        self._reported_s, self._report_due_s = -math.inf, math.inf

    def _count(self, size_bytes: int, now_s: float) -> None:
        is_same_bucket = self._arrivals and now_s - self._arrivals[-1][0] < RATE_BUCKET_S
        start_s, earlier_bytes = self._arrivals.pop() if is_same_bucket else (now_s, 0)
        self._arrivals.append((start_s, earlier_bytes + size_bytes))
        self._heard_s = now_s

    def _clock_error_s(self, now_s: float) -> float:
        error_s = self._clock.error_s(now_s) if self._clock else 0.0
        return error_s if error_s <= TRUSTED_ERROR_S or self._exchanges >= TRUSTED_EXCHANGES else math.inf

    def _local_s(self, vehicle_s: float, now_s: float) -> float | None:
        """Return one of the vehicle's times on this end's clock; None until the offset is known."""
        if math.isinf(error_s := self._clock_error_s(now_s)):
            return None
        local_s = self._clock.to_local(vehicle_s) if self._clock else vehicle_s
        if local_s > now_s + error_s + MAX_AHEAD_S:
            raise MalformedError(f"something dated {local_s - now_s:.1f} s ahead")
        return local_s

    def _take_datagram(self, data: bytes, now_s: float) -> None:
        message = messages.parse_uplink(data)
        if isinstance(message, Heartbeat):
            self._heartbeat, self._report_due_s = (message.sent_s, now_s), now_s
            if self._clock and not math.isnan(message.echo_s):
                self._exchange(self._clock, message, now_s)
        elif isinstance(message, Announcement):
            announced = decode_message(message.message)
            time_s, display = self._local_s(announced.time_s, now_s), self.displays.get(message.camera)
            if display and time_s is not None:
                display.add_objects([replace(announced, time_s=min(time_s, now_s))])
        else:
            self._take_signals(message, now_s)

    def _exchange(self, clock: ClockSync, heartbeat: Heartbeat, now_s: float) -> None:
        """Count the exchanges behind the offset. After either clock has stepped, the earlier ones are void."""
        steps = clock.steps
        is_used = clock.add(heartbeat.echo_s, heartbeat.sent_s - heartbeat.held_s, heartbeat.sent_s, now_s)
        is_new = is_used and heartbeat.echo_s > self._echo_s
        self._exchanges = (self._exchanges if clock.steps == steps else 0) + is_new
        self._echo_s = max(self._echo_s, heartbeat.echo_s)

    def _take_signals(self, signals: Signals, now_s: float) -> None:
        latest_s = max(series.times_s[-1] for series in signals.values())
        if (local_s := self._local_s(latest_s, now_s)) is not None:
            for t_s, values in signals.shifted(local_s - latest_s).samples():
                self.push_signals(t_s, **values)

    def _take_video(self, event: StreamData, now_s: float) -> None:
        if event.stream not in self._streams and len(self._streams) == messages.MAX_STREAMS:
            del self._streams[min(self._streams)]
        stream = self._streams.setdefault(event.stream, IncomingStream())
        stream.offset, stream.arrived_s = stream.offset + len(event.data), now_s
        self._report_due_s = min(self._report_due_s, self._reported_s + REPORT_S)
        try:
            for header, payload in stream.reader.feed(event.data) if stream.reader else ():
                self._report_due_s = now_s
                self._take_frame(stream, self._dated(header, now_s), payload)
        except MalformedError:
            stream.reader, self._report_due_s = None, now_s
            raise

    def _dated(self, header: FrameHeader, now_s: float) -> FrameHeader:
        """Put a capture time on this end's clock. With no offset, or one that cannot be right, give the latest."""
        captured_s, latest_s = self._local_s(header.captured_s, now_s), now_s - header.waited_s
        if captured_s is None or captured_s > latest_s + self._clock_error_s(now_s) + CLOCK_STEP_S:
            return header._replace(captured_s=latest_s, is_delay_known=False)
        return header._replace(captured_s=min(captured_s, latest_s) if self._clock else captured_s)

    def _take_frame(self, stream: IncomingStream, header: FrameHeader, payload: bytes) -> None:
        if header.camera not in self._cameras:
            worker = Worker(self._executors("decode"), self._lock)
            decoder = VideoDecoder(self._codec, worker, self._show, self._ask_for_keyframe)
            self._cameras[header.camera] = _Camera(decoder, self._executors("predict"))
        camera = self._cameras[header.camera]
        if camera.decoder.push(stream, header, payload):
            self._frames, camera.received_s = self._frames + 1, header.captured_s

    def _ask_for_keyframe(self, error: Exception) -> None:
        self._refusals.bad_input(error)
        self._report_due_s = -math.inf
        self._transport.wake()

    def _show(self, header: FrameHeader, picture: np.ndarray) -> None:
        """Push a picture to its camera's display, which is made anew if the camera's rate has changed."""
        camera, old = self._cameras[header.camera], self.displays.get(header.camera)
        if old and camera.fps == header.fps:
            old.push(picture, header.captured_s, header.is_delay_known)
            return
        calibration = (old.calibration if old else None) or self._calibrations.get(header.camera)
        display = self._open_display(header.fps, executor=camera.predicting, calibration=calibration)
        for t_s, values in self._signals.until(math.inf).samples():
            display.push_signals(t_s, **values)
        display.push(picture, header.captured_s, header.is_delay_known)
        self.displays, camera.fps = self.displays | {header.camera: display}, header.fps
        if old:
            old.close()


def _listen(address: tuple[str, int] | None, key: str | Path | None, codec: Codec) -> Transport:
    from genpd.teleop.quic import DEFAULT_LISTEN, listen

    return listen(address or DEFAULT_LISTEN, checked_for_socket(key, codec))
