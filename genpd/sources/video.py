"""Video files, through PyAV."""

from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from genpd.core.digests import fingerprint
from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources import repeats
from genpd.sources.bit_depth import BitDepth
from genpd.sources.drive import Drive, Skipped, usual_fps
from genpd.sources.names import time_in
from genpd.sources.video_decoder import DamageError, VideoDecoder, open_video
from genpd.sources.video_index import Packets, read_packets

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".m2v", ".vob", ".wmv", ".asf", ".flv"}
    | {".ts", ".mts", ".m2t", ".m2ts", ".f4v", ".ogv", ".3gp", ".3g2", ".y4m", ".nut", ".mxf", ".ivf", ".dav", ".dv"}
    | {".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)
REPAIR = "Copy it again, re-encode what is left of it, or move it away."
NO_INDEX = "Copy it again, or move it away. An MP4 whose recorder lost power has no index, which `untrunc` can rebuild."
TORN_FRAMES = 8  # that one torn packet can spoil
TS_PACKET_BYTES, TS_SYNC, TS_PADDED = 188, 0x47, 0x20


def to_rgb(frame: av.VideoFrame, reformatter: VideoReformatter, width: int | None = None) -> np.ndarray:
    """Convert a decoded frame to upright uint8 RGB, by its own colour matrix and range, at `width` if given."""
    image = reformatter.reformat(frame, width, format="rgb24", src_color_range=frame.color_range).to_ndarray()
    return _upright(image, frame)


def is_raw_stream(container: av.container.InputContainer) -> bool:
    """Whether a format stores no times, so that any which FFmpeg reports are made up."""
    return av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)


