"""The `--data.*` options."""

from dataclasses import dataclass

from genpd.core.errors import InputError
from genpd.core.size import MAX_FRAMES

MAX_FPS = 10_000
MAX_SCENES = 100_000
MAX_SCENE_SECONDS = 86_400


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
        topic: The image topic of a ROS bag.
        scenes: How many built-in scenes `synthetic` has.
        scene_seconds: The length of each.
        first_scene: The seed of the first; the others count up.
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
                raise InputError(f"--data.{name} must be above 0 and at most {limit:,}, not {value}.")
        if self.first_scene < 0:
            raise InputError(f"--data.first_scene must be 0 or more, not {self.first_scene}.")
