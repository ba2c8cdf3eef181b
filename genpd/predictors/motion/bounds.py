"""The limit on how a warp may distort a picture, which is what keeps everything in the scenery visible."""

import cv2
import numpy as np

from genpd.predictors.motion.fields import length, median_motion

# Bounds on the slopes of a backward flow, across and then down. A thing is drawn at no less than 1 / (1 + squeeze) of
# its size and no more than 1 / (1 - stretch), so the picture never folds. The road needs to stretch most downwards.
MAX_SQUEEZE, MAX_STRETCH, MAX_SHEAR = 1 / 3, (0.55, 0.85), (1.0, 0.5)
# A bonnet spans most columns, and moves at a small share of the speed of the road above it. It fills few rows: a taller
# still region may be a road whose motion could not be measured, with someone on it.
BONNET_COLUMNS, BONNET_ROWS, BONNET_SPEED = 0.7, 0.2, 0.2
ROAD_ROWS, MIN_ROAD_CELLS, RIM_CELLS = 0.4, 1.0, 3


def bounded(flow: np.ndarray, bonnet: np.ndarray | None = None) -> np.ndarray:
    """Hold back the parts of a backward flow (h, w, 2) that would squeeze, fold or shear the picture too far.

    Motion is only ever reduced, towards that of the whole picture: what cannot move safely is drawn nearer to where
    it was seen. The road does pass behind the `bonnet`, a mask (h, w) that is otherwise judged from the flow.
    """
    speed = length(flow)
    edge = _bonnet_edge(speed) if bonnet is None else len(flow) - np.count_nonzero(bonnet, axis=0)
    if edge is None:
        return _within_bounds(flow)
    rows, columns = np.ogrid[: len(flow), : flow.shape[1]]
    road = np.minimum(rows, np.where(edge < len(flow), np.maximum(edge - 1 - RIM_CELLS, 0), len(flow))), columns
    share = np.minimum((speed + 1e-6) / (speed[road] + 1e-6), 1)
    return _within_bounds(flow[road]) * (share if bonnet is None else share * (bonnet == 0))[..., None]


def _bonnet_edge(speed: np.ndarray) -> np.ndarray | None:
    """Return the bonnet's top row in each column, or None if none shows."""
    height, width = speed.shape
    upwards = speed[: -round(ROAD_ROWS * height) - 1 : -1]
    fastest = upwards.max(0)
    depths = ((upwards > BONNET_SPEED * fastest).argmax(0) * (fastest > MIN_ROAD_CELLS)).astype(np.uint8)
    depths[depths > BONNET_ROWS * height] = 0
    if np.count_nonzero(depths) < BONNET_COLUMNS * width:
        return None
    return height - np.maximum(cv2.medianBlur(depths[None], width // 8 * 2 + 1)[0], 1).astype(int)


def _within_bounds(flow: np.ndarray) -> np.ndarray:
    middle = median_motion(flow)
    across, down = flow[..., 0] - middle[0], flow[..., 1] - middle[1]
    return cv2.merge([_shrunk(across, 0) + middle[0], _shrunk(down.T, 1).T + middle[1]])


def _shrunk(field: np.ndarray, axis: int) -> np.ndarray:
    """Lower the peaks of one component, (lines, places along it), and then raise its troughs."""
    stretch, shear = MAX_STRETCH[axis], MAX_SHEAR[axis]
    (low, high, *_), across = cv2.minMaxLoc(field[:, 1:] - field[:, :-1]), np.abs(field[1:] - field[:-1]).max()
    if -stretch <= low and high <= MAX_SQUEEZE and across <= shear:
        return field
    field = np.minimum(field, _lower_envelope(np.maximum(field, 0), MAX_SQUEEZE, stretch, shear))
    return -_lower_envelope(-field, stretch, MAX_SQUEEZE, shear)


def _lower_envelope(field: np.ndarray, rise: float, fall: float, shear: float) -> np.ndarray:
    """Return the highest field under `field` that rises and falls so much at most along rows, and `shear` across."""
    for slopes in ((rise, fall), (shear, shear)):
        places = np.arange(field.shape[1], dtype=np.float32)
        for slope in slopes:
            ramp = places * slope
            field = (np.fmin.accumulate(field - ramp, axis=1) + ramp)[:, ::-1]
        field = field.T
    return field
