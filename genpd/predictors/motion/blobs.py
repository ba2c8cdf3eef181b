"""Large, quick patches of change in a calm picture: near vehicles, which are often too blurred to be matched.

Parts of one match each other by chance, and lifting those out would tear it.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from genpd.predictors.motion.fields import NEIGHBOURS

MIN_CELLS, MIN_SHIFT_CELLS, REACH_CELLS = 100, 3, 14
EDGE_RATIO, EDGE_LEVELS, CORE_RATIO, CORE_LEVELS = 2, 4, 6, 12  # against the picture's median change


def find_blobs(change: np.ndarray, pictures: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield uint8 masks of where `change` (h, w) is far above the usual, between two `pictures` (h, w, 3)."""
    usual = float(np.median(change[::2, ::2]))
    is_core = change > CORE_RATIO * usual + CORE_LEVELS
    if 3 * np.count_nonzero(is_core) < MIN_CELLS:
        return
    changed = (change > EDGE_RATIO * usual + EDGE_LEVELS).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.morphologyEx(changed, cv2.MORPH_CLOSE, NEIGHBOURS))
    areas, cores = stats[:, cv2.CC_STAT_AREA], np.bincount(labels[is_core], minlength=len(stats))
    for label in np.flatnonzero((areas >= MIN_CELLS) & (3 * cores >= areas)):
        cells = (labels == label).view(np.uint8)
        if abs(_best_shift(cells, *pictures)) >= MIN_SHIFT_CELLS:
            yield cells


def _best_shift(cells: np.ndarray, newer: np.ndarray, older: np.ndarray) -> int:
    rows, columns = np.nonzero(cells)
    shifts = np.arange(-REACH_CELLS, REACH_CELLS + 1)
    sources = older[rows, (columns + shifts[:, None]).clip(0, older.shape[1] - 1)]
    return int(shifts[np.abs(sources - newer[rows, columns]).sum((1, 2)).argmin()])
