"""Writing H.264 files that browsers play."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from genpd.core.files import replacing

BT709 = 1  # FFmpeg's code for the matrix; players guess an untagged one from the frame size


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float, crf: int = 20) -> None:
    """Encode uint8 RGB frames of one size as they come. The file appears only when it is complete."""
    with video_writer(path, fps, crf) as append:
        for image in frames:
            append(image)


@contextmanager
def video_writer(path: Path, fps: float, crf: int = 20) -> Iterator[Callable[[np.ndarray], None]]:
    """Like `write_video`, for a caller that is handed its frames. Yields the function that takes each one."""
    with replacing(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        options = {"crf": str(crf), "preset": "veryfast"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options=options)

        def append(image: np.ndarray) -> None:
            if not stream.codec_context.is_open:
                stream.height, stream.width = image.shape[:2]
                stream.pix_fmt = "yuv444p" if stream.width % 2 or stream.height % 2 else "yuv420p"
                stream.codec_context.colorspace = BT709
            frame = av.VideoFrame.from_ndarray(image, format="rgb24").reformat(
                format=stream.pix_fmt, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
            container.mux(stream.encode(frame))

        yield append
        container.mux(stream.encode())