class VideoDrive(Drive):
    """A video file. Opening it reads the packets' times, and decodes only where they leave a doubt.

    Args:
        path: The file.
        name: What results call it.
        fps: The rate of a raw stream, which stores none.
        stream: Which of several video streams; by default the largest.
    """

    kind = "video"
    path: Path

    def __init__(self, path: Path, name: str, fps: float | None = None, stream: int | None = None) -> None:
        self.path, self.name = path, name
        self.left_out: list[Skipped] = []
        self.origin_s = time_in(path.stem)
        self._step = 1
        self._bit_depth = BitDepth()
        try:
            with open_video(path) as container:
                times_s = self._read_index(container, fps, self._choose_stream(container, stream))
        except av.FFmpegError as error:
            if isinstance(error, FileNotFoundError | PermissionError):
                raise InputError(f"{path} cannot be read: {error.strerror}. Check its link or permissions.") from error
            raise InputError(f"{path} is truncated or not a video ({error.strerror}). {NO_INDEX}") from error
        self.close()
        super().__init__(name, times_s, usual_fps(times_s))

    def content_id(self) -> str:
        return fingerprint([self.path]) + (f":{self.camera}" if self.camera else "")

    @cached_property
    def identities(self) -> list[str]:
        return [self.identity, f"{self.kind}:{fingerprint([self.path])}"]

    def frame(self, index: int) -> np.ndarray:
        return self._bit_depth.to_8_bits(self._stored, index, len(self.times_s))

    def close(self) -> None:
        self.__dict__.pop("_reformatter", None)
        self._decoder.close()

    @cached_property
    def _reformatter(self) -> VideoReformatter:
        return VideoReformatter()

    def _stored(self, index: int) -> np.ndarray:
        try:
            frame = self._decoder.decode(index * self._step)
        except DamageError as error:
            raise InputError(f"{self.path} is corrupt at frame {index} ({error}). {REPAIR}") from error
        if frame.format.name in ("gray16le", "gray16be"):
            return np.dstack([_upright(frame.to_ndarray(), frame)] * 3)
        return to_rgb(frame, self._reformatter, round(frame.width * self._pixel_shape))

    def _choose_stream(self, container: av.container.InputContainer, asked: int | None) -> int:
        streams = container.streams.video
        moving = [
            place for place, one in enumerate(streams) if not one.disposition & av.stream.Disposition.attached_pic
        ]
        if not moving:
            raise InputError(f"{self.path} has no video stream. Move it away.")
        if asked is not None and asked not in moving:
            raise InputError(f"{self.path} has no video stream {asked}. Give `data.stream` {_either(moving)}.")
        codecs = {place: streams[place].codec_context for place in moving}
        if None in codecs.values():
            raise InputError(f"{self.path} has a codec that FFmpeg cannot decode. Export it as H.264.")
        largest = max(moving, key=lambda place: codecs[place].width * codecs[place].height)
        chosen = largest if asked is None else asked
        self.camera = "" if chosen == largest else str(chosen)
        if others := [place for place in moving if place != chosen]:
            self._leave_out(f"has other video streams than {chosen}. `data.stream` {_either(others)} reads another.")
        return chosen

    def _read_index(self, container: av.container.InputContainer, fps: float | None, place: int) -> np.ndarray:
        stream, is_raw = container.streams.video[place], is_raw_stream(container)
        packets, codec = read_packets(container, stream), stream.codec_context
        if not (codec.width and packets.is_shown[packets.is_key.argmax() if len(packets.is_key) else 0 :].any()):
            raise InputError(
                f"{self.path} is truncated: it ends before its first frame. Copy it again, or move it away."
            )
        self._pixel_shape = stream.sample_aspect_ratio or Fraction(1)
        Size(round(codec.width * self._pixel_shape), codec.height).checked(self.path)
        if is_raw:
            packets.stamps = None
        # AVI stores only the order of decoding, so its frames are counted from the start and not sought.
        self._decoder = VideoDecoder(self.path, place, packets, is_counted=container.format.name == "avi")
        if codec.has_b_frames:
            self._decoder.count_if_misstamped()
        self._report_losses(packets, container.format.name == "mpegts")
        if container.duration is None and "matroska" in container.format.name and not packets.is_cut:
            self._leave_out(f"was never finished, as after a loss of power. Its {len(packets.is_key)} frames are used.")
        if packets.stamps is not None:
            times_s = (self._decoder.stamps - self._decoder.stamps[0]) * float(stream.time_base or 1)
        elif rate := fps if is_raw else stream.guessed_rate or fps:
            times_s = np.arange(len(self._decoder.stamps)) / float(rate)
        else:
            raise InputError(f"{self.path} stores no frame rate. Give it with `data.fps`.")
        if repeats.may_repeat(packets.sizes_bytes, packets.is_key, codec.width * codec.height):
            self._skip_repeats(times_s)
        return times_s[:: self._step]

    def _report_losses(self, packets: Packets, is_transport_stream: bool) -> None:
        if packets.losses:
            self._leave_out("has lost packets. The frames that need them are left out. Copy it again.", is_damage=True)
        may_be_torn = packets.is_cut or (is_transport_stream and not self._ends_with_padding())
        torn = self._decoder.drop_torn_end() if may_be_torn else 0
        count = len(self._decoder.stamps)
        if is_transport_stream and torn <= TORN_FRAMES:  # a capture, which may stop anywhere
            if torn or packets.is_cut:
                self._leave_out(f"is cut in the middle of a frame, after {count} whole ones.")
        elif may_be_torn:
            found = f"is truncated or damaged after {count} frames, which are used."
            self._leave_out(f"{found} Copy it again if the original is whole.", is_damage=True)

    def _ends_with_padding(self) -> bool:
        """Whether a transport stream's last packet is padded, as only a frame's last is."""
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - TS_PACKET_BYTES))
            header = file.read(4)
        return len(header) == 4 and header[0] == TS_SYNC and header[3] & TS_PADDED > 0 and not header[1] & 0x40

    def _skip_repeats(self, times_s: np.ndarray) -> None:
        first = max(0, len(times_s) - repeats.SAMPLE_FRAMES) // 2  # counted frames have one keyframe, at 0
        with suppress(InputError):
            indices = range(self._decoder.keyframe_before(first), len(times_s))[: repeats.SAMPLE_FRAMES]
            each = repeats.frames_per_picture(map(self._stored, indices)) if len(indices) > 1 else 1
            if each == 1:
                return
            fps = usual_fps(times_s)
            own_fps = round(fps / each)
            found = f"repeats its pictures: it was saved at {fps:g} FPS from a camera of about {own_fps}."
            if each % 1 == 0:
                self._step = int(each)
                self._leave_out(f"{found} The repeats are left out.")
            else:
                command = f"ffmpeg -i IN -vf mpdecimate,setpts=N/{own_fps}/TB -r {own_fps} OUT"
                self._leave_out(f"{found} The repeats look like stops. Drop them with `{command}`.", is_damage=True)

    def _leave_out(self, what: str, is_damage: bool = False) -> None:
        self.left_out.append(Skipped(self.name, f"{self.path} {what}", is_damage))


def _either(numbers: list[int]) -> str:
    return " or ".join(map(str, numbers))


def _upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Turn and mirror a picture as its display matrix says."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is not None:
        (x_by_x, y_by_x, _), (x_by_y, y_by_y, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
        if abs(y_by_x) > abs(x_by_x):
            image, x_by_x, y_by_y = image.swapaxes(0, 1), x_by_y, y_by_x
        image = image[:: -1 if y_by_y < 0 else 1, :: -1 if x_by_x < 0 else 1]
    return np.ascontiguousarray(image)
