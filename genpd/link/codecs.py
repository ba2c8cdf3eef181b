"""How frames are coded for the link. A real link carries H.264; the others are for comparison on a modelled one."""

import itertools
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Protocol
from weakref import WeakValueDictionary

import av
import cv2
import numpy as np

from genpd.core.frame import to_i420
from genpd.core.size import Size
from genpd.link.messages import MalformedError

#: x264 raises this to one frame's worth. With a larger buffer, a new rate takes several frames to act.
VBV_BUFFER_BITS = 4000
#: Left to meet any size, x264 would send a grey or a frozen picture. With its quantiser capped it overshoots instead,
#: and frames are skipped. Below the other bound, bytes buy nothing that can be seen.
X264_PARAMS = "keyint=infinite:scenecut=0:threads=1:qpmin=18:qpmax=45"
X264_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "x264-params": X264_PARAMS}
PADDING_PX = 128  # a decoder rounds a picture's sides up by less than this
MAX_BPS_PER_PIXEL = 12  # past this H.264 gains little, and a sudden fade finds more in the modem's queue
MIN_BYTES_PER_PIXEL = 1 / 500  # of a frame; below this, most of what is sent is headers
MIN_FRAME_BYTES = 200
TOKEN_BYTES = 8

#: Codes uint8 RGB (H, W, 3), in about so many bytes if it can choose.
Encode = Callable[[np.ndarray, float], bytes]
#: Takes each coded frame of a stream in turn. What it returns makes the picture, which a late frame may never need.
Decode = Callable[[bytes], Callable[[], np.ndarray]]


class Codec(Protocol):
    """Opens the two sides of a stream. Both ends of a link must have the same one."""

    def encoder(self, size: Size, fps: float) -> Encode: ...

    def decoder(self, size: Size) -> Decode: ...


class H264:
    """Low-latency H.264. Only a stream's first frame is a keyframe, so every coded frame must be decoded."""

    def encoder(self, size: Size, fps: float) -> Encode:
        return _H264Encoder(size, fps)

    def decoder(self, size: Size) -> Decode:
        return _H264Decoder(size)


class Jpeg:
    """Each frame alone, at a quality from 1 to 100."""

    def __init__(self, quality: int = 85) -> None:
        self.quality = quality

    def encoder(self, size: Size, fps: float) -> Encode:
        return lambda image, _: encode_jpeg(image, self.quality)

    def decoder(self, size: Size) -> Decode:
        return lambda data: partial(decode_jpeg, data)


class Unchanged:
    """Hands pixels over inside one process, while a token of `frame_bytes` crosses the link in their place."""

    def __init__(self, frame_bytes: int = TOKEN_BYTES) -> None:
        self.frame_bytes = frame_bytes
        self._tokens = itertools.count()
        self._owners = WeakValueDictionary[int, _Waiting]()  # so that a stream's lost frames go with its encoder

    def encoder(self, size: Size, fps: float) -> Encode:
        waiting = _Waiting()

        def encode(image: np.ndarray, size_bytes: float) -> bytes:
            token = next(self._tokens)
            waiting[token], self._owners[token] = image, waiting
            return token.to_bytes(TOKEN_BYTES).ljust(self.frame_bytes)

        return encode

    def decoder(self, size: Size) -> Decode:
        def decode(data: bytes) -> Callable[[], np.ndarray]:
            token = int.from_bytes(data[:TOKEN_BYTES])
            if (waiting := self._owners.pop(token, None)) is None:
                raise MalformedError("a frame of a stream that was given up")
            return partial(np.asarray, waiting.pop(token))

        return decode


class _Waiting(dict[int, np.ndarray]):
    """Pictures by token. A plain dictionary cannot be referred to weakly."""


def encode_jpeg(image: np.ndarray, quality: int) -> bytes:
    """Code uint8 RGB (H, W, 3) at a quality from 1 to 100."""
    _, data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return data.tobytes()


def decode_jpeg(data: bytes) -> np.ndarray:
    """Return what `encode_jpeg` coded."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB))


class _H264Encoder:
    def __init__(self, size: Size, fps: float) -> None:
        pixels = size.width * size.height
        self._fps = fps
        self._min_bps = 8 * max(MIN_FRAME_BYTES, MIN_BYTES_PER_PIXEL * pixels) * fps
        self._max_bps = round(max(MAX_BPS_PER_PIXEL * pixels, 10 * self._min_bps))
        self._context = context = av.CodecContext.create("libx264", "w")
        context.width, context.height = _even(size)
        context.pix_fmt = "yuv420p"
        context.framerate = Fraction(fps).limit_denominator(1001)
        context.time_base = 1 / context.framerate
        context.bit_rate = self._max_bps  # x264 ignores any rate above the one that it was opened with
        context.options = {**X264_OPTIONS, "maxrate": self._max_bps, "bufsize": VBV_BUFFER_BITS}
        context.open()
        self._numbers = itertools.count()

    def __call__(self, image: np.ndarray, size_bytes: float) -> bytes:
        self._context.bit_rate = round(min(max(8 * size_bytes * self._fps, self._min_bps), self._max_bps))
        frame = av.VideoFrame.from_numpy_buffer(to_i420(_padded(image)), format="yuv420p")
        frame.pts = next(self._numbers)
        return b"".join(bytes(packet) for packet in self._context.encode(frame))


class _H264Decoder:
    """Refuses damage instead of concealing it, and a picture larger than was declared before making room for it."""

    def __init__(self, size: Size) -> None:
        self._size, self._expected = size, (*_even(size), "yuv420p", False)
        self._context = av.CodecContext.create("h264", "r")
        self._context.thread_count = 1
        max_pixels = (size.width + PADDING_PX) * (size.height + PADDING_PX)
        self._context.options = {"err_detect": "explode", "max_pixels": str(max_pixels)}

    def __call__(self, data: bytes) -> Callable[[], np.ndarray]:
        try:
            frames = self._context.decode(av.Packet(data))
        except av.FFmpegError as error:
            raise MalformedError("a frame that is not H.264 of its declared size") from error
        if [(one.width, one.height, one.format.name, one.is_corrupt) for one in frames] != [self._expected]:
            raise MalformedError("a frame that is not one whole picture of its declared size")
        width, height = self._size
        return lambda: cv2.cvtColor(frames[0].to_ndarray(), cv2.COLOR_YUV2RGB_I420)[:height, :width]


def _padded(image: np.ndarray) -> np.ndarray:
    rows, columns = (side % 2 for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else image


def _even(size: Size) -> Size:
    return Size(*(side + side % 2 for side in size))
