"""Decoding any frame of a video, in any order, and never one that is damaged."""

import gc
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from weakref import WeakSet

import av
import numpy as np

from genpd.sources.video_index import Packets, demuxed

LOCAL_ONLY = {"protocol_whitelist": "file"}  # a playlist saved as a video must not reach the network
#: These mark each frame in which they conceal damage. Told to stop at any error, they also stop at sound open GOPs.
MARKS_DAMAGE = frozenset({"h264", "mpeg1video", "mpeg2video", "mpeg4"})
PROBED_FRAMES = 24  # among which an encoder that uses B-frames has some
SEEK_COST_FRAMES = 8  # a keyframe this near is reached sooner by decoding on


class DamageError(Exception):
    """A frame cannot be decoded, or not truly."""


def open_video(path: Path) -> av.container.InputContainer:
    """Open a file, and nothing that it refers to."""
    return av.open(str(path.absolute()), options=LOCAL_ONLY)


def make_strict(codec: av.VideoCodecContext, is_careful: bool = False) -> None:
    """Have a decoder raise at damage, which would otherwise be concealed and scored as truth.

    A careful one marks it instead, if it can. That takes a single thread, since threads lose marks at random.
    """
    if is_careful and codec.name in MARKS_DAMAGE:
        codec.thread_count = 1
    else:
        codec.thread_type, codec.options = "AUTO", {"err_detect": "explode"}


