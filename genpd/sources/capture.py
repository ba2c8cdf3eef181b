"""Cameras and network streams, through PyAV: no buffering, and reconnection."""

import logging
import math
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
from genpd.sources.drive import fit, usual_step
from genpd.sources.feed import Captured, Feed
from genpd.sources.video import is_raw_stream, to_rgb

logger = logging.getLogger(__name__)

OPEN_TIMEOUT_S, READ_TIMEOUT_S, RETRY_S = 5.0, 2.0, 0.25
MAX_BACKLOG_S = 2.0  # a connection that is further behind is dropped, with all that it has buffered
CLOCK_DRIFT = 1e-3  # how much slower than ours the sender's clock may run
# The rate that a stream declares is often a guess, so it is measured on the first frames.
RATE_FRAMES, RATE_S = 5, 0.2
MIN_FPS, MAX_FPS = 1.0, 240.0
NO_BUFFERING = {"analyzeduration": "1", "probesize": "500000", "fpsprobesize": "0"}
# Asking again would not help, and a camera may lock its account after a few wrong passwords.
REFUSALS = (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError, av.error.ProtocolNotFoundError)


class CaptureClock:
    """Dates a sender's frames on our clock, taking the quickest frame so far to have had no delay.

    Jitter and bursts then leave the spacing of frames alone, and a frame that was held up is known to be old.
    """

    def __init__(self) -> None:
        self._offset_s = math.inf
        self._stamp_s = -math.inf

    def capture_time_s(self, stamp_s: float | None, arrival_s: float) -> float:
        """Return when a frame was captured, from the sender's timestamp if it has one."""
        if stamp_s is None:
            return arrival_s
        step_s, self._stamp_s = stamp_s - self._stamp_s, stamp_s
        drifted_s = self._offset_s + CLOCK_DRIFT * step_s if step_s > 0 else math.inf  # else the sender restarted
        self._offset_s = min(drifted_s, arrival_s - stamp_s)
        return stamp_s + self._offset_s


class CaptureFeed(Feed):
    """A camera or a stream. A stream that is not there yet is waited for."""

    def __init__(self, address: Address, size: Size | None = None) -> None:
        super().__init__(address.name, size)
        self.address = address
        self.trouble = f"Waiting for a keyframe from {self.name}."

    def frames(self, stop: threading.Event) -> Iterator[Captured]:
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

    def _connection(self, stop: threading.Event) -> Iterator[Captured]:
        clock, reformatter = CaptureClock(), VideoReformatter()
        first_times_s: list[float] = []
        fps = None
        for frame, stamp_s in self._decoded(stop):
            arrival_s = time.monotonic()
            time_s = clock.capture_time_s(stamp_s, arrival_s)
            if arrival_s - time_s > MAX_BACKLOG_S:
                raise OSError(0, f"it is more than {MAX_BACKLOG_S:g} s behind")
            if fps is None:
                first_times_s.append(arrival_s if stamp_s is None else stamp_s)
                if len(first_times_s) < RATE_FRAMES or np.ptp(first_times_s) < RATE_S:
                    continue
                fps = float(np.clip(1 / usual_step(np.array(first_times_s)), MIN_FPS, MAX_FPS))
            Size(frame.width, frame.height).checked(self.name)
            pixels = to_rgb(frame, reformatter)
            yield Captured(fit(pixels, self.size) if self.size else pixels, time_s, fps)

    def _decoded(self, stop: threading.Event) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Connect, and yield each sound frame with the sender's timestamp in seconds."""
        with av.open(
            self.address.target,
            format=self.address.format,
            container_options=NO_BUFFERING | self.address.options,
            timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S),
            metadata_errors="ignore",
        ) as container:
            if not container.streams.video:
                raise OSError(0, "it has no video stream")
            stream = container.streams.video[0]
            stream.thread_type = "SLICE"  # each frame thread would hold one frame back
            is_stamped = not is_raw_stream(container)
            for packet in container.demux(stream):
                if stop.is_set():
                    return
                with suppress(av.error.InvalidDataError):  # after a lost packet, or until the first keyframe
                    for frame in stream.decode(packet):
                        if not frame.is_corrupt:
                            yield frame, frame.time if is_stamped else None
