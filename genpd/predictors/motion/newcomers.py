"""What has just come in at a side of the picture. Its motion is not known yet, and the scenery's would push it out."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from genpd.predictors.motion.fields import median_motion

DEPTH_CELLS, REACH_CELLS = 8, (16, 3)  # how far in to look, and how far inwards and up or down for where it came from
PAN_CELLS = 0.1
NEW_LEVELS, EDGE_LEVELS, MIN_CELLS = 22, 12, 3  # so many cells must be that new; those around them, less so


def find_newcomers(newest: np.ndarray, older: np.ndarray, flow: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a uint8 mask (h, w) of each patch at a side with colours that the scenery cannot have brought there.

    Args:
        newest: A picture, as float32 cells (h, w, 3).
        older: An earlier one.
        flow: The scenery's backward flow (h, w, 2). Where a turn brings it in, new colours are no surprise.
    """
    pan = median_motion(flow)[0]
    for inwards in (1, -1):
        view = np.s_[:, ::inwards]
        is_turned_in = np.maximum(inwards * flow[view][:, :1, 0], inwards * pan) < -PAN_CELLS
        novelty = _novelty(newest[view], older[view]) * ~is_turned_in
        if np.count_nonzero(novelty > NEW_LEVELS) < MIN_CELLS:
            continue
        _, labels = cv2.connectedComponents((novelty > EDGE_LEVELS).view(np.uint8))
        for label in np.flatnonzero(np.bincount(labels[novelty > NEW_LEVELS]) >= MIN_CELLS):
            left, _, width, height = cv2.boundingRect((labels == label).view(np.uint8))
            if left < DEPTH_CELLS // 2 and height >= max(MIN_CELLS, width / 2):
                cells = np.zeros(newest.shape[:2], np.uint8)
                cells[view][:, :DEPTH_CELLS] = labels == label
                yield cells


def _novelty(newest: np.ndarray, older: np.ndarray) -> np.ndarray:
    """Return how far the colour of each cell at the left lies from any near it in `older`: (h, DEPTH_CELLS)."""
    across, down = REACH_CELLS
    height = len(newest) + 2 * down

    def columns(picture: np.ndarray, count: int) -> np.ndarray:
        """Lay the first columns end to end, so that any displacement is one offset: (3, count * height)."""
        padded = cv2.copyMakeBorder(picture[:, :count], down, down, 0, 0, cv2.BORDER_REPLICATE)
        return np.ascontiguousarray(padded.T, np.int16).reshape(3, -1)

    ours = columns(newest, DEPTH_CELLS)[:, down:-down]
    offsets = np.add.outer(np.arange(across) * height, np.arange(2 * down + 1)).ravel()
    nearby = sliding_window_view(columns(older, DEPTH_CELLS + across - 1), ours.shape[1], 1)
    distances = np.abs(nearby[:, offsets[offsets < nearby.shape[1]]] - ours[:, None]).max(0).min(0)
    return np.pad(distances, (0, 2 * down)).reshape(DEPTH_CELLS, height).T[: len(newest)]
