"""Topics whose messages are the packets of an H.264 or H.265 stream."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from genpd.sources.drive import usual_step
from genpd.sources.video import to_rgb
from genpd.sources.video_decoder import DamageError, decoded, make_strict

START_CODE = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)


class UnitTypes(NamedTuple):
    """A codec's numbers for the units of its stream."""

    shift: int
    mask: int
    pictures: range
    keys: range
    leading: range  # which follow a keyframe, and refer to pictures before it
    parameters: int


UNIT_TYPES = {
    "h264": UnitTypes(0, 0x1F, range(1, 6), range(5, 6), range(0), 7),
    "hevc": UnitTypes(1, 0x3F, range(32), range(16, 22), range(8, 10), 33),
}


class VideoTopic:
    """Indexes a topic's packets as they are scanned, then decodes any picture from the keyframe before it."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._count = 0
        self._keys: dict[int, bytes] = {}  # the parameter sets in force at each
        self._leading: set[int] = set()
        self._parameters = b""
        self._frames: Iterator[av.VideoFrame] | None = None
        self._position = 0

    def add(self, data: bytes) -> bool:
        """Note the next packet, and return whether it is a picture that can be decoded."""
        types, has_parameters = UNIT_TYPES[self._codec], False
        unit, end = None, len(data)
        for match in START_CODE.finditer(data):
            if (found := match[1][0] >> types.shift & types.mask) in types.pictures:
                unit, end = found, match.start()
                break
            has_parameters |= found == types.parameters
        if has_parameters:
            self._parameters = data[:end]
        if unit in types.keys and self._parameters:
            self._keys[self._count] = self._parameters
        if unit is None or not self._keys or (unit in types.leading and self._count == 1):
            return False
        if unit in types.leading:
            self._leading.add(self._count)
        self._count += 1
        return True

    def intact(self, times_s: np.ndarray) -> np.ndarray:
        """Return the pictures, less those that follow a lost message: a gap in a group that is shorter than usual."""
        starts = np.array([*self._keys, self._count])
        lengths, is_intact = np.diff(starts), np.ones(self._count, bool)
        for after in (np.flatnonzero(np.diff(times_s) > 1.75 * usual_step(times_s)) + 1).tolist():
            group = int(starts.searchsorted(after, "right")) - 1
            if after != starts[group] and lengths[group] < np.median(lengths[:-1] if len(lengths) > 1 else 0):
                is_intact[after : starts[group + 1]] = False
        return np.flatnonzero(is_intact)

    def picture(self, index: int, read: Callable[[int], bytes]) -> np.ndarray:
        """Return a picture, by its place in the order of showing. `read` gives a picture's packet."""
        key = next(key for key in reversed(self._keys) if key <= index and self._shown_at(key) <= index)
        if self._frames is None or not self._shown_at(key) <= self._position <= index:
            codec = av.CodecContext.create(self._codec, "r")
            assert isinstance(codec, av.VideoCodecContext)
            make_strict(codec)
            packets = (av.Packet(self._keys.get(at, b"") + read(at)) for at in range(key, self._count))
            self._frames, self._position = decoded(codec, packets), self._shown_at(key)
            self._reformatter = VideoReformatter()
        frames, self._frames = self._frames, None  # an error leaves it closed
        for self._position, frame in enumerate(frames, self._position + 1):  # noqa: B020
            if self._position > index:
                self._frames = frames
                return to_rgb(frame, self._reformatter)
        raise DamageError("it is missing")

    def close(self) -> None:
        """Release the decoder."""
        self._frames = None
        self.__dict__.pop("_reformatter", None)

    def _shown_at(self, key: int) -> int:
        place = key
        while place + 1 in self._leading:
            place += 1
        return place
