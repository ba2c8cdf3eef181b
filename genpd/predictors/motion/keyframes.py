"""The scenery's flow at any time, interpolated between a few: a picture then costs no more than its warp."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

#: Maps numbers of steps ahead to the scenery's backward flow at each: float32 (N, h, w, 2), in cells.
Flows = Callable[[Sequence[float]], np.ndarray]

SPACING_STEPS, KEYS_PER_BATCH = 2, 4


class Keyframes:
    """Asks `flows` for every `SPACING_STEPS`-th step, a batch at a time, and keeps the answers.

    A blend of two flows that are within the bounds is within them too.
    """

    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._batches: dict[int, np.ndarray] = {}
        self._rest = np.zeros_like(self._key(1))

    def __call__(self, steps: Sequence[float]) -> np.ndarray:
        return np.stack([self.at(ahead) for ahead in steps])

    def at(self, steps: float) -> np.ndarray:
        """Return a new flow (h, w, 2)."""
        index, share = divmod(round(steps / SPACING_STEPS, 9), 1)
        before = self._key(int(index))
        return cv2.addWeighted(before, 1 - share, self._key(int(index) + 1), share, 0) if share else before.copy()

    def _key(self, index: int) -> np.ndarray:
        if not index:
            return self._rest
        batch, place = divmod(index - 1, KEYS_PER_BATCH)
        if batch not in self._batches:
            first = batch * KEYS_PER_BATCH + 1
            self._batches[batch] = self._flows([SPACING_STEPS * key for key in range(first, first + KEYS_PER_BATCH)])
        return self._batches[batch][place]
