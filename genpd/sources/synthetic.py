"""The built-in scenes, as drives."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.scenes import StreetScene
from genpd.sources.drive import Drive
from genpd.sources.scene_signals import SceneSensors

NATIVE_SIZE = Size(512, 320)


class SceneDrive(Drive):
    """A built-in street, rendered at whatever rate and size is asked for."""

    kind = "scene"
    is_even = True

    def __init__(self, seed: int, seconds: float, fps: float) -> None:
        super().__init__(f"scene_{seed}", _even_times_s(round(seconds * fps), fps), fps)
        self.seed = seed

    @cached_property
    def scene(self) -> StreetScene:
        return StreetScene(self.seed)

    @cached_property
    def _sensors(self) -> SceneSensors:
        return SceneSensors(self.seed)

    def logged_signals(self) -> Signals:
        return self.signals_between(-np.inf, np.inf)

    def signals_between(self, after_s: float, until_s: float) -> Signals:
        end_s = len(self.times_s) / self.fps
        return self._sensors.between(min(max(after_s, -1.0), end_s), max(min(until_s, end_s), -1.0))

    def content_id(self) -> str:
        return str(self.seed)

    def frame(self, index: int) -> np.ndarray:
        return self.pictures(index, [NATIVE_SIZE])[0]

    def pictures(self, index: int, sizes: Sequence[Size], stretch: bool = False) -> list[np.ndarray]:
        return [self.scene.render(float(self.times_s[index]), size) for size in sizes]

    def close(self) -> None:
        self.__dict__.pop("scene", None)  # it keeps its textures
        self.__dict__.pop("_sensors", None)


@lru_cache(4)
def _even_times_s(count: int, fps: float) -> np.ndarray:
    """Return times that all scenes share, since a day of them takes 10 MB."""
    times_s = np.arange(count) / fps
    times_s.flags.writeable = False
    return times_s
