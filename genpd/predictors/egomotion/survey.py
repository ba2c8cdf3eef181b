"""What the pictures have shown of the camera's mounting: where it heads, where its bonnet is, and how it swings."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from genpd.predictors.egomotion.camera import Camera, Grid, Pose
from genpd.predictors.egomotion.odometry import FramePair, Odometry

HEADING_PRIOR, HEADING_MEMORY_S, HEADING_PATIENCE = 2e4, 20.0, 0.3
MAX_HEADING = 0.6
BONNET_MEMORY_S, BONNET_MAX_SHARE = 30.0, 0.4
# A cell is fixed to the vehicle if holding it leaves under this share of the error of moving it, and the reverse.
CLEARLY, NOISE_LEVELS = 0.6, 0.5
MAX_LEVER, LEVER_PRIOR = 1.5, 0.01


@dataclass(frozen=True, eq=False)
class Survey:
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
    def bonnet_rows(self) -> np.ndarray | None:
        """The bonnet's top row in each column, or None if none is in view."""
        rows = round(self.grid.rows * BONNET_MAX_SHARE)
        held, moved = self.mismatches[:, : -rows - 1 : -1] + NOISE_LEVELS  # upwards from the bottom
        is_fixed = (held < CLEARLY * moved) & ~np.logical_or.accumulate(moved < CLEARLY * held)
        heights = (is_fixed * np.arange(1, len(held) + 1)[:, None]).max(axis=0).astype(np.uint8)
        heights = cv2.medianBlur(heights[None], self.grid.columns // 8 * 2 + 1)[0]  # a bonnet is wide
        return self.grid.rows - heights.astype(np.float32) if heights.any() else None

    def learned(self, camera: Camera, pair: FramePair, odometry: Odometry, moving: float) -> Self:
        """Return the survey after one more pair. `moving`, from 0 to 1, is how much it counts."""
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
        mismatches = self.mismatches + share * (cell_mismatches(camera, pair, odometry) - self.mismatches)
        heading = (self.heading + step).clip(-MAX_HEADING, MAX_HEADING)
        return type(self)(self.grid, seconds, heading, weight, swing, mismatches)


def cell_mismatches(camera: Camera, pair: FramePair, odometry: Odometry) -> np.ndarray:
    """Return each cell's error in grey levels if it is held, and if it moves as the ground does: (2, rows, columns)."""
    yaw, pitch, roll, travel, slide = odometry.motion
    fine = Grid(pair.newer.shape[1], pair.newer.shape[0], pair.grid.aspect)
    pose = Pose(yaw, pitch, roll, travel, (slide + travel * yaw / 2) / camera.focal)
    sources = camera.sources(pose, fine, fine.rays(camera.ground(fine.points)))
    moved = cv2.remap(pair.older, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    size = pair.grid.columns, pair.grid.rows
    errors = (cv2.absdiff(pair.newer, guess) for guess in (pair.older, moved))
    return np.array([cv2.resize(error, size, interpolation=cv2.INTER_AREA) for error in errors], np.float32)
