"""Recognising cameras and stream URLs, and naming them without their passwords."""

import re
import sys
from dataclasses import dataclass, field

from genpd.core.errors import InputError

CAMERA = re.compile(r"camera:(.+)|([0-9]{1,3}|/dev/(?!shm/).+)")  # /dev/shm is a folder in memory
URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)
RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
# The system's usual receive buffer is smaller than one keyframe.
UDP_OPTIONS = {"buffer_size": str(4 << 20), "overrun_nonfatal": "1"}
SCHEMES = {"rtsp": RTSP_OPTIONS, "rtsps": RTSP_OPTIONS, "udp": UDP_OPTIONS, "rtp": UDP_OPTIONS, "tcp": {}}


@dataclass(frozen=True)
class Address:
    """What FFmpeg needs to open a camera or a stream.

    Attributes:
        name: What to call it in messages and on the page.
        target: The device or the whole URL, which may hold a password.
        options: For FFmpeg's demuxer and protocol.
        format: The system's camera interface; None for a stream.
    """

    name: str
    target: str = field(repr=False)
    options: dict[str, str]
    format: str | None = None

    @property
    def is_camera(self) -> bool:
        return self.format is not None


def find_address(source: str) -> Address | None:
    """Return the camera or stream that `source` names, or None if it is neither."""
    if camera := CAMERA.fullmatch(source):
        return _camera(camera[1] or camera[2])
    if not (url := URL.fullmatch(source)):
        return None
    scheme, rest = url[1].lower(), url[2]
    name = f"{scheme}://{_host(rest)}"
    if scheme not in SCHEMES:
        raise InputError(f"{name} is not a stream that genpd reads. Use {', '.join(f'{one}://' for one in SCHEMES)}.")
    return Address(name, f"{scheme}://{rest}", SCHEMES[scheme])


def _host(rest: str) -> str:
    """Return only the host and port: cameras take passwords before the host, in the path and in the query."""
    login, _, place = rest.rpartition("@")
    if re.search(r"[/?#]", login):
        return "..."  # the @ may as well be part of a password in the path
    return re.split(r"[/?#]", place)[0]


def _camera(device: str) -> Address:
    if sys.platform == "darwin":
        return Address(f"camera {device}", device, {"framerate": "30"}, "avfoundation")
    if sys.platform == "win32":
        return Address(f"camera {device}", f"video={device}", {}, "dshow")
    path = f"/dev/video{device}" if device.isdecimal() else device
    return Address(f"camera {path}", path, {}, "v4l2")
