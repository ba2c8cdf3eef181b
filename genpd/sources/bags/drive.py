"""One camera of a bag."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from genpd.core.digests import fingerprint
from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.sources.bags.images import picture_of
from genpd.sources.bags.messages import parse
from genpd.sources.bags.signals import read_bag_signals
from genpd.sources.bags.storage import Storage, Topic
from genpd.sources.bags.video import VideoTopic
from genpd.sources.bit_depth import BitDepth
from genpd.sources.clocks import MAX_SKEW_S, is_miscounted, repair_stamps, timeline
from genpd.sources.drive import Drive, Skipped, usual_fps
from genpd.sources.video_decoder import DamageError


@dataclass
class CameraTopic:
    """An image topic's pictures, in the order of recording.

    Attributes:
        topic: The topic.
        video: Its stream, if the messages are packets of video.
        places: Each picture's file, and its place in that.
        times_ns: Each one's stamp, and when it was logged.
        unsound: How many messages could not be parsed.
    """

    topic: Topic
    video: VideoTopic | None = None
    places: list[tuple[Storage, Any]] = field(default_factory=list)
    times_ns: list[tuple[int, int]] = field(default_factory=list)
    unsound: int = 0


class BagDrive(Drive):
    """An image topic, timed by its stamps, or by the times of logging where the stamps are of no use.

    Args:
        path: The bag's file, its first file, or a ROS 2 bag's folder.
        name: What results call it.
        parts: The bag's files.
        camera: What a scan of them found.
    """

    kind = "bag"
    path: Path

    def __init__(self, path: Path, name: str, parts: list[Storage], camera: CameraTopic) -> None:
        self.path, self._parts, self._camera = path, parts, camera
        self.topic = self.camera = camera.topic.name
        self._bit_depth = BitDepth()
        stamps_s, logged_s = np.array(camera.times_ns, float).T / 1e9
        believed_s = None if is_miscounted(stamps_s, logged_s) else repair_stamps(stamps_s, logged_s, stamps_s == 0)
        self._order, times_s, self._stamps_s = timeline(logged_s if believed_s is None else believed_s)
        self._logged_s = logged_s[self._order]
        self.origin_s = float(self._stamps_s[0])
        if camera.video:  # whose decoder puts the pictures in order
            self._order = intact = camera.video.intact(times_s)
            if lost := len(times_s) - len(intact):
                reason = f"{lost} frames on {self.topic} of {path} follow a lost message, and cannot be decoded truly."
                self.left_out = [Skipped(name, reason)]
            times_s, self._stamps_s, self._logged_s = times_s[intact], self._stamps_s[intact], self._logged_s[intact]
        super().__init__(name, times_s.round(6), usual_fps(times_s))

    def files(self, indices: Iterable[int]) -> list[Path]:
        return [part.path for part in self._parts]

    def content_id(self) -> str:
        files = sorted([*self.path.glob("*.db3*"), *self.path.glob("*.mcap*")]) if self.path.is_dir() else [self.path]
        return f"{fingerprint(files)}:{self.topic}"

    @cached_property
    def identities(self) -> list[str]:
        return [self.identity, *(f"{self.kind}:{fingerprint([part.path])}:{self.topic}" for part in self._parts)]

    def logged_signals(self) -> Signals:
        return read_bag_signals(self._parts, self._to_clock)

    def frame(self, index: int) -> np.ndarray:
        return self._bit_depth.to_8_bits(self._stored, index, len(self.times_s))

    def close(self) -> None:
        if self._camera.video:
            self._camera.video.close()
        for part in self._parts:
            part.close()

    def _stored(self, index: int) -> np.ndarray:
        number, video, source = int(self._order[index]), self._camera.video, f"Frame {index} of {self.path}"
        if video is None:
            return picture_of(self._camera.topic.type, self._message(number), source)
        try:
            return video.picture(number, lambda at: self._message(at).data.tobytes())
        except DamageError as error:
            raise InputError(f"{source} is corrupt ({error}). Copy the bag again, or move it away.") from error

    def _message(self, number: int) -> Any:
        part, place = self._camera.places[number]
        return parse(self._camera.topic, part.read(place))

    def _to_clock(self, stamps_s: np.ndarray, logged_s: np.ndarray) -> np.ndarray:
        """Time other messages: by their stamps if those are on the camera's clock, else by their logging."""
        by_logging = np.argsort(self._logged_s)
        middles_s = (self._logged_s[by_logging][1:] + self._logged_s[by_logging][:-1]) / 2
        nearest = by_logging[middles_s.searchsorted(logged_s)]
        skews_s = self._logged_s - self._stamps_s
        usual_s = float(np.median(skews_s))
        skew_s = np.where(np.abs(skews_s - usual_s) < MAX_SKEW_S, usual_s, skews_s)[nearest]
        # A small skew is the camera's latency, and a large one is another clock.
        on_camera_clock_s = logged_s - np.where(np.abs(skew_s) < MAX_SKEW_S, 0, skew_s)
        believed_s = repair_stamps(stamps_s, logged_s, stamps_s == 0)
        if believed_s is not None:
            is_same_clock = np.abs(believed_s - on_camera_clock_s) < MAX_SKEW_S
            on_camera_clock_s = np.where(is_same_clock, believed_s, on_camera_clock_s)
        return (on_camera_clock_s - self._stamps_s[nearest] + self.times_s[nearest]).round(6)
