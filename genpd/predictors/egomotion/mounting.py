"""What the pictures have shown of the camera's mounting: where it heads, where its bonnet is, and how it swings."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from genpd.predictors.egomotion.camera import Camera, Grid
from genpd.predictors.egomotion.ground import cell_mismatches
from genpd.predictors.egomotion.odometry import Odometry
from genpd.predictors.egomotion.pair import FramePair

HEADING_PRIOR, HEADING_MEMORY_S, HEADING_PATIENCE = 2e4, 20.0, 0.3
MAX_HEADING = 0.6
BONNET_MEMORY_S, BONNET_MAX_SHARE = 30.0, 0.4
# A cell is fixed to the vehicle if holding it leaves under this share of the error of moving it, and the reverse.
CLEARLY, NOISE_LEVELS = 0.4, 0.5
MAX_LEVER, LEVER_PRIOR = 1.5, 0.01


@dataclass(frozen=True, eq=False)
class Mounting:
    """Running estimates for one grid.

    Attributes:
        grid: The cells that they are about.
        seconds: How long the vehicle has been seen moving.
        heading: The point that it drives towards, (2,).
        heading_weight: The inverse of that point's covariance, (2, 2).
        swing: The sums of yaw squared, and of yaw times the ground's slide.
        mismatches: (2, rows, columns): each cell's mean error in grey levels if it is held, and if it moves as ground.
    """

    grid: Grid
    seconds: float
    heading: np.ndarray
    heading_weight: np.ndarray
    swing: np.ndarray
    mismatches: np.ndarray

    @classmethod
    def untrained(cls, grid: Grid) -> Self:
        mismatches = np.zeros((2, grid.rows, grid.columns), np.float32)
        return cls(grid, 0.0, np.zeros(2), np.zeros((2, 2)), np.zeros(2), mismatches)

    def camera(self, focal: float) -> Camera:
        lever = np.clip(self.swing[1] / (self.swing[0] + LEVER_PRIOR), 0, MAX_LEVER)
        return Camera(focal, (float(self.heading[0]), float(self.heading[1])), float(lever))

    @cached_property
    def is_open(self) -> np.ndarray:
        """Which cells show the world and not the bonnet: bool (rows, columns)."""
        rows = round(self.grid.rows * BONNET_MAX_SHARE)
        held, moved = self.mismatches[:, : -rows - 1 : -1] + NOISE_LEVELS  # upwards from the bottom
        is_fixed = (held < CLEARLY * moved) & ~np.logical_or.accumulate(moved < CLEARLY * held)
        heights = (is_fixed * np.arange(1, len(held) + 1)[:, None]).max(axis=0).astype(np.uint8)
        heights = cv2.medianBlur(heights[None], self.grid.columns // 8 * 2 + 1)[0]  # a bonnet is wide
        middle = heights[self.grid.columns // 2]  # and is highest there, unlike a barrier that keeps pace beside it
        return np.arange(self.grid.rows)[::-1, None] >= (np.minimum(heights, middle) + 1) * (middle > 0)

    def learned(self, camera: Camera, pair: FramePair, odometry: Odometry, moving: float) -> Self:
        """Return the mounting after one more pair. `moving`, from 0 to 1, is how much it counts."""
        duration_s = pair.end_s - pair.start_s
        counted_s = duration_s * moving
        seconds = self.seconds + counted_s
        # Early fits were made about a wrong heading, so memory starts short.
        memory_s = min(HEADING_MEMORY_S, HEADING_PATIENCE * seconds + duration_s)
        weight = self.heading_weight * math.exp(-counted_s / memory_s) + moving * odometry.heading_equations[:, :2]
        step = np.linalg.solve(weight + HEADING_PRIOR * np.eye(2), moving * odometry.heading_equations[:, 2])
        yaw, *_, slide = odometry.motion
        swing = self.swing * math.exp(-counted_s / HEADING_MEMORY_S) + np.array([yaw, slide]) * yaw / duration_s
        share = np.float32(counted_s / (min(seconds, BONNET_MEMORY_S) + duration_s))
        mismatches = self.mismatches + share * (cell_mismatches(camera, pair, odometry.motion) - self.mismatches)
        heading = (self.heading + step).clip(-MAX_HEADING, MAX_HEADING)
        return type(self)(self.grid, seconds, heading, weight, swing, mismatches)