class VideoDecoder:
    """Numbers a stream's frames in the order in which they are shown.

    Args:
        path: The file.
        stream: The stream's place among the file's video streams.
        packets: Its index.
        is_counted: Whether the stamps do not say which frame is which, so that frames are counted from the start.

    Attributes:
        stamps: Each frame's, rising; its place in the stream, if it has none.
    """

    def __init__(self, path: Path, stream: int, packets: Packets, is_counted: bool) -> None:
        self._path, self._stream, self._packets = path, stream, packets
        self._is_counted = is_counted or packets.stamps is None
        self._container: av.container.InputContainer | None = None
        self._position = 0
        self._is_careful = False  # until the fast way has failed
        self._first = first = int(packets.is_key.argmax())  # a capture of a running stream starts between keyframes
        stamps = np.arange(len(packets.is_key)) if packets.stamps is None else packets.stamps
        self.stamps, places = np.unique(stamps[first:][packets.is_shown[first:]], return_index=True)
        # A frame is sound only if all that were decoded before it are, and some of those are shown after it.
        self._last_needed = np.maximum.accumulate(stamps[first:][packets.is_shown[first:]])[places]
        self._keys = np.unique(stamps[packets.is_key])
        if not self._is_counted and (first or self.stamps[0] < stamps[first]):
            self._keep(slice(next(self._sound_from(0), 0), None))
            self.close()

    def decode(self, index: int) -> av.VideoFrame:
        """Return a frame. Where a keyframe does not lead to it, earlier ones are tried, back to the start."""
        own = self._key_before(index)
        if self._container and self.keyframe_before(index) - SEEK_COST_FRAMES <= self._position <= index:
            with suppress(DamageError):
                return self._read_on(index)
        key, back = own, 1
        while True:
            try:
                self._restart(key, self._is_careful)
                return self._read_on(index)
            except DamageError:
                self.close()
                if not self._is_careful:
                    self._is_careful = True
                    continue
                if key == 0 or (key < own and self._position):  # sound frames led up to the damage
                    raise
            key, back = max(0, key - back), 2 * back

    def keyframe_before(self, index: int) -> int:
        """Return the frame from which decoding reaches `index`."""
        return int(self.stamps.searchsorted(self._stamp_of(self._key_before(index))))

    def count_if_misstamped(self) -> None:
        """Count the frames if their stamps follow the order of decoding, as when a raw stream was put in a file."""
        stamps = self._packets.stamps
        if self._is_counted or stamps is None or (np.diff(stamps) < 0).any():
            return
        with suppress(DamageError), open_video(self._path) as container:
            stream = container.streams.video[self._stream]
            frames = islice(decoded(stream.codec_context, demuxed(container, stream)), PROBED_FRAMES)
            self._is_counted = bool((np.diff([frame.pts or 0 for frame in frames]) < 0).any())

    def drop_torn_end(self) -> int:
        """Forget the frames after the last one that decodes, and return how many they were."""
        count, last = len(self.stamps), self._key_before(len(self.stamps) - 1)
        if not self._is_counted:
            sound = (max(self._sound_from(key), default=None) for key in (last, max(last - 1, 0)))
            self._keep(slice(next((index + 1 for index in sound if index is not None), count)))
            self.close()
        return count - len(self.stamps)

    def close(self) -> None:
        """Release the file."""
        if self._container:
            self.__dict__.pop("_frames", None)
            self._container.close()
            self._container = None

    def disown(self) -> object:
        """Let go of the open file without closing it, and return what must be kept alive for that."""
        state, self._container = (self._container, self.__dict__.pop("_frames", None)), None
        return state

    def _keep(self, part: slice) -> None:
        self.stamps = self.stamps[part]
        self._last_needed = np.minimum(self._last_needed[part], self.stamps[-1])

    def _key_before(self, index: int) -> int:
        return 0 if self._is_counted else max(0, int(self._keys.searchsorted(self.stamps[index], "right")) - 1)

    def _stamp_of(self, key: int) -> int:
        return int(self._keys[key] if key else self.stamps[0])

    def _read_on(self, index: int) -> av.VideoFrame:
        for found, frame in self._frames:
            if found > index:
                break
            self._position = found + 1
            if found == index:
                return frame
        raise DamageError("it is missing")

    def _sound_from(self, key: int) -> Iterator[int]:
        with suppress(DamageError):
            self._restart(key, is_careful=True)
            yield from (index for index, _ in self._frames)

    def _restart(self, key: int, is_careful: bool) -> None:
        self.close()
        self._position = 0
        try:
            self._container = open_video(self._path)
        except av.FFmpegError as error:
            raise DamageError(error.strerror) from error
        _opened.add(self)
        stream = self._container.streams.video[self._stream]
        make_strict(stream.codec_context, is_careful)
        self._frames = self._checked(decoded(stream.codec_context, self._packets_from(self._container, stream, key)))

    def _packets_from(
        self, container: av.container.InputContainer, stream: av.VideoStream, key: int
    ) -> Iterator[av.Packet]:
        stamps, start = self._packets.stamps, self._stamp_of(key)
        target = key - container.format.name.startswith("mpeg")  # which have no index, and seek past a keyframe
        if target > 0 and not self._packets.has_restarts:
            container.seek(self._stamp_of(target), stream=stream)
        packets = demuxed(container, stream)
        if self._packets.is_cut and not self._packets.has_restarts:
            packets = takewhile(lambda one: not one.is_corrupt or one.pts in self.stamps, packets)
        if stamps is not None and self._packets.has_restarts:
            packets = map(_restamped, packets, stamps.tolist())
        if key or self._first:
            packets = dropwhile(lambda one: not one.is_keyframe or (key and (one.pts or 0) < start), packets)
        for opening in packets:
            yield opening
            # What is shown before the keyframe may refer to frames before it.
            floor = None if self._is_counted or not (key or self._first) else opening.pts
            yield from (one for one in packets if floor is None or one.pts is None or one.pts >= floor)

    def _checked(self, frames: Iterable[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Number the frames, and hold each back until those that it may refer to have proved sound."""
        held = deque[tuple[int, av.VideoFrame]]()
        for count, frame in enumerate(frames):
            if self._is_counted:
                yield count, frame
            elif frame.pts is not None:
                index = int(self.stamps.searchsorted(frame.pts))
                if index < len(self.stamps) and self.stamps[index] == frame.pts:
                    held.append((index, frame))
                while held and self._last_needed[held[0][0]] <= frame.pts:
                    yield held.popleft()
        yield from held


_opened = WeakSet[VideoDecoder]()
_inherited: list[object] = []


def _after_fork() -> None:
    """Never use or free a parent's decoder in a loader's worker: it would wait for threads that are not there."""
    gc.freeze()
    _inherited.extend(decoder.disown() for decoder in _opened)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _restamped(packet: av.Packet, stamp: int) -> av.Packet:
    packet.pts, packet.dts = stamp, None
    return packet


def decoded(codec: av.VideoCodecContext, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Yield frames up to the first damage."""
    try:
        for packet in chain(_until_torn(packets), [None]):
            for frame in codec.decode(packet):
                if frame.is_corrupt:
                    raise DamageError("part of it is missing")
                yield frame
    except av.FFmpegError as error:
        raise DamageError(error.strerror) from error


def _until_torn(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    with suppress(av.InvalidDataError, av.EOFError):
        yield from packets
