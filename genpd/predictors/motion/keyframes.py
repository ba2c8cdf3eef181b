"""The scenery's flow at any time, interpolated between a few: a picture then costs little more than its warp."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

#: Maps numbers of steps ahead to the scenery's backward flow at each: float32 (N, h, w, 2), in cells.
Flows = Callable[[Sequence[float]], np.ndarray]

SPACING_STEPS = 2


class Keyframes:
    """Asks `flows` for every `SPACING_STEPS`-th step when it is first needed, `batch` at a time, and keeps them.

    A blend of two flows that are within the bounds is within them too.
    """

    def __init__(self, flows: Flows, batch: int = 4) -> None:
        self._flows, self._batch = flows, batch
        self._keys: dict[int, np.ndarray] = {}

    def __call__(self, steps: Sequence[float]) -> np.ndarray:
        return np.stack([self.at(ahead) for ahead in steps])

    def at(self, steps: float) -> np.ndarray:
        """Return a new flow (h, w, 2)."""
        index, share = divmod(round(steps / SPACING_STEPS, 6), 1)
        if not index:
            return self._key(1) * np.float32(share)
        before = self._key(int(index))
        return cv2.addWeighted(before, 1 - share, self._key(int(index) + 1), share, 0) if share else before.copy()

    def _key(self, index: int) -> np.ndarray:
        if index not in self._keys:
            first = index - (index - 1) % self._batch
            indices = range(first, first + self._batch)
            self._keys.update(zip(indices, self._flows([SPACING_STEPS * key for key in indices]), strict=True))
        return self._keys[index]
