"""Aligning the ground in two frames directly. Optical flow fails on near ground, which moves far and stretches."""

import cv2
import numpy as np

from genpd.predictors.egomotion.camera import WALL_NEARNESS, Camera, Pose
from genpd.predictors.egomotion.pair import FramePair

TRAVEL_RATES = np.geomspace(0.4, 50, 22)
FINER = np.linspace(0.88, 1.12, 7)
MAX_POINTS, MIN_POINTS = 600, 50
MIN_GAIN = 0.9  # another travel replaces the flow's only if it leaves under this share of the error
MAX_ERROR_LEVELS, LIGHTING_PIXELS = 12, 15
OBSTACLE_RATIO, OBSTACLE_LEVELS = 1.5, 2.0  # by how much worse than its own flow the ground's fits an obstacle
EDGE_CELLS = 1.5


def ground_pose(camera: Camera, motion: np.ndarray) -> Pose:
    """Return the pose that a pair's yaw, pitch, roll, travel and slide come to."""
    yaw, pitch, roll, travel, slide = motion
    return Pose(yaw, pitch, roll, travel, (slide + travel * yaw / 2) / camera.focal)


def aligned_travel(camera: Camera, pair: FramePair, motion: np.ndarray, is_open: np.ndarray) -> float:
    """Return the travel that best aligns the ground ahead, given the rest of `motion`.

    Args:
        camera: The lens and mounting.
        pair: The frames.
        motion: What the flow gave.
        is_open: bool (rows, columns): the cells that the bonnet leaves free.
    """
    ground = camera.ground(pair.grid.points)
    is_ahead = is_open & (ground > WALL_NEARNESS * np.abs(pair.grid.points[0] - camera.heading[0]))
    cells = np.flatnonzero(is_ahead)
    if len(cells) < MIN_POINTS:
        return motion[3]
    cells = cells[np.linspace(0, len(cells) - 1, min(len(cells), MAX_POINTS)).astype(int)]
    rays, pixels = pair.grid.rays(ground)[:, cells], pair.pixels
    older, newer = (_detail(image) for image in (pair.older, pair.newer))

    def errors(travels: np.ndarray) -> np.ndarray:
        poses = (ground_pose(camera, np.array([*motion[:3], travel, camera.lever * motion[0]])) for travel in (0, 1))
        still, moved = (camera.projection(pose, pixels) @ rays for pose in poses)
        x, y, z = still[:, None] + travels[:, None].astype(np.float32) * (moved - still)[:, None]
        found = cv2.remap(older, x / z, y / z, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.minimum(np.abs(found - seen), MAX_ERROR_LEVELS).mean(axis=1)

    x, y, z = (camera.projection(Pose(0, 0, 0, 0, 0), pixels) @ rays)[:, None]
    seen = cv2.remap(newer, x / z, y / z, cv2.INTER_LINEAR)
    coarse = np.append(TRAVEL_RATES * (pair.end_s - pair.start_s), motion[3])
    coarse_errors = errors(coarse)
    fine = coarse[coarse_errors.argmin()] * FINER
    fine_errors = errors(fine)
    return fine[fine_errors.argmin()] if fine_errors.min() < MIN_GAIN * coarse_errors[-1] else motion[3]


def cell_mismatches(camera: Camera, pair: FramePair, motion: np.ndarray) -> np.ndarray:
    """Return each cell's error in grey levels if it is held, and if it moves as ground does: (2, rows, columns)."""
    pixels = pair.pixels
    sources = camera.sources(ground_pose(camera, motion), pixels, pixels.rays(camera.ground(pixels.points)))
    moved = cv2.remap(pair.older, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    errors = (cv2.absdiff(pair.newer, guess) for guess in (pair.older, moved))
    return np.array([cv2.resize(error, pair.grid[:2], interpolation=cv2.INTER_AREA) for error in errors], np.float32)


def free_road(camera: Camera, pair: FramePair, motion: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """Return float32 (rows, columns): 1 for the ground up to the first thing in each column that moves unlike it."""
    held, moved, followed = (cv2.blur(one, (3, 3)) for one in (*cell_mismatches(camera, pair, motion), pair.mismatch))
    is_clear_of_bonnet = cv2.erode(is_open.view(np.uint8), np.ones((5, 1), np.uint8)).view(bool)
    is_obstacle = (moved > OBSTACLE_RATIO * np.minimum(held, followed) + OBSTACLE_LEVELS) & is_clear_of_bonnet
    is_free = ~np.logical_or.accumulate(is_obstacle[::-1])[::-1] & (camera.ground(pair.grid.points) > 0)
    return cv2.GaussianBlur(is_free.astype(np.float32), (0, 0), EDGE_CELLS)


def _detail(image: np.ndarray) -> np.ndarray:
    return cv2.boxFilter(image, cv2.CV_32F, (3, 3)) - cv2.boxFilter(image, cv2.CV_32F, (LIGHTING_PIXELS,) * 2)
