"""What the vehicle sends of its camera's frames."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, Protocol

import numpy as np

from genpd.core.errors import require_between
from genpd.core.size import Size
from genpd.link.codecs import decode_jpeg, encode_jpeg
from genpd.simulation.network import BASE_DELAY_MS, Link
from genpd.simulation.old_codecs import H264, CodedFrame, round_trip
from genpd.simulation.traces.trace import BIN_S, OUTAGE_MBPS, Trace
from genpd.simulation.traces.trace_sources import is_paper_gap

PAPER_FPS = 20.0
PAPER_FRAME_BYTES = 100 * 1024
SEGMENT_FRAMES = 20
CONDITIONING_FRAMES = 2

MIN_VIDEO_BPS = 50_000  # below this, entering objects are lost in the blur
MAX_BITS_PER_PIXEL = 0.8  # 2 Mbps at 512x320 and 15 FPS, past which H.264 gains little
LINK_SHARE = 0.5  # a frame leaves in half an interval, so that it arrives in time for the next picture


@dataclass(frozen=True)
class LinkSettings:
    """The `--link.*` options.

    Attributes:
        delay_ms: Added to every transmission.
        codec: For strategies that code each frame alone. `fixed` passes the pixels unchanged and charges
            `frame_bytes`. By default it is `fixed` on `paper_gap`, and otherwise `jpeg`.
        quality: Of JPEG.
        frame_bytes: The size of a `fixed` frame.
    """

    delay_ms: float = BASE_DELAY_MS
    codec: Literal["jpeg", "fixed"] | None = None
    quality: int = 85
    frame_bytes: int = PAPER_FRAME_BYTES

    def __post_init__(self) -> None:
        for name, low, high in (("delay_ms", 0, 60_000), ("quality", 1, 100), ("frame_bytes", 1, 10**9)):
            require_between(f"--link.{name}", getattr(self, name), low, high)

    def codec_on(self, trace: Trace) -> Literal["jpeg", "fixed"]:
        return self.codec or ("fixed" if is_paper_gap(trace) else "jpeg")


@dataclass(frozen=True, eq=False)
class Capture:
    """A camera frame, which every sender shares.

    Attributes:
        image: uint8 RGB (H, W, 3).
        index: Its number in the clip.
        time_s: When it was captured.
        settings: How it is coded alone.
    """

    image: np.ndarray
    index: int
    time_s: float
    settings: LinkSettings

    @cached_property
    def intra_coded(self) -> CodedFrame:
        if self.settings.codec == "fixed":
            return CodedFrame(self.image, self.settings.frame_bytes)
        return round_trip(self.image, partial(encode_jpeg, quality=self.settings.quality), decode_jpeg)


class Sender(Protocol):
    """Decides what becomes of each frame. It may look at what its link has done, and never at what it will do."""

    def code(self, capture: Capture, is_encoding: bool) -> CodedFrame | None:
        """Return the frame to send, or None to skip it. `is_encoding` says that the last has not reached the link."""


class IntraSender:
    """Offers every frame, coded alone.

    Args:
        link: Its link.
        follows_paper: At or below 5 Mbps, offer only the two conditioning frames of each 20.
    """

    def __init__(self, link: Link, follows_paper: bool) -> None:
        self.link = link
        self.follows_paper = follows_paper

    def code(self, capture: Capture, is_encoding: bool) -> CodedFrame | None:
        is_rationed = self.follows_paper and capture.index % SEGMENT_FRAMES >= CONDITIONING_FRAMES
        if is_rationed and self.link.mean_mbps(capture.time_s - BIN_S, capture.time_s) <= OUTAGE_MBPS:
            return None
        return capture.intra_coded


class AdaptiveSender:
    """H.264 at a share of the rate at which the link last drained its queue.

    It skips a frame before encoding it, since dropping a coded one would break all that follow.
    """

    def __init__(self, link: Link, size: Size, fps: float) -> None:
        self.link = link
        self.interval_s = 1 / fps
        self.codec = H264(size, fps, max(MIN_VIDEO_BPS, round(MAX_BITS_PER_PIXEL * size.width * size.height * fps)))
        self._seen_bps = 1e6 * link.mean_mbps(-BIN_S, 0)  # the vehicle was already sending before the clip began
        self._carried_bytes = self._busy_s = 0.0

    def code(self, capture: Capture, is_encoding: bool) -> CodedFrame | None:
        link = self.link
        if link.busy_s > self._busy_s:
            self._seen_bps = 8 * (link.carried_bytes - self._carried_bytes) / (link.busy_s - self._busy_s)
        self._carried_bytes, self._busy_s = link.carried_bytes, link.busy_s
        is_behind = 8 * link.backlog_bytes > LINK_SHARE * self.interval_s * self._seen_bps
        if is_encoding or link.has_waiting_frame or is_behind:
            return None
        if capture.index >= CONDITIONING_FRAMES:
            self.codec.set_rate(max(MIN_VIDEO_BPS, LINK_SHARE * self._seen_bps))
        return round_trip(capture.image, self.codec.encode, self.codec.decode)
