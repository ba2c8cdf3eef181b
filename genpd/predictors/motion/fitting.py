"""Turns a candidate into a mover, or leaves it in the scenery. Distances are in pixels of the working size.

What is refused here is still shown, so the tests only have to keep out what would be drawn worse as a layer.
"""

import cv2
import numpy as np

from genpd.predictors.motion.fields import NEIGHBOURS, pixel_grid, size_of
from genpd.predictors.motion.mover import Mover, hull
from genpd.predictors.motion.search import (
    NOISE_LEVELS,
    SAME_SHARE,
    Candidate,
    Search,
    blend,
    mismatch,
    planes,
)
from genpd.predictors.motion.thumbnail import CELL, reduced
from genpd.predictors.motion.track import Track

FIT_PAIRS = 4  # over which the velocity is fitted: enough to even out a stride, or a bounce of the camera
OUTLIER_LEVELS, DAMPING, GROWTH_DAMPING = 15.0, 0.002, 3000.0
MIN_PIXELS, MIN_HEIGHT, MAX_ASPECT, MIN_SOLIDITY = 16, 8, 5, 0.25
MIN_UPRIGHT, MIN_ENDS = 0.12, 0.07  # the shares of its edges that show motion across and down; a painted line lacks one
SKY_SHARE = 1 / 3  # of the rows: what ends above this is a treetop or a lamp
MIN_STATURE, MAX_SLANT = 0.25, 0.6  # its height over the camera's, and the correlation of its pixels' x and y
MIN_INWARDS = 0.5  # the shift at which a thing at a side is coming in
AHEAD_CELLS, AHEAD_SHARE = 12, 0.6  # how far ahead of it to look, and the share of its speed that keeps up with it
# Its mismatch with the oldest frame, over the background's; and the same if it may be a part of something larger.
MAX_OLD_MISMATCH, MAX_PART_MISMATCH = 0.62, 0.25
SPECK_SHARE = 0.3  # of the height of its tallest part
QUICK = 8.0  # per step
TIE_LEVELS, LIMB_LEVELS = 4, 16  # mismatches this close are a tie; one this far above the usual is no scenery


def stays(search: Search, box: np.ndarray, shift: np.ndarray) -> bool:
    """Whether a box (left, top, width, height) with a backward `shift` moves along the ground, and is not leaving."""
    near_start, near_end = box[:2] < CELL, box[:2] + box[2:] > np.subtract(size_of(search.scenery_mismatch), CELL)
    is_leaving = (
        (near_start[0] and shift[0] > -MIN_INWARDS)
        or (near_end[0] and shift[0] < MIN_INWARDS)
        or ((near_start[1] or near_end[1]) and (abs(shift[0]) < 1 or abs(shift[1]) > 1))
    )
    is_aloft = box[1] + box[3] < SKY_SHARE * len(search.scenery_mismatch)
    return not (is_leaving or is_aloft) and bool(search.is_level(shift))


