"""The options that say how footage is read."""

from dataclasses import dataclass
from typing import Literal

from genpd.core.errors import InputError
from genpd.core.size import MAX_FRAMES

MAX_FPS = 10_000
MAX_SCENES = 100_000
MAX_SCENE_SECONDS = 86_400
MAX_SCENE_FRAMES = 10_000_000


@dataclass(frozen=True)
class DataSettings:
    """How footage is read and cut.

    Attributes:
        fps: The rate of a source that stores none.
        target_fps: Sources are thinned by the whole-number stride nearest to this rate.
        context: Past frames in a clip.
        horizon: Future frames in a clip.
        hop: Frames between the starts of neighbouring clips; by default they touch and do not overlap.
        stretch: Stretch frames to the size asked for, instead of cropping their centre.
        topic: The camera topic of a ROS bag, or `all`; or part of the names of one series among a folder's pictures.
        scenes: How many built-in scenes `synthetic` has.
        scene_seconds: The length of each.
        first_scene: The seed of the first; the others count up.
        split: Use only the footage in folders of this name, or `all`. By default, scoring takes `test`, or else `val`,
            where there are several.
        stream: Which video stream of a file is read, counted from 0; by default the largest.
    """

    fps: float | None = None
    target_fps: float = 15.0
    context: int = 9
    horizon: int = 8
    hop: int | None = None
    stretch: bool = False
    topic: str | None = None
    scenes: int = 1
    scene_seconds: float = 10.0
    first_scene: int = 0
    split: Literal["train", "val", "test", "all"] | None = None
    stream: int | None = None

    def __post_init__(self) -> None:
        limits = {
            "fps": MAX_FPS,
            "target_fps": MAX_FPS,
            "context": MAX_FRAMES,
            "horizon": MAX_FRAMES,
            "hop": 10**9,
            "scenes": MAX_SCENES,
            "scene_seconds": MAX_SCENE_SECONDS,
        }
        for name, limit in limits.items():
            value = getattr(self, name)
            if value is not None and not 0 < value <= limit:
                raise InputError(f"`data.{name}` must be above 0 and at most {limit:,}, not {value}.")
        if self.first_scene < 0:
            raise InputError(f"`data.first_scene` must be 0 or more, not {self.first_scene}.")
        if self.scene_seconds * self.target_fps > MAX_SCENE_FRAMES:
            raise InputError(f"A scene may have {MAX_SCENE_FRAMES:,} frames. Lower `data.scene_seconds`.")
        if self.split not in (None, "train", "val", "test", "all"):
            raise InputError(f"`data.split` must be train, val, test or all, not {self.split!r}.")
