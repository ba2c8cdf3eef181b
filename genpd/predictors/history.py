"""What a predictor is given: past frames with their capture times."""

import math
from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import torch
from torch import Tensor

from genpd.errors import PredictionError
from genpd.predictors.objects import AnnouncedObject
from genpd.size import Size

T = TypeVar("T")


class Frame:
    """An RGB picture and its time, in whichever form it came. The other form is made on first use.

    Args:
        image: uint8 array (H, W, 3), or float tensor (3, H, W) in [0, 1].
        time_s: When it was captured or, for a prediction, the time that it depicts.
    """

    def __init__(self, image: np.ndarray | Tensor, time_s: float) -> None:
        self.image = image
        self.time_s = time_s

    @property
    def size(self) -> Size:
        height, width = self.image.shape[1:] if isinstance(self.image, Tensor) else self.image.shape[:2]
        return Size(width, height)

    @cached_property
    def pixels(self) -> np.ndarray:
        """The picture as uint8 (H, W, 3), rounded."""
        if isinstance(self.image, np.ndarray):
            return self.image
        planes = self.image.detach().float().cpu().contiguous().numpy()
        require_finite(sum(cv2.sumElems(plane)[0] for plane in planes))
        return cv2.merge([cv2.addWeighted(plane, 255, plane, 0, 0, dtype=cv2.CV_8U) for plane in planes])

    @cached_property
    def tensor(self) -> Tensor:
        """The picture as float32 (3, H, W) in [0, 1]."""
        if isinstance(self.image, Tensor):
            return self.image.float()
        return torch.from_numpy(np.stack(cv2.split(self.image))).float().div_(255)


def require_finite(total: float) -> None:
    """Refuse frames whose sum is NaN or infinite: rounding to 8 bits would turn them into a plausible black."""
    if not math.isfinite(total):
        raise PredictionError(
            "The frames contain NaN or infinity. Check the weights and the input; "
            "if the model runs in 16 bits, try --model.dtype float32."
        )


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
    """

    frames: Sequence[Frame]
    fps: float = 15
    horizon: int = 8
    seed: int = 0
    objects: Sequence[AnnouncedObject] = ()
    cache: MutableMapping[Frame, dict[Hashable, Any]] = field(default_factory=WeakKeyDictionary)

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
