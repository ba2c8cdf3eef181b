"""A thing that moves against the scenery, such as a crossing cyclist. Distances are in pixels of the working size."""

from typing import NamedTuple

import cv2
import numpy as np

from genpd.predictors.motion.fields import length, median_motion, warp
from genpd.predictors.motion.thumbnail import CELL

# A thing needs no layer if the scenery's warp misses it by less than this in a step, or by less than these shares both
# of its speed against the whole picture and of its width.
MIN_LAG, MIN_LAG_SHARE, WIDTH_SHARE = 0.5, 0.5, 0.35


class Mover(NamedTuple):
    """A thing in the newest frame.

    Attributes:
        outline: int32 (N, 2): the corners of a convex polygon around it.
        silhouette: uint8 (H, W): 1 where it surely is. The rest of its outline may be background.
        centre: (2,): the point that it grows from.
        velocity: (2,), per step, pointing forwards.
        growth: Its relative gain in size per step.
        relative_velocity: (2,): its velocity against the whole picture.
        body: (h, w): the share of it that lies in each cell.
        cells: uint8 (h, w): where the measured flow is its own, or is disturbed by it.
    """

    outline: np.ndarray
    silhouette: np.ndarray
    centre: np.ndarray
    velocity: np.ndarray
    growth: float
    relative_velocity: np.ndarray
    body: np.ndarray
    cells: np.ndarray

    @property
    def area(self) -> int:
        return cv2.countNonZero(self.silhouette)

    def is_missed_by(self, flow: np.ndarray, steps: float) -> bool:
        """Whether a backward `flow` (h, w, 2), in cells, would draw it far from where it is `steps` ahead."""
        arrival = np.full_like(flow, self.velocity * steps / CELL)
        drawn = (median_motion(flow) - warp(flow, arrival)) * (CELL / steps)
        lag = (length(drawn - self.relative_velocity) * self.body).sum()
        width = np.ptp(self.outline[:, 0])
        tolerance = min(MIN_LAG_SHARE * length(self.relative_velocity), WIDTH_SHARE * width / steps)
        return bool(lag > max(MIN_LAG, tolerance))


def hull(pixels: np.ndarray) -> np.ndarray:
    """Return the convex outline of a mask: the plain parts of a thing show no motion of their own."""
    return cv2.convexHull(cv2.findNonZero(pixels)).reshape(-1, 2)
