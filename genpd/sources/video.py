"""Video files, through PyAV."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from genpd.core.errors import InputError
from genpd.core.files import fingerprint
from genpd.core.size import Size
from genpd.sources.drive import Drive, usual_fps

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv", ".ogv"}
    | {".3gp", ".y4m", ".nut", ".mxf", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg"}
)
LOCAL_ONLY = {"protocol_whitelist": "file"}  # a playlist saved as a video must not reach the network
TRUNCATION_SLACK_S = 0.5
REPAIR = "Copy it again, re-encode what is left of it, or move it away."


def to_rgb(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """Convert a decoded frame to upright uint8 RGB, by its own colour matrix and range."""
    image = reformatter.reformat(frame, format="rgb24", src_color_range=frame.color_range).to_ndarray()
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


def is_raw_stream(container: av.container.InputContainer) -> bool:
    """Whether a format stores no times, so that any which FFmpeg reports are made up."""
    return av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)


class VideoDrive(Drive):
    """A video file. Opening it reads the packets' times and decodes nothing.

    Args:
        path: The file.
        name: What results call it.
        fps: The rate of a raw stream, which stores none.
    """

    kind = "video"

    def __init__(self, path: Path, name: str, fps: float | None = None) -> None:
        self.path = path
        self._container: av.container.InputContainer | None = None
        self._position = 0
        try:
            with self._open() as container:
                times_s = self._read_index(container, fps)
        except av.FFmpegError as error:
            raise InputError(f"{path} is truncated or not a video ({error.strerror}). {REPAIR}") from error
        super().__init__(name, times_s, usual_fps(times_s))

    def content_id(self) -> str:
        return fingerprint([self.path])

    def frame(self, index: int) -> np.ndarray:
        try:
            return to_rgb(self._decode(index), self._reformatter)
        except av.FFmpegError as error:
            self.close()
            raise InputError(f"{self.path} is corrupt at frame {index} ({error.strerror}). {REPAIR}") from error

    def close(self) -> None:
        if self._container:
            del self._frames, self._reformatter
            self._container.close()
            self._container = None

    def _open(self) -> av.container.InputContainer:
        return av.open(str(self.path.absolute()), options=LOCAL_ONLY, metadata_errors="ignore")

    def _read_index(self, container: av.container.InputContainer, fps: float | None) -> np.ndarray:
        if not container.streams.video:
            raise InputError(f"{self.path} has no video stream. Move it away.")
        stream = container.streams.video[0]
        Size(stream.width, stream.height).checked(self.path)
        stamps, keyframes, packets, end_s, is_cut = [], [], 0, 0.0, False
        for packet in container.demux():
            if packet.pts is not None:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream and packet.size:
                packets, is_cut = packets + 1, packet.is_corrupt
                if not packet.is_discard:
                    stamps.append(packet.dts if container.format.name == "avi" else packet.pts)
                    keyframes.append(packet.is_keyframe)
        promised_s = (container.duration or 0) / av.time_base
        if is_cut or not stamps or packets < len(stream.index_entries) or 0 < end_s < promised_s - TRUNCATION_SLACK_S:
            raise InputError(f"{self.path} is truncated: it ends after {len(stamps)} frames. {REPAIR}")

        is_raw = is_raw_stream(container)
        if is_raw or None in stamps:
            if not (rate := fps if is_raw else stream.guessed_rate or fps):
                raise InputError(f"{self.path} stores no frame rate. Give it with --data.fps.")
            self._stamps = None
            return np.arange(len(stamps)) / float(rate)
        in_order = np.sort(np.array(stamps))
        # AVI stores only the order of decoding, so its frames are counted from the start and not sought.
        self._stamps = None if container.format.name == "avi" else in_order
        self._keyframes = np.sort(np.searchsorted(in_order, np.array(stamps)[keyframes]))
        return (in_order - in_order[0]) * float(stream.time_base or 1)

    def _keyframe_before(self, index: int) -> int:
        count = 0 if self._stamps is None else np.searchsorted(self._keyframes, index, "right")
        return int(self._keyframes[count - 1]) if count else 0

    def _decode(self, index: int) -> av.VideoFrame:
        start = self._keyframe_before(index)
        if self._container is None or not start <= self._position <= index:
            self._restart(start)
        while True:
            for found, frame in self._frames:
                self._position = found + 1
                if found == index and not frame.is_corrupt:
                    return frame
                if found >= index:
                    break
            else:
                found = len(self.times_s)
            # Some containers seek past the keyframe asked for; only reading from the start can then tell.
            if found == index or start == 0:
                self.close()
                raise InputError(f"{self.path} is corrupt at frame {index}. {REPAIR}")
            self._restart(start := self._keyframe_before(start - 1))

    def _restart(self, keyframe: int) -> None:
        self.close()
        self._container = self._open()
        self._reformatter = VideoReformatter()
        stream = self._container.streams.video[0]
        stream.thread_type = "AUTO"
        stream.codec_context.options = {"err_detect": "explode"}  # concealed damage would be scored as truth
        if keyframe and self._stamps is not None:
            self._container.seek(int(self._stamps[keyframe]), stream=stream)
        self._frames = self._numbered(self._container.decode(stream))
        self._position = keyframe

    def _numbered(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        for count, frame in enumerate(frames):
            if self._stamps is None:
                yield count, frame
            elif frame.pts is not None:
                yield int(np.searchsorted(self._stamps, frame.pts)), frame
