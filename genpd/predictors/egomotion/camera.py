"""A pinhole camera over flat ground, in units that pictures alone can measure.

Picture coordinates are fractions of the picture's width from its centre, x right and y down. A rotation is given as the
shift that it causes, which is its angle times the focal length. Travel is given in camera heights over the focal
length. Neither changes when the estimate of the lens does.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

DEFAULT_FOCAL = 0.75  # a field of view of 67 degrees
MIN_DEPTH = 0.1  # keeps what is beside or behind the earlier camera off its picture
WALL_NEARNESS = 0.35  # the camera's height over the distance to whatever lines a street


class Pose(NamedTuple):
    """A later camera, seen from an earlier one: turned left, nose down and rolled right; moved ahead and left."""

    yaw: float
    pitch: float
    roll: float
    ahead: float
    left: float


class Grid(NamedTuple):
    """The cells of a flow field that covers a picture `aspect` times as high as it is wide."""

    columns: int
    rows: int
    aspect: float

    @property
    def cell(self) -> np.ndarray:
        """A cell's width and height, (2,)."""
        return np.array([1 / self.columns, self.aspect / self.rows], np.float32)

    @property
    def points(self) -> np.ndarray:
        """The cells' centres, read-only (2, rows, columns)."""
        return _centres(self)

    def rays(self, inverse_depth: np.ndarray) -> np.ndarray:
        """Return each cell's x, y, 1 and inverse depth: (4, cells)."""
        return np.array([*self.points, np.ones_like(inverse_depth), inverse_depth], np.float32).reshape(4, -1)

    def is_like(self, other: "Grid") -> bool:
        """Return whether both are of one view, at whatever resolution."""
        return self[:2] == other[:2] and abs(self.aspect - other.aspect) < 0.02


@lru_cache(maxsize=8)
def _centres(grid: Grid) -> np.ndarray:
    steps = (np.arange(count, dtype=np.float32) - (count - 1) / 2 for count in (grid.columns, grid.rows))
    points = np.stack(np.meshgrid(*steps)) * grid.cell[:, None, None]
    points.flags.writeable = False
    return points


@dataclass(frozen=True)
class Camera:
    """A lens and its mounting.

    Attributes:
        focal: The focal length.
        heading: The point that the vehicle drives towards, which lies on the horizon.
        lever: How far the camera is ahead of the point that the vehicle turns about, in camera heights.
    """

    focal: float = DEFAULT_FOCAL
    heading: tuple[float, float] = (0.0, 0.0)
    lever: float = 0.0

    @cached_property
    def axes(self) -> np.ndarray:
        """The vehicle's forward, left and up directions in the camera's frame, as the rows of (3, 3)."""
        x, y, z = np.array([*self.heading, self.focal]) / np.linalg.norm([*self.heading, self.focal])
        level = np.hypot(y, z)
        up = np.array([0, -z, y]) / level
        return np.array([[x, y, z], [-level, x * y / level, x * z / level], up])

    def ground(self, points: np.ndarray) -> np.ndarray:
        """Return the ground's inverse depth at `points` (2, ...), which is 0 from the horizon up."""
        return np.maximum(points[1] - np.float32(self.heading[1]), 0)

    def turning(self, points: np.ndarray) -> np.ndarray:
        """Return the backward flow at `points` (2, N) of a small yaw, pitch and roll: (3, 2, N)."""
        x, y = points / self.focal
        about_camera = np.array([[-x * y, -1 - y * y], [1 + x * x, x * y], [-y, x]])
        return np.tensordot(self.axes[::-1], about_camera, 1).astype(np.float32)

    def projection(self, pose: Pose, grid: Grid) -> np.ndarray:
        """Return float32 (3, 4), which takes a ray of the picture at `pose` to its cell in the earlier one."""
        forward, left, _ = self.axes
        rotation = cv2.Rodrigues(np.array(pose[:3]) @ self.axes[::-1] / self.focal)[0]
        travel = (pose.ahead * forward + pose.left * left) * self.focal / forward[2]
        width, height = grid.cell.tolist()
        centre_x, centre_y = (grid.columns - 1) / 2 / self.focal, (grid.rows - 1) / 2 / self.focal
        lens = np.array([[1 / width, 0, centre_x], [0, 1 / height, centre_y], [0, 0, 1 / self.focal]])
        return (lens @ np.column_stack([rotation * (1, 1, self.focal), travel])).astype(np.float32)

    def sources(self, pose: Pose, grid: Grid, rays: np.ndarray) -> np.ndarray:
        """Return where the `rays` of the picture at `pose` lie in the earlier picture: (rows, columns, 2), in cells."""
        x, y, z = (self.projection(pose, grid) @ rays).reshape(3, grid.rows, grid.columns)
        np.maximum(z, MIN_DEPTH, out=z)
        return cv2.merge([x / z, y / z])
