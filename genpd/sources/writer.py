"""Writing H.264 files that browsers play, and reading a short one back."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from genpd.core.files import replacing
from genpd.core.frame import to_i420

BT601 = 6  # FFmpeg's code for the matrix; players guess an untagged one from the frame size
#: Large frames are coded in real time. A fixed quantiser spares x264 its look-ahead, which is half of its work.
QUICK_FROM_PIXELS, QUICK_OPTIONS = 1920 * 1080, {"qp": "26", "preset": "ultrafast"}


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float, crf: int = 20) -> None:
    """Encode uint8 RGB frames of one size as they come. The file appears only when it is complete."""
    with video_writer(path, fps, crf) as append:
        for image in frames:
            append(image)


@contextmanager
def video_writer(path: Path, fps: float, crf: int = 20) -> Iterator[Callable[[np.ndarray], None]]:
    """Like `write_video`, for a caller that is handed its frames. Yields the function that takes each one."""
    with replacing(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001))
        codec = stream.codec_context

        def append(image: np.ndarray) -> None:
            height, width = image.shape[:2]
            frame = to_yuv(image)
            if not codec.is_open:
                codec.height, codec.width, codec.pix_fmt = height, width, frame.format.name
                codec.colorspace = BT601
                codec.thread_count = max(1, cv2.getNumberOfCPUs() // 2)  # the rest make the frames
                careful = {"crf": str(crf), "preset": "veryfast"}
                codec.options = dict(careful if height * width < QUICK_FROM_PIXELS else QUICK_OPTIONS)
            container.mux(stream.encode(frame))

        yield append
        container.mux(stream.encode())


def read_video(path: Path) -> list[np.ndarray]:
    """Return all that `write_video` wrote. The path is made absolute, or FFmpeg would take `name:` for a protocol."""
    with av.open(str(path.absolute())) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def to_yuv(image: np.ndarray) -> av.VideoFrame:
    """Return uint8 RGB as a BT.601 frame that x264 takes."""
    if any(side % 2 for side in image.shape[:2]):
        return av.VideoFrame.from_ndarray(image, format="rgb24").reformat(
            format="yuv444p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
        )
    return av.VideoFrame.from_numpy_buffer(to_i420(image), format="yuv420p")
