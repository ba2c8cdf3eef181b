"""What a predictor is given: past frames with their capture times."""

from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from genpd.core.frame import Frame
from genpd.core.objects import AnnouncedObject
from genpd.core.signals import Signals
from genpd.predictors.egomotion import Calibration

T = TypeVar("T")


@dataclass(frozen=True)
class History:
    """The past, and what is asked of it.

    Attributes:
        frames: Oldest first, of one size, with rising times.
        fps: The rate of the grid on which frames are wanted.
        horizon: How many frames of that grid are wanted, after the last of `frames`.
        seed: Decides all sampling.
        objects: What a trigger has announced since the last frame. The display draws them; a predictor need not.
        cache: Work already done on each frame. A stream passes the same one with every history.
        signals: What the vehicle measured and the operator did, on the frames' clock. It may reach past the last frame.
        calibration: What earlier forecasts of the stream learned about the camera and the signals.
    """

    frames: Sequence[Frame]
    fps: float = 15
    horizon: int = 8
    seed: int = 0
    objects: Sequence[AnnouncedObject] = ()
    cache: MutableMapping[Frame, dict[Hashable, Any]] = field(default_factory=WeakKeyDictionary)
    signals: Signals = field(default_factory=Signals)
    calibration: Calibration | None = None

    @classmethod
    def evenly_spaced(cls, images: Iterable[np.ndarray | Tensor], fps: float, horizon: int, seed: int = 0) -> Self:
        """Build a history from consecutive pictures."""
        return cls([Frame(image, index / fps) for index, image in enumerate(images)], fps, horizon, seed)

    @property
    def future_times_s(self) -> list[float]:
        """The times of frames t+1 to t+horizon."""
        return [self.frames[-1].time_s + step / self.fps for step in range(1, self.horizon + 1)]

    def once(self, frame: Frame, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, remembered under `key` for as long as `frame` lives. Neither may refer to a frame."""
        results = self.cache.setdefault(frame, {})
        if key not in results:
            results[key] = compute()
        return results[key]
