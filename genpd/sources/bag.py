"""ROS 1 bags, ROS 2 databases and MCAP files, with no ROS installed."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from genpd.core.errors import InputError
from genpd.core.files import fingerprint
from genpd.core.size import Size
from genpd.sources.drive import Drive, to_8_bits, usual_fps
from genpd.sources.frames import decode_image

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
#: Channels, and the conversion to RGB, for an encoding without its bit depth.
LAYOUTS: dict[str, tuple[int, Any]] = {
    "rgb": (3, None),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
READ_ERRORS = (AnyReaderError, rosbag1.ReaderError, rosbag2.ReaderError, SerdeError, apsw.Error, struct.error, OSError)
MAX_READ_AHEAD = 32  # messages; past this, seeking is cheaper


class BagDrive(Drive):
    """One image topic of a bag, timed by its header stamps.

    Args:
        path: A `.bag`, `.db3` or `.mcap` file, or a ROS 2 bag's folder.
        name: What results call it.
        topic: The topic; needed only if the bag has several with images.
    """

    kind = "bag"

    def __init__(self, path: Path, name: str, topic: str | None = None) -> None:
        self.path = path
        self._reader: AnyReader | None = None
        self._position = 0
        with self._reading() as reader:
            self.topic = _choose_topic(path, reader, topic)
            stamps = [(logged, _stamp_ns(message)) for logged, message in self._messages(reader)]
        self.close()
        self._logged_ns, captured_ns = np.array(stamps, np.int64).reshape(-1, 2).T
        if not captured_ns.any():  # a driver that leaves the header empty
            captured_ns = self._logged_ns
        self._order = np.argsort(captured_ns, kind="stable")
        times_s = (captured_ns[self._order] - captured_ns[self._order[:1]]) / 1e9
        super().__init__(name, times_s, usual_fps(times_s))

    def files(self, indices: Iterable[int]) -> list[Path]:
        return sorted([*self.path.glob("*.db3*"), *self.path.glob("*.mcap*")]) if self.path.is_dir() else [self.path]

    def content_id(self) -> str:
        return f"{fingerprint(self.files(()))}:{self.topic}"

    def frame(self, index: int) -> np.ndarray:
        wanted = int(self._order[index])
        is_open = self._reader is not None
        with self._reading() as reader:
            if not (is_open and 0 <= wanted - self._position <= MAX_READ_AHEAD):
                start_ns = int(self._logged_ns[wanted])
                self._stream = self._messages(reader, start_ns)
                self._position = int(np.searchsorted(self._logged_ns, start_ns))
            while self._position <= wanted:
                _, message = next(self._stream)
                self._position += 1
            return _to_rgb(message, f"Frame {index} of {self.path}")

    def close(self) -> None:
        self.__dict__.pop("_stream", None)
        if self._reader:
            self._reader.close()
            self._reader = None

    @contextmanager
    def _reading(self) -> Iterator[AnyReader]:
        try:
            if self._reader is None:
                reader = AnyReader([self.path], default_typestore=get_typestore(Stores.LATEST))
                reader.open()
                self._reader = reader
            yield self._reader
        except READ_ERRORS as error:
            self.close()
            raise InputError(f"{self.path} is not a readable bag ({error}). Reindex or copy it again.") from error

    def _messages(self, reader: AnyReader, start_ns: int | None = None) -> Iterator[tuple[int, Any]]:
        connections = [connection for connection in reader.connections if connection.topic == self.topic]
        for connection, logged_ns, raw in reader.messages(connections, start=start_ns):
            yield logged_ns, reader.deserialize(raw, connection.msgtype)


def _stamp_ns(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def _choose_topic(path: Path, reader: AnyReader, topic: str | None) -> str:
    topics = sorted({c.topic for c in reader.connections if c.msgtype in IMAGE_TYPES})
    matches = [name for name in topics if topic is None or name.strip("/") == topic.strip("/")]
    if not topics:
        raise InputError(f"{path} has no Image or CompressedImage topic. Record one, or move the bag away.")
    if len(matches) != 1:
        raise InputError(f"{path} has the image topics {', '.join(topics)}. Choose one with --data.topic.")
    return matches[0]


def _to_rgb(message: Any, source: str) -> np.ndarray:
    is_compressed = hasattr(message, "format")
    encoding = (message.format.partition(";")[0] if is_compressed else message.encoding).lower()
    layout, is_wide = encoding.removesuffix("16").removesuffix("8"), encoding.endswith("16")
    if is_compressed:
        image = decode_image(message.data, source)
        return cv2.cvtColor(image[..., 0], LAYOUTS[layout][1]) if layout in LAYOUTS and "bayer" in layout else image
    if layout not in LAYOUTS:
        raise InputError(f"{source} has the encoding {encoding!r}. Choose an RGB, BGR, mono, YUV or Bayer topic.")
    channels, conversion = LAYOUTS[layout]
    width, height = Size(message.width, message.height).checked(source)
    sample = np.dtype((">u2" if message.is_bigendian else "<u2") if is_wide else "u1")
    row_bytes = width * channels * sample.itemsize
    if message.step < row_bytes or len(message.data) != height * message.step:
        raise InputError(f"{source} has {len(message.data)} bytes, which is not {width}x{height}. Record it again.")
    rows = np.ascontiguousarray(message.data.reshape(height, -1)[:, :row_bytes])
    image = to_8_bits(rows.view(sample).astype(sample.newbyteorder("=")).reshape(height, width, channels))
    return image if conversion is None else cv2.cvtColor(image, conversion)
