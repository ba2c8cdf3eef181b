"""The pictures in ROS's image messages."""

import re
from typing import Any

import cv2
import numpy as np

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources.frames import decode_image

RAW = "sensor_msgs/msg/Image"
TYPES = (
    RAW,
    "sensor_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/CompressedVideo",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
)
#: Channels, and the conversion to RGB, for an encoding without its bit depth.
PACKED: dict[str, tuple[int, Any]] = {
    "rgb": (3, None),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv", "yuy2"), (2, cv2.COLOR_YUV2RGB_YUY2)),
}
#: A plane of luma, then half as many rows of chroma.
PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21, "i420": cv2.COLOR_YUV2RGB_I420}
#: OpenCV's names, which cv_bridge writes when it is told no encoding.
ALIASES = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc3": "bgr16", "16uc4": "bgra16", "yuv420": "i420"}
DEPTH = re.compile(r"(?:16[us]|32[sf]|64f)c1|.*compresseddepth")
VIDEO_CODECS = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc"}
OTHER_VIDEO = re.compile(r"vp[89]|av1|theora")


def format_of(message: Any) -> str:
    """Return a message's encoding or format, in lower case."""
    return str(message.format if hasattr(message, "format") else message.encoding).lower().strip()


def video_codec(message: Any) -> str | None:
    """Return FFmpeg's name of the codec, if a message is a packet of H.264 or H.265."""
    return next((codec for codec, names in VIDEO_CODECS.items() if re.search(names, format_of(message))), None)


def why_unreadable(kind: str, message: Any) -> str | None:
    """Say why a topic with such a message gives no pictures, if it does not."""
    form = format_of(message)
    if DEPTH.match(form):
        return f"holds depth ({form}), not a camera's pictures."
    if video_codec(message) or _is_picture_file(form):
        return None
    if OTHER_VIDEO.search(form) or (kind == RAW and _layout(form)[0] not in PACKED | PLANAR):
        return f"has the encoding {form!r}. Record RGB, BGR, mono, YUV, Bayer, JPEG, PNG, H.264 or H.265."
    return None


def picture_of(kind: str, message: Any, source: str) -> np.ndarray:
    """Return a message's picture as RGB of 8 or 16 bits."""
    if problem := why_unreadable(kind, message):
        raise InputError(f"{source} {problem}")
    form = format_of(message)
    layout, is_wide = _layout(form.partition(";")[0])
    if kind != RAW or _is_picture_file(form):
        image = decode_image(message.data, source)
        return cv2.cvtColor(image[..., 0], PACKED[layout][1]) if layout in PACKED and "bayer" in layout else image
    width, height = Size(message.width, message.height).checked(source)
    channels, conversion = PACKED.get(layout) or (1, PLANAR[layout])
    sample = np.dtype((">u2" if message.is_bigendian else "<u2") if is_wide else "u1")
    rows, row_bytes = (height * 3 // 2 if layout in PLANAR else height), width * channels * sample.itemsize
    step = len(message.data) // rows if layout in PLANAR else message.step  # drivers disagree on a planar step
    is_odd = (channels == 2 and width % 2) or (layout in PLANAR and (width % 2 or height % 2))
    if step < row_bytes or len(message.data) != rows * step or is_odd:
        raise InputError(f"{source} has {len(message.data)} bytes, which is not {width}x{height}. Record it again.")
    samples = np.ascontiguousarray(message.data.reshape(rows, step)[:, :row_bytes]).view(sample)
    image = samples.astype(sample.newbyteorder("=")).reshape(rows, width, channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def _is_picture_file(form: str) -> bool:
    return form in ("jpeg", "jpg", "mjpeg", "png")


def _layout(encoding: str) -> tuple[str, bool]:
    """Return an encoding without its depth, and whether that is 16 bits."""
    encoding = ALIASES.get(encoding, encoding)
    layout = encoding.removesuffix("16").removesuffix("8")
    return (
        (encoding, False) if layout in PLANAR or "yu" in layout or "yv" in layout else (layout, encoding.endswith("16"))
    )
