"""How one object moved between two frames, from its pixels: a box says little when part of the object is hidden."""

import cv2
import numpy as np

from genpd.agents.detection import Detection

WINDOW_SIDES = (32, 64)  # what the object's surroundings are resized to
MAX_ZOOM = 2.0
MARGIN_SHARE, MARGIN_PX = 0.25, 8
MAX_POINTS = 200
INLIER_PX = 0.5
ZOOM_PRIOR_PX2 = 4.0  # keeps the zoom of a few pixels near none
ROUNDS = 3


def measure_step(earlier: np.ndarray, later: np.ndarray, detection: Detection, guess: np.ndarray) -> np.ndarray:
    """Return how far the object's left, top, right and bottom moved, in pixels, as one shift and one zoom.

    Args:
        earlier: The last frame, uint8 grey (H, W).
        later: This frame.
        detection: The object in this frame.
        guess: Its rough shift (x, y), which the flow only has to correct.
    """
    corner, opposite = np.reshape(detection.box, (2, 2))
    sides, centre = opposite - corner, (corner + opposite - 1) / 2
    padded = sides + 2 * (MARGIN_SHARE * sides.max() + MARGIN_PX)
    zoom = min(MAX_ZOOM, WINDOW_SIDES[1] / padded.max())
    size = np.maximum(WINDOW_SIDES[0], padded * zoom).astype(int)
    extent = np.round(size / zoom).astype(int)
    scale = size / extent

    def window(image: np.ndarray, around: np.ndarray) -> np.ndarray:
        cut = cv2.getRectSubPix(image, extent.tolist(), around.tolist())
        return cv2.resize(cut, size.tolist(), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)

    flow = _dense_flow(window(later, centre), window(earlier, centre - guess))
    rows, columns = np.nonzero(detection.mask)
    points = np.stack([columns, rows], axis=1)[:: max(1, len(rows) // MAX_POINTS)] + corner - centre
    x, y = np.round(points * scale + (size - 1) / 2).astype(int).T
    shift, growth = _fit(points, guess - flow[y, x] / scale, INLIER_PX / scale)
    return np.concatenate([shift - growth * sides / 2, shift + growth * sides / 2])


def _dense_flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(0)
    dis.setPatchStride(3)
    return dis.calc(source, target, None)  # type: ignore[call-overload]


def _fit(points: np.ndarray, steps: np.ndarray, tolerance: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit steps (N, 2) as shift + growth * points, giving little weight to those that moved with something else."""
    shift, growth = np.median(steps, axis=0), 0.0
    for _ in range(ROUNDS):
        weights = 1 / (1 + np.square((steps - shift - growth * points) / tolerance).sum(axis=1))
        weights /= weights.sum()
        mean_point, mean_step = weights @ points, weights @ steps
        offsets = points - mean_point
        growth = (weights @ (offsets * (steps - mean_step))).sum() / ((weights @ offsets**2).sum() + ZOOM_PRIOR_PX2)
        shift = mean_step - growth * mean_point
    return shift, growth
