"""The vehicle's end of the link."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from genpd.agents.detection import Detection, Detector
from genpd.agents.settings import DEFAULT_TRIGGER, TriggerSettings
from genpd.agents.trigger import Trigger
from genpd.core.errors import InputError, require_between
from genpd.core.frame import checked_image, checked_time
from genpd.link import messages
from genpd.link.codecs import H264, Codec
from genpd.link.messages import Announcement, Heartbeat, MalformedError, Report
from genpd.link.outbox import PATIENCE_S, Outbox
from genpd.link.rate import RateControl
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
from genpd.teleop.trigger_runner import TriggerRunner
from genpd.teleop.video_sender import PushedFrame, VideoSender

logger = logging.getLogger(__name__)

HEARTBEAT_S = 0.187  # no multiple of a usual frame interval, so that some find the queue empty
CLOCK_TOLERANCE_S = 0.002
CLOCK_READS = 4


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
        self._control, self._executors, codec = control or RateControl(), executors, codec or H264()
        self._lock = threading.RLock()
        self._triggers: dict[int, TriggerRunner] = {}
        self._outbox, self._refusals = Outbox(), Refusals()
        self._peer: str | None = None
        self._is_closed = False
        self._misdated: set[str] = set()
        self._heartbeat_s = self._answered_s = self._heard_s = -math.inf
        self._echo_s = math.nan
        self._transport = address if isinstance(address, Transport) else _dial(address, key, trigger, codec)
        on_error = partial(self._fail, "An encoder")
        self._video = VideoSender(self._transport, codec, self._control, executors, self._lock, on_error)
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
        for worker in (*self._video.workers, *(runner.worker for runner in self._triggers.values())):
            worker.close()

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
            self._video.push(self._checked(camera), capture)
            if camera in self._detectors:
                self._trigger(camera).push(capture)
        self._transport.wake()

    def push_detections(
        self, frame: np.ndarray, captured_at: float, detections: Sequence[Detection], camera: int = 0
    ) -> None:
        """Announce the new ones among objects that a tracker of your own found in a frame, at any resolution."""
        capture = self._capture(frame, captured_at, True)
        with self._lock:
            self._trigger(self._checked(camera)).push(capture, detections)

    def push_signals(self, t_s: float, **values: float | None) -> None:
        """Hand over what the vehicle measured at `t_s` on `clock`, such as `speed_mps` and `yaw_rate_rps`."""
        t_s = checked_time(t_s) + self._clock_offset_s()
        if abs(ahead_s := t_s - self._transport.now_s()) > PATIENCE_S:
            self._warn_of_date("A signal", ahead_s, "is not sent")
        with self._lock:
            self._outbox.push_signals(t_s, values)
        self._transport.wake()

    def stats(self) -> VehicleStats:
        with self._lock:
            control, refusals = self._control, self._refusals
            link = self._peer, control.rate_bps, control.round_trip_s, self._transport.now_s() - self._heard_s
            sent = (
                self._video.frames,
                self._video.frame_bytes,
                sum(one.message_bytes for one in self._triggers.values()),
            )
            fault = f"{type(self.last_error).__name__}: {self.last_error}" if self.last_error else None
            return VehicleStats(*link, *sent, refusals.strangers, refusals.malformed, refusals.last, fault)

    def handle(self, event: Event, now_s: float) -> None:
        """For the transport: take in an event."""
        with self._lock:
            if isinstance(event, Connected | Disconnected):
                log_connection(event)
                self._peer = event.peer if isinstance(event, Connected) else None
                self._heartbeat_s, self._echo_s = -math.inf, math.nan
                self._control.restart()
                self._video.restart()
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
            return min(self._beat(now_s), self._send_datagrams(now_s), self._video.step(self.fps, now_s))

    def _clock_offset_s(self) -> float:
        """Return the transport's clock less the user's, from readings that no other thread came between."""
        readings = []
        for _ in range(CLOCK_READS):
            before_s, user_s, after_s = self._transport.now_s(), checked_time(self.clock()), self._transport.now_s()
            readings.append((after_s - before_s, before_s - user_s))
            if after_s - before_s < CLOCK_TOLERANCE_S / 20:
                break
        return min(readings)[1]

    def _capture(self, frame: np.ndarray, captured_at: float, is_delay_known: bool) -> PushedFrame:
        time_s, now_s = checked_time(captured_at) + self._clock_offset_s(), self._transport.now_s()
        if not now_s - messages.MAX_TIME_S / 2 < time_s <= now_s + CLOCK_TOLERANCE_S:
            self._warn_of_date("A frame", time_s - now_s, "gets an age that is only a lower bound")
            time_s, is_delay_known = now_s, False
        return PushedFrame(np.array(checked_image(frame), order="C"), time_s, is_delay_known)

    def _warn_of_date(self, what: str, ahead_s: float, consequence: str) -> None:
        if what not in self._misdated:
            self._misdated.add(what)
            logger.warning("%s is dated %+.3f s from now on the Vehicle's clock, so it %s.", what, ahead_s, consequence)

    def _checked(self, camera: int) -> int:
        if self._is_closed:
            raise InputError("This Vehicle is closed.")
        return checked_camera(camera)

    def _trigger(self, camera: int) -> TriggerRunner:
        if camera not in self._triggers:
            self._triggers[camera] = TriggerRunner(
                Trigger(self._detectors.get(camera), self._settings),
                Worker(self._executors("detect"), self._lock),
                lambda: self._video.delivered_s.get(camera, -math.inf),
                partial(self._announce, camera),
                partial(self._fail, "A detector"),
            )
        return self._triggers[camera]

    def _announce(self, camera: int, said: Sequence[bytes]) -> None:
        for message in said:
            self._outbox.announce(Announcement(camera, message))
        self._transport.wake()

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
        self._video.take_progress(report.streams)

    def _beat(self, now_s: float) -> float:
        if now_s >= self._heartbeat_s + HEARTBEAT_S:
            held_s = 0.0 if math.isnan(self._echo_s) else now_s - self._heard_s
            self._transport.send_datagram(messages.pack_heartbeat(Heartbeat(now_s, self._echo_s, held_s)))
            self._control.sent_heartbeat(now_s)
            self._heartbeat_s = now_s
        return self._heartbeat_s + HEARTBEAT_S

    def _send_datagrams(self, now_s: float) -> float:
        control, outbox = self._control, self._outbox
        for camera, captured_s in self._video.written_s.items() if control.is_first_in_first_out else ():
            outbox.supersede(camera, captured_s)
        while (due_s := max(outbox.due_s(now_s, control.rate_bps), control.datagram_ready_s(now_s))) <= now_s:
            if data := outbox.pop(now_s, control.rate_bps):
                self._transport.send_datagram(data)
                control.sent_datagram(len(data), now_s)
        return due_s

    def _fail(self, part: str, error: Exception) -> None:
        if repr(error) != repr(self.last_error):
            logger.warning("%s failed: %s: %s", part, type(error).__name__, error)
        self.last_error = error


def _loaded(detector: Detector | str | Sequence[Detector | str | None] | None) -> dict[int, Detector]:
    """Return the detectors by camera. Only a name imports torch."""
    detectors: dict[int, Detector] = {}
    for camera, one in enumerate(
        detector if isinstance(detector, Sequence) and not isinstance(detector, str) else [detector]
    ):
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
