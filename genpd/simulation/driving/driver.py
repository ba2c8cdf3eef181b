"""Salvucci and Gray's two-point driver (Perception 33, 2004), who sees nothing but the displayed picture."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from genpd.scenes.scene import DRIVING_MOUNT
from genpd.simulation.driving.street import Values

REACTION_S = 0.2
RANGES_M = np.array([5.0, 6.5, 8.0, 10.0, 12.5, 16.0, 20.0, 25.0, 31.0])  # the first is the near point's
HALF_VIEW_RAD = math.radians(DRIVING_MOUNT.field_of_view_deg) / 2
BEARINGS_RAD = np.linspace(-HALF_VIEW_RAD, HALF_VIEW_RAD, 361)
MAX_INTEGRATED_RAD = 0.07  # as in Salvucci's own implementation
MIN_MAGENTA = 25  # by how many levels red and blue both exceed green


class Gains(NamedTuple):
    """Tyre angle for each radian of the far angle, the near angle and its integral; and the far point's range."""

    k_far: Values
    k_near: Values
    k_integral: Values
    far_m: Values


class Steering:
    """The control law. The paper states it in changes, of which this is the sum."""

    def __init__(self, gains: Gains, interval_s: float) -> None:
        self._gains, self._interval_s = gains, interval_s
        self._integral: Values = 0.0

    def tyre_rad(self, near_rad: Values, far_rad: Values) -> Values:
        """Take the next look's angles, left-positive."""
        self._integral = self._integral + np.clip(near_rad, -MAX_INTEGRATED_RAD, MAX_INTEGRATED_RAD) * self._interval_s
        gains = self._gains
        return gains.k_far * far_rad + gains.k_near * near_rad + gains.k_integral * self._integral


class Driver:
    """Finds the line in each picture and steers by it. Where none is to be seen, the last angles stand."""

    def __init__(self, gains: Gains, interval_s: float) -> None:
        self._steering = Steering(gains, interval_s)
        self._ranges = int(np.searchsorted(RANGES_M, gains.far_m)) + 1
        self._angles_rad = 0.0, 0.0

    def tyre_rad(self, image: np.ndarray | None) -> float:
        """Return what the driver makes of a picture. If a point is hidden, the next in sight stands in for it."""
        bearings_rad = np.empty(0) if image is None else line_bearings(image)[: self._ranges]
        if len(seen := bearings_rad[np.isfinite(bearings_rad)]):
            self._angles_rad = seen[0], seen[-1]
        return float(self._steering.tyre_rad(*self._angles_rad))


def line_bearings(image: np.ndarray) -> np.ndarray:
    """Return the angle, to the left, at which a picture shows the line at each of `RANGES_M`; NaN where it does not."""
    red, green, blue = cv2.split(cv2.remap(image, *_arcs(*image.shape[:2]), cv2.INTER_LINEAR))
    bearings_rad = np.full(len(RANGES_M), np.nan)
    for index, magenta in enumerate(cv2.subtract(cv2.min(red, blue), green)):
        if magenta[peak := magenta.argmax()] >= MIN_MAGENTA:
            weights = np.maximum(magenta - magenta[peak] / 2, 0)
            patches = np.cumsum(weights == 0)
            bearings_rad[index] = np.average(BEARINGS_RAD, weights=weights * (patches == patches[peak]))
    return bearings_rad


@lru_cache(maxsize=4)
def _arcs(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the row of the ground at each range and bearing."""
    focal_px = max(width, height) / 2 / math.tan(HALF_VIEW_RAD)
    rows = (height - 1) / 2 + focal_px * DRIVING_MOUNT.height_m / np.outer(RANGES_M, np.cos(BEARINGS_RAD))
    columns = np.broadcast_to((width - 1) / 2 - focal_px * np.tan(BEARINGS_RAD), rows.shape)
    return columns.astype(np.float32), rows.astype(np.float32)
