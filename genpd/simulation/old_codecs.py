"""How frames are coded for the link: each alone as JPEG, or as H.264 at a rate that can change."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from genpd.core.size import Size

#: x264 raises this to one frame's worth. With a larger buffer, a new rate takes several frames to act.
VBV_BUFFER_BITS = 4000
X264_OPTIONS = {"preset": "veryfast", "tune": "zerolatency", "x264-params": "keyint=infinite:scenecut=0:threads=1"}
#: The default conversion truncates, which alone darkens the picture by a grey level.
EXACT_COLOUR = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class CodedFrame:
    """A frame after a round trip through a codec.

    Attributes:
        image: What the receiver gets: uint8 RGB (H, W, 3).
        size_bytes: What crosses the link.
        encode_s: The time measured for encoding.
        decode_s: And for decoding.
    """

    image: np.ndarray
    size_bytes: int
    encode_s: float = 0.0
    decode_s: float = 0.0


def round_trip(
    image: np.ndarray, encode: Callable[[np.ndarray], bytes], decode: Callable[[bytes], np.ndarray]
) -> CodedFrame:
    """Encode and decode a frame, and time both."""
    started_s = time.perf_counter()
    data = encode(image)
    encoded_s = time.perf_counter()
    return CodedFrame(decode(data), len(data), encoded_s - started_s, time.perf_counter() - encoded_s)


class H264:
    """Both ends of a low-latency stream. Only its first frame is a keyframe, so every coded frame must be decoded.

    Args:
        size: The frames' size.
        fps: The camera's rate, which turns a bit rate into bytes a frame.
        max_bps: The highest rate that will be asked for. x264 ignores any above the one that it was opened with.
    """

    def __init__(self, size: Size, fps: float, max_bps: int) -> None:
        self.max_bps = max_bps
        self._encoder = encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height = size
        encoder.pix_fmt = "yuv444p" if size.width % 2 or size.height % 2 else "yuv420p"
        encoder.framerate = Fraction(fps).limit_denominator(1001)
        encoder.time_base = 1 / encoder.framerate
        encoder.bit_rate = max_bps
        encoder.options = X264_OPTIONS | {"maxrate": str(max_bps), "bufsize": str(VBV_BUFFER_BITS)}
        encoder.open()
        self._decoder = av.CodecContext.create("h264", "r")
        self._decoder.thread_count = 1
        self._to_yuv, self._to_rgb = VideoReformatter(), VideoReformatter()
        self._count = 0

    def set_rate(self, rate_bps: float) -> None:
        self._encoder.bit_rate = round(min(rate_bps, self.max_bps))

    def encode(self, image: np.ndarray) -> bytes:
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame = self._to_yuv.reformat(frame, format=self._encoder.pix_fmt, interpolation=EXACT_COLOUR)
        frame.pts, self._count = self._count, self._count + 1
        return b"".join(bytes(packet) for packet in self._encoder.encode(frame))

    def decode(self, data: bytes) -> np.ndarray:
        (frame,) = self._decoder.decode(av.Packet(data))
        return self._to_rgb.reformat(frame, format="rgb24", interpolation=EXACT_COLOUR).to_ndarray()
