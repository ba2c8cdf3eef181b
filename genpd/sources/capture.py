"""Cameras and network streams, through PyAV: no buffering, and reconnection."""

import logging
import math
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources.address import Address
from genpd.sources.capture_clock import CaptureClock
from genpd.sources.drive import fit, usual_step
from genpd.sources.feed import Feed, FeedFrame
from genpd.sources.video import is_raw_stream, to_rgb

logger = logging.getLogger(__name__)

OPEN_TIMEOUT_S, READ_TIMEOUT_S, RETRY_S = 5.0, 5.0, 0.25
# Further behind than this, frames that come within so much of an interval are only decoded, to catch up.
MAX_BACKLOG_S, CATCHING_UP = 2.0, 0.5
# The rate that a stream declares is often a guess, so it is measured on the first frames.
RATE_FRAMES, RATE_S = 5, 0.2
MIN_FPS, MAX_FPS = 1.0, 240.0
NO_BUFFERING = {"analyzeduration": "1", "probesize": "500000", "fpsprobesize": "0"}
# Asking again would not help, and a camera may lock its account after a few wrong passwords.
REFUSALS = (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError, av.error.ProtocolNotFoundError)


class CaptureFeed(Feed):
    """A camera or a stream. A stream that is not there yet is waited for. `latency_s` is `CaptureClock`'s."""

    def __init__(self, address: Address, size: Size | None = None, latency_s: float | None = None) -> None:
        super().__init__(address.name, size)
        self.address = address
        self._clock = CaptureClock(latency_s)
        self.trouble = f"Waiting for a keyframe from {self.name}."

    def frames(self, stop: threading.Event) -> Iterator[FeedFrame]:
        has_worked = False
        while not stop.is_set():
            try:
                for captured in self._connection(stop):
                    has_worked = True
                    self._report(None)
                    yield captured
                reason = "the stream ended"
            except (OSError, av.FFmpegError) as error:
                reason = self._reason(error, has_worked)
            if not stop.is_set():
                self._report(f"No video from {self.name}: {reason}. Trying again.")
            stop.wait(RETRY_S)

    def _reason(self, error: OSError | av.FFmpegError, has_worked: bool) -> str:
        """Put a failure into words, or raise it if it is final. The error's own text has the address in it."""
        reason = "it does not answer" if isinstance(error, av.error.ExitError) else str(error.strerror or "it failed")
        if isinstance(error, REFUSALS):
            raise InputError(f"Cannot open {self.name}: {reason}. Check the address, user and password.") from None
        if self.address.is_camera and not has_worked:
            advice = "Check that it is plugged in, that no other program uses it, and that you may read it."
            raise InputError(f"Cannot open {self.name}: {reason}. {advice}") from None
        return reason

    def _report(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            logger.warning(trouble or f"{self.name} is sending video.")

    def _connection(self, stop: threading.Event) -> Iterator[FeedFrame]:
        clock, reformatter = self._clock, VideoReformatter()
        first_times_s: list[float] = []
        fps, yielded_s = None, -math.inf
        for frame, stamp_s, arrival_s in self._decoded(stop):
            time_s = clock.capture_time_s(stamp_s, arrival_s)
            self.notes = [f"{doubt} Ages are lower bounds."] if (doubt := clock.doubt) else []
            if fps is None:
                first_times_s.append(arrival_s if stamp_s is None else stamp_s)
                if len(first_times_s) < RATE_FRAMES or np.ptp(first_times_s) < RATE_S:
                    continue
                fps = float(np.clip(1 / usual_step(np.array(first_times_s)), MIN_FPS, MAX_FPS))
            if clock.behind_s > MAX_BACKLOG_S and arrival_s - yielded_s < CATCHING_UP / fps:
                continue
            Size(frame.width, frame.height).checked(self.name)
            pixels = to_rgb(frame, reformatter)
            yield FeedFrame(fit(pixels, self.size) if self.size else pixels, time_s, fps, clock.is_delay_known)
            yielded_s = time.monotonic()

    def _decoded(self, stop: threading.Event) -> Iterator[tuple[av.VideoFrame, float | None, float]]:
        """Connect, and yield each sound frame with the sender's timestamp and its arrival time, in seconds."""
        self._clock.reconnect()
        with av.open(
            self.address.target,
            format=self.address.format,
            container_options=NO_BUFFERING | self.address.options,
            timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S),
        ) as container:
            if not container.streams.video:
                raise OSError(0, "it has no video stream")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "SLICE"  # each frame thread would hold one frame back
            is_stamped, read_s = not is_raw_stream(container), time.monotonic()
            for packet in container.demux(stream):
                if stop.is_set():
                    return
                # A raw stream's frame is known to be whole only when the next begins, or the wait for that ends.
                begun_s, read_s = read_s, time.monotonic()
                self._note_report(packet)
                with suppress(av.error.InvalidDataError):  # after a lost packet, or until the first keyframe
                    for frame in stream.decode(packet):
                        if not frame.is_corrupt:
                            yield (frame, frame.time, read_s) if is_stamped else (frame, None, begun_s)

    def _note_report(self, packet: av.Packet) -> None:
        """Pass on the capture time that FFmpeg works out from RTCP sender reports: Unix microseconds."""
        if packet.pts is not None and packet.time_base and packet.has_sidedata("prft"):
            (unix_us,) = struct.unpack_from("=q", bytes(packet.get_sidedata("prft")))
            self._clock.report(float(packet.pts * packet.time_base), unix_us / 1e6 - time.time() + time.monotonic())
