"""Road users that cross the picture, carried whole.

A velocity field that stays in place suits a road or a wall. It ends where a crossing vehicle does, though, so it
squashes that vehicle against its own front edge until nothing of it is left.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from genpd.predictors.motion.fields import size_of, warp
from genpd.predictors.motion.track import Track

# Speeds are in cells per step, against the picture's middle speed.
MIN_SPEED, MIN_AREA_CELLS, MAX_EACH_WAY = 0.5, 12, 3
MIN_FIT, NOISE_LEVELS = 1.2, 0.5  # how much better than no motion its flow must explain the newest pair
LOOK_AHEAD_CELLS = 10
# As shares of its speed: the most that the scenery ahead may have, and the most that it may change by in a step.
MAX_SPEED_AHEAD, MAX_CHANGE = 0.35, 0.5
MAX_SLOPE, SLOPE_MARGIN = 0.15, 0.06  # what also climbs or sinks is coming or going, and the field suits that
TAKE_OVER_CELLS = 1.0, 2.5  # over these distances, the carried picture replaces the warped one


class Crosser(NamedTuple):
    """`cover` (h, w) is 1 on its cells in the newest frame. `velocity` (x, y) points forwards, in cells per step."""

    cover: np.ndarray
    velocity: np.ndarray


def find_crossers(track: Track) -> list[Crosser]:
    """Find the largest regions that move steadily sideways, into scenery that does not."""
    if track.pairs < 2:
        return []
    newest, spans = track.pair(0), track.spans
    across = newest.flow[..., 0] / np.float32(-spans[0])
    background = _middle(across[::2, ::2])
    if abs(background) > MIN_SPEED:  # in a turn, much of the scenery would pass for one
        return []
    moved, still = (cv2.blur(mismatch, (3, 3)) for mismatch in newest.evidence[2:])
    fits, found = still > MIN_FIT * moved + NOISE_LEVELS, []
    for direction in (1, -1):
        for cells, speed in _regions(direction * (across - background), fits, direction):
            now = np.median(newest.flow[cells], axis=0) / -spans[0]
            before = np.median(warp(track.pair(1).flow, newest.flow)[cells], axis=0) / -spans[1]
            velocity = (now + before) / 2
            if abs(now[0] - before[0]) < MAX_CHANGE * speed and abs(velocity[1]) < MAX_SLOPE * speed - SLOPE_MARGIN:
                found.append(Crosser(_filled(cells), velocity))
    return found


def _regions(speeds: np.ndarray, fits: np.ndarray, direction: int) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the mask and the speed of each quick region that has slow cells ahead of it."""
    quick = fits & (speeds > MIN_SPEED)
    if np.count_nonzero(quick) < MIN_AREA_CELLS:
        return
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(quick.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 5)))
    )
    for label in np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:MAX_EACH_WAY] + 1:
        left, top, width, height, area = stats[label]
        rows = speeds[top : top + height]
        ahead = (rows[:, left + width :] if direction > 0 else rows[:, :left][:, ::-1])[:, :LOOK_AHEAD_CELLS]
        if area >= MIN_AREA_CELLS and ahead.shape[1] >= LOOK_AHEAD_CELLS // 2:
            cells = labels == label
            speed = _middle(speeds[cells])
            if _middle(ahead) < MAX_SPEED_AHEAD * speed:
                yield cells, speed


def _middle(values: np.ndarray) -> float:
    """Return the median, several times sooner than `np.median` does for so few."""
    return float(np.sort(values, axis=None)[values.size // 2])


def _filled(cells: np.ndarray) -> np.ndarray:
    """Return a region's convex hull: the plain parts of a vehicle show no motion of their own."""
    cover = np.zeros(cells.shape, np.float32)
    return cv2.fillConvexPoly(cover, cv2.convexHull(cv2.findNonZero(cells.view(np.uint8))), 1)


def carry(picture: np.ndarray, newest: np.ndarray, crosser: Crosser, steps: float) -> None:
    """Draw a crosser from the `newest` frame onto a `picture` (H, W, 3) that lies `steps` ahead."""
    shift = crosser.velocity * steps
    cover = crosser.cover * np.float32(np.interp(abs(shift[0]), TAKE_OVER_CELLS, (0, 1)))
    scale = np.array(size_of(picture)) / size_of(cover)
    left, top, width, height = cv2.boundingRect(crosser.cover.astype(np.uint8))
    corners = (np.array([[left - 1, top - 1], [left + width + 1, top + height + 1]]) + shift) * scale
    start, end = corners.round().clip(0, size_of(picture)).astype(int)
    patch = picture[start[1] : end[1], start[0] : end[0]]
    if patch.size:
        offset = shift * scale - start
        alpha = cv2.warpAffine(cover, np.column_stack([np.diag(scale), offset + (scale - 1) / 2]), size_of(patch))
        placement = np.column_stack([np.eye(2), offset])
        moved = cv2.warpAffine(newest, placement, size_of(patch), borderMode=cv2.BORDER_REPLICATE)
        patch[:] = cv2.blendLinear(moved, patch, alpha, 1 - alpha)