class MotionFit:
    """Fits one velocity and growth to a candidate's pixels, in a box around it.

    Attributes:
        motion: The velocity (x, y) and the growth so far, per step.
        ages: Of the frames that it is fitted to, in steps.
        slopes: (3, pixels): how each grey level changes with each part of `motion`.
        scenery: The box's mismatch under the motion of its surroundings, and `whole` under the whole picture's.
        rival: Whichever of those two each pixel's own mismatch is held against.
    """

    def __init__(self, track: Track, search: Search, candidate: Candidate) -> None:
        self.track, self.search, self.cells = track, search, candidate.cells
        left, top, width, height = cv2.boundingRect(candidate.cells)
        rise = 1 + height // 5
        self.cell_box = np.s_[max(0, top - rise) : top + height + rise, max(0, left - 1) : left + width + 1]
        self.box = tuple(slice(side.start * CELL, side.stop * CELL) for side in self.cell_box)
        self.corner = np.array([self.box[1].start, self.box[0].start], np.int32)
        self.ages = np.cumsum([0, *track.spans[:FIT_PAIRS]])
        self.motion = np.array([*(candidate.shift / -self.ages[1]), 0])
        self.grey = track.thumbnail(0).grey[self.box]
        self.centre = np.array(size_of(self.grey), np.float32) / 2
        self.newest = planes(track.thumbnail(0).colour[self.box])
        self.inside = cv2.resize(self.cells[self.cell_box], size_of(self.grey), interpolation=cv2.INTER_NEAREST)
        self.scenery = cv2.blur(search.scenery_mismatch[self.box], (3, 3))
        self.whole = cv2.max(cv2.blur(search.whole_mismatch[self.box], (3, 3)), self.scenery)
        self.rival = self.scenery
        across, down = (cv2.Sobel(self.grey, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
        places = pixel_grid(size_of(track.thumbnail(0).grey))[: len(across), : across.shape[1]] - self.centre
        self.slopes = np.stack([across, down, across * places[..., 0] + down * places[..., 1]]).reshape(3, -1)

    def mover(self, is_in_blob: bool) -> Mover | None:
        """Return the fitted mover, or None if the candidate is better left in the scenery."""
        weights, _ = self._compare()
        for index in (1, 2):
            self._refine(index, weights)
        weights, pixels = self._compare()
        pixels = cv2.morphologyEx(pixels, cv2.MORPH_OPEN, np.ones((3, 1), np.uint8))
        if cv2.countNonZero(pixels) < MIN_PIXELS or not self._has_its_shape(pixels) or not self._stands(pixels):
            return None
        if not stays(self.search, self._bounds(pixels), self.motion[:2] * -self.ages[1]):
            return None
        for index in range(2, len(self.ages)):
            self._refine(index, weights * pixels)
        if not self._is_no_chance_match(pixels, is_in_blob):
            return None
        silhouette = np.zeros_like(self.search.scenery_mismatch)
        silhouette[self.box] = _solid(self._with_limbs(pixels))
        outline = self._to_the_side(hull(silhouette))
        body = np.zeros(self.cells.shape, np.float32)
        body[self.cell_box] = _shares(pixels)
        velocity, growth = self.motion[:2], float(self.motion[2])
        against = velocity + self.search.whole / self.ages[1]
        return Mover(outline, silhouette, self.centre + self.corner, velocity, growth, against, body, self.cells)

    def _bounds(self, pixels: np.ndarray) -> np.ndarray:
        """Return (left, top, width, height) of a mask of the box, in the whole picture."""
        return np.add(cv2.boundingRect(pixels), [*self.corner, 0, 0])

    def _as_it_was(self, index: int, form: str) -> np.ndarray:
        """Return the box as an older frame shows it, by the motion so far. What was out of view counts as matching."""
        older, newest = (getattr(self.track.thumbnail(which), form) for which in (index, 0))
        shift, scale = self.motion[:2] * self.ages[index], 1 - self.motion[2] * self.ages[index]
        x, y = self.corner + self.centre * (1 - scale) - shift
        flags, patch = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, newest[self.box].copy()
        placement = np.array([[scale, 0, x], [0, scale, y]])
        return cv2.warpAffine(older, placement, size_of(patch), patch, flags, cv2.BORDER_TRANSPARENT)

    def _mismatch(self, index: int) -> np.ndarray:
        return mismatch(self.newest, planes(self._as_it_was(index, "colour")))

    def _compare(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each pixel favours this motion over the background's (0 to 1), and where it clearly does."""
        own = cv2.blur(blend([self._mismatch(1), self._mismatch(2)]), (3, 3)).astype(np.float32)
        # A large thing takes the flow of its surroundings with it, so a tie with that is put to the whole picture's.
        self.rival = np.where(own - TIE_LEVELS < self.scenery, self.whole, self.scenery)
        weights = np.maximum(self.rival - own, 0) / (self.rival + own + 4) * self.inside
        return weights, (self.rival > 1.5 * own + NOISE_LEVELS) * self.inside

    def _refine(self, index: int, weights: np.ndarray) -> None:
        """Take a robust Lucas-Kanade step against an older frame."""
        age = self.ages[index]
        errors = cv2.subtract(self._as_it_was(index, "grey"), self.grey, dtype=cv2.CV_32F).ravel()
        weighted = self.slopes * (weights.ravel() / (1 + np.square(errors / OUTLIER_LEVELS)))
        normal = weighted @ self.slopes.T
        damping = (DAMPING * (normal[0, 0] + normal[1, 1]) + 1) * np.array([1, 1, GROWTH_DAMPING])
        pull = weighted @ errors - [0, 0, damping[2] * self.motion[2] * age]
        self.motion += np.linalg.solve(normal + np.diag(damping), pull) / age

    def _has_its_shape(self, pixels: np.ndarray) -> bool:
        """Whether the pixels make one solid, upright thing."""
        _, _, width, height = cv2.boundingRect(pixels)
        (xx, xy), (_, yy) = (self.slopes[:2] * cv2.dilate(pixels, NEIGHBOURS).ravel()) @ self.slopes[:2].T
        return bool(
            height >= MIN_HEIGHT
            and 1 / MAX_ASPECT <= width / height <= MAX_ASPECT
            and cv2.countNonZero(pixels) >= MIN_SOLIDITY * (cv2.contourArea(hull(pixels)) + width + height)
            and xx - xy * xy / (yy + 1) >= MIN_UPRIGHT * (xx + yy + 1)
            and yy - xy * xy / (xx + 1) >= MIN_ENDS * (xx + yy + 1)
        )

    def _stands(self, pixels: np.ndarray) -> bool:
        """Whether it stands up from the road. The dashes of a line do not, and they match one another."""
        _, top, _, height = self._bounds(pixels)
        rows, spread = len(self.search.scenery_mismatch), cv2.moments(pixels, binaryImage=True)
        return bool(
            height >= MIN_STATURE * (top + height - rows / 2)
            and spread["mu11"] ** 2 <= MAX_SLANT**2 * spread["mu20"] * spread["mu02"]
        )

    def _keeps_up(self, pixels: np.ndarray) -> bool:
        """Whether optical flow has it, and what lies ahead is about as quick: then it is likely a part of that."""
        speed = self.motion[0] * -self.ages[1] - self.search.whole[0]
        speeds = (self.search.flow[..., 0] - self.search.whole[0]) / (speed or 1)
        left, top, width, height = self._bounds(pixels)
        rows = speeds[top // CELL : (top + height - 1) // CELL + 1]
        ahead = rows[:, left // CELL :: -1] if speed > 0 else rows[:, (left + width - 1) // CELL :]
        own = (speeds[self.cell_box] * _shares(pixels)).sum()
        return bool(abs(own - 1) < SAME_SHARE and np.median(ahead[:, :AHEAD_CELLS]) > AHEAD_SHARE)

    def _is_no_chance_match(self, pixels: np.ndarray, is_in_blob: bool) -> bool:
        """Whether what was in view of it fits the oldest frame too.

        A quick layer sweeps over much, and the stripes of a passing kerb or fence can seem to run inwards. So all
        that it would carry must fit, and closely if it has only just come in.
        """
        sources = self.corner[0] + np.arange(pixels.shape[1]) - self.motion[0] * self.ages[-1]
        was_in_view = (sources >= 0) & (sources < self.search.scenery_mismatch.shape[1])
        is_quick = abs(self.motion[0]) > QUICK
        is_doubtful = is_in_blob or self._keeps_up(pixels) or (is_quick and pixels[:, ~was_in_view].any())
        judged = (cv2.fillConvexPoly(pixels.copy(), hull(pixels), 1) if is_quick else pixels) * was_in_view
        old, rival = (cv2.mean(left, judged)[0] for left in (self._mismatch(len(self.ages) - 1), self.rival))
        limit = MAX_PART_MISMATCH if is_doubtful else MAX_OLD_MISMATCH
        return cv2.countNonZero(pixels * was_in_view) >= MIN_PIXELS and old < limit * rival

    def _with_limbs(self, pixels: np.ndarray) -> np.ndarray:
        """Add what touches it from above or below and is no scenery either: legs and wheels do not move rigidly."""
        left, _, width, _ = cv2.boundingRect(pixels)
        strange = np.zeros_like(pixels)
        limit = 2 * cv2.mean(self.scenery, 1 - self.inside)[0] + LIMB_LEVELS
        strange[:, left : left + width] = self.scenery[:, left : left + width] > limit
        _, labels = cv2.connectedComponents(strange | pixels)
        return (np.bincount(labels[pixels > 0], minlength=labels.max() + 1) > 0).view(np.uint8)[labels]

    def _to_the_side(self, outline: np.ndarray) -> np.ndarray:
        """Extend an outline to the side that it has just come in at: its newest part has no past to be matched with."""
        side = 0 if self.motion[0] > 0 else self.search.scenery_mismatch.shape[1] - 1
        if np.abs(outline[:, 0] - side).min() > abs(self.motion[0]) * self.ages[2] + CELL:
            return outline
        beside = np.column_stack([np.full_like(outline[:, 0], side), outline[:, 1]])
        return cv2.convexHull(np.concatenate([outline, beside])).reshape(-1, 2)


def _solid(pixels: np.ndarray) -> np.ndarray:
    """Fill a mask's narrow gaps and its holes. Drop its specks, which would stretch its outline over a neighbour."""
    closed = cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, NEIGHBOURS, iterations=2)
    parts = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    heights = [cv2.boundingRect(part)[3] for part in parts]
    kept = [part for part, height in zip(parts, heights, strict=True) if height >= SPECK_SHARE * max(heights)]
    return cv2.fillPoly(np.zeros_like(closed), kept, 1)


def _shares(pixels: np.ndarray) -> np.ndarray:
    """Return the share of a mask's pixels that lies in each cell."""
    return reduced(pixels.astype(np.float32), CELL) * (CELL**2 / cv2.countNonZero(pixels))
