"""The built-in scenes, as drives."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from genpd.core.size import Size
from genpd.scenes import StreetScene
from genpd.sources.drive import Drive

NATIVE_SIZE = Size(512, 320)


class SceneDrive(Drive):
    """A built-in street, rendered at whatever rate and size is asked for."""

    kind = "scene"

    def __init__(self, seed: int, seconds: float, fps: float) -> None:
        super().__init__(f"scene_{seed}", np.arange(round(seconds * fps)) / fps, fps)
        self.seed = seed

    @cached_property
    def scene(self) -> StreetScene:
        return StreetScene(self.seed)

    def content_id(self) -> str:
        return str(self.seed)

    def frame(self, index: int) -> np.ndarray:
        return self.pictures(index, [NATIVE_SIZE])[0]

    def pictures(self, index: int, sizes: Sequence[Size], stretch: bool = False) -> list[np.ndarray]:
        return [self.scene.render(float(self.times_s[index]), size) for size in sizes]

    def close(self) -> None:
        self.__dict__.pop("scene", None)  # it keeps its textures
