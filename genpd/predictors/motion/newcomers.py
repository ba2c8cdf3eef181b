"""What has just come in at a side of the picture. Its motion is not known yet, and the scenery's would push it out."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DEPTH_CELLS, REACH_CELLS = 8, (12, 3)  # how far in to look, and how far inwards and up or down for where it came from
NEW_LEVELS, EDGE_LEVELS, MIN_CELLS = 22, 12, 3


def find_newcomers(newest: np.ndarray, older: np.ndarray, flow: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a uint8 mask (h, w) of each patch at a side with colours that the scenery cannot have brought there.

    Args:
        newest: A picture, as float32 cells (h, w, 3).
        older: An earlier one.
        flow: The scenery's backward flow (h, w, 2). Where that comes in at a side, new colours are no surprise.
    """
    for inwards in (1, -1):
        view = np.s_[:, ::inwards]
        novelty = _novelty(newest[view], older[view]) * (inwards * flow[view][:, :1, 0] > 0)
        if np.count_nonzero(novelty > NEW_LEVELS) < MIN_CELLS:
            continue
        _, labels = cv2.connectedComponents((novelty > EDGE_LEVELS).view(np.uint8))
        for label in np.flatnonzero(np.bincount(labels[novelty > NEW_LEVELS]) >= MIN_CELLS):
            if (labels[:, : DEPTH_CELLS // 2] == label).any():
                cells = np.zeros(newest.shape[:2], np.uint8)
                cells[view][:, :DEPTH_CELLS] = labels == label
                yield cells


def _novelty(newest: np.ndarray, older: np.ndarray) -> np.ndarray:
    """Return how far the colour of each cell at the left lies from any near it in `older`: (h, DEPTH_CELLS)."""
    across, down = REACH_CELLS
    strip = cv2.copyMakeBorder(older[:, : DEPTH_CELLS + across - 1], down, down, 0, 0, cv2.BORDER_REPLICATE)
    nearby = sliding_window_view(strip.transpose(2, 0, 1), (len(newest), DEPTH_CELLS), (1, 2))
    return np.abs(nearby - newest[:, :DEPTH_CELLS].transpose(2, 0, 1)[:, None, None]).max(0).min((0, 1))
