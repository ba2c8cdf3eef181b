"""Where the newest frame moves unlike the scenery around it.

Optical flow finds large things, but smooths small or quick ones away. Those are found by a sweep: the newest frame is
compared with the two before it at every steady sideways speed. Distances here are in pixels of the working size.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from genpd.predictors.motion.fields import NEIGHBOURS, length, median_motion, resize, size_of, warp
from genpd.predictors.motion.thumbnail import CELL, reduced
from genpd.predictors.motion.track import Track

REACH, MAX_CANDIDATES = 12, 6
SHIFTS = np.arange(-REACH, REACH + 1)
ROW_STEP = 2  # road users are upright, so the sweep loses little by skipping rows
NOISE_LEVELS, MAX_GAIN_LEVELS, MIN_PEAK = 6, 30, 2.0
MAX_CLIMB, MAX_SLOPE = 1.0, 0.25  # road users move along the ground: so much up or down, plus this share of sideways
SAME_SHARE = 0.4  # of a thing's speed against the whole picture: how far the flow of its parts may differ


class Candidate(NamedTuple):
    """Cells (h, w) that seem to move as one, and their backward `shift` (x, y) in the newest pair."""

    cells: np.ndarray
    shift: np.ndarray


def mismatch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the greatest difference of any colour, uint8 (H, W), between two pictures given as `planes`."""
    red, green, blue = cv2.absdiff(first, second).reshape(3, -1, first.shape[1])
    return cv2.max(cv2.max(red, green), blue)


def planes(picture: np.ndarray) -> np.ndarray:
    """Stack the colours of (H, W, 3 or 4) as (3 H, W), on which comparisons are several times quicker."""
    return np.concatenate(cv2.split(picture)[:3])


def blend(mismatches: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean of the mismatches with the two older frames."""
    return cv2.addWeighted(mismatches[0], 0.5, mismatches[1], 0.5, 0)


class Search:
    """Compares explanations of the three newest frames of a track.

    Attributes:
        flow: (h, w, 2): the newest pair's flow.
        whole: (2,): the motion of the whole picture.
        scenery_mismatch: uint8 (H, W): what the smooth flow of each pixel's surroundings explains in neither older
            frame. That leaves out most of the trail of a moving thing.
        whole_mismatch: uint8 (H, W): the same, by the motion of the whole picture.
        change: (h, w): that, around each cell.
        gains: (len(SHIFTS) + 1, h, w): how much better than the scenery each shift explains a cell, and last its flow.
    """

    def __init__(self, track: Track) -> None:
        newest, *older = (track.thumbnail(index).colour for index in range(3))
        self.newest = planes(newest)
        flows = [track.pair(index).flow for index in range(2)]
        wholes = np.cumsum([median_motion(flow) * CELL for flow in flows], axis=0)
        self.flow, self.whole = flows[0] * CELL, wholes[0]
        quick = [cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA) for picture in older]  # OpenCV warps four colours quicker
        self.scenery_mismatch = cv2.min(*self._followed(quick, [surroundings(flow) for flow in flows]))
        unmoved = (planes(_shifted(picture, *whole)) for picture, whole in zip(older, wholes, strict=True))
        self.whole_mismatch = cv2.min(*(mismatch(self.newest, picture) for picture in unmoved))
        self.change = _pooled(reduced(self.whole_mismatch, CELL))
        further = min(3, 1 + track.spans[1] / track.spans[0])
        sweeps = (
            _sweep(newest, older[0], SHIFTS, wholes[0, 1]),
            _sweep(newest, older[1], SHIFTS * further, wholes[1, 1]),
        )
        followed = blend(self._followed(quick, flows))
        self.gains = self._gains([*map(blend, zip(*sweeps, strict=True)), followed[::ROW_STEP]])
        self.gains[-1] *= self.is_level(self.flow)
        self.is_moving = self.change > 1.2 * _pooled(reduced(followed, CELL)) + 2
        self.free = np.ones(self.flow.shape[:2], np.uint8)

    def is_level(self, shifts: np.ndarray) -> np.ndarray:
        """Return whether backward `shifts` (..., 2) are about sideways, with or without the camera's bounce."""
        climb = np.minimum(np.abs(shifts[..., 1]), np.abs(shifts[..., 1] - self.whole[1]))
        return climb < MAX_CLIMB + MAX_SLOPE * np.abs(shifts[..., 0])

    def candidates(self) -> Iterator[Candidate]:
        """Yield the likeliest first, from the cells that are still `free`."""
        best = self.gains.max(0)
        # Every shift explains a plain road that something has just left, so one must stand out.
        promise = cv2.blur(best - self.gains[:-1].mean(0), (1, 3))
        for _ in range(MAX_CANDIDATES):
            _, peak, _, (x, y) = cv2.minMaxLoc(promise, self.free)
            if peak < MIN_PEAK:
                return
            candidate = self._grown(x, y, best)
            self.free[candidate.cells > 0] = 0
            yield candidate

    def _grown(self, x: int, y: int, best: np.ndarray) -> Candidate:
        """Return the cells around (x, y) that its motion explains."""
        choice = self.gains[:, max(0, y - 1) : y + 2, max(0, x - 1) : x + 2].sum((1, 2)).argmax()
        is_swept = choice < len(SHIFTS) and best[y, x] >= MIN_PEAK
        shift = np.array([SHIFTS[choice], self.whole[1]], np.float32) if is_swept else self.flow[y, x]
        apart, speed = length(self.flow - shift), length(shift - self.whole)
        gain = self.gains[:-1][np.abs(SHIFTS - shift[0]) < 1.5].max(0, initial=0)
        gain = np.maximum(gain, self.gains[-1] * (apart < 0.25 * speed + 0.3))
        is_explained = gain > np.maximum(0.2 * max(MIN_PEAK, best[y, x]), 0.5 * best)
        cells = (is_explained | (self.is_moving & (apart < SAME_SHARE * speed))).view(np.uint8) & self.free
        cells[y, x] = 1
        cells = cv2.morphologyEx(cells, cv2.MORPH_CLOSE, np.ones((3, 5), np.uint8))
        cv2.floodFill(cells, None, (x, y), 2, flags=8)
        return Candidate(cv2.dilate((cells == 2).view(np.uint8), NEIGHBOURS), shift)

    def _followed(self, older: Sequence[np.ndarray], flows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the mismatches with the two `older` frames, when each pair moves by its flow."""
        chained = flows[0], flows[0] + warp(flows[1], flows[0])
        return [mismatch(self.newest, planes(image)) for image in map(warp, older, chained)]

    def _gains(self, mismatches: Sequence[np.ndarray]) -> np.ndarray:
        """Score pixels before pooling them, so that the background of a thin thing does not count against it."""
        scenery = np.ascontiguousarray(self.scenery_mismatch[::ROW_STEP])
        ceiling = np.full_like(scenery, MAX_GAIN_LEVELS)
        gains = np.concatenate(
            [cv2.min(cv2.addWeighted(scenery, 1, left, -2, -NOISE_LEVELS), ceiling) for left in mismatches]
        )
        cells = cv2.resize(reduced(gains, ROW_STEP), None, fx=ROW_STEP / CELL, fy=1)
        return np.stack([_pooled(one) for one in cells.reshape(-1, *self.flow.shape[:2])])


def _shifted(picture: np.ndarray, across: float, down: float, margin: int = 0) -> np.ndarray:
    """Return what lies that far from each pixel, to the nearest one, with `margin` more columns on either side."""
    (width, height), left, top = size_of(picture), round(across), round(down)
    rows, columns = abs(top), abs(left) + margin
    padded = cv2.copyMakeBorder(picture, rows, rows, columns, columns, cv2.BORDER_REPLICATE)
    return padded[rows + top :, abs(left) + left :][:height, : width + 2 * margin]


def _sweep(newest: np.ndarray, older: np.ndarray, shifts: np.ndarray, down: float) -> Iterator[np.ndarray]:
    """Yield the mismatch of two pictures at each sideways shift, on every `ROW_STEP`-th row."""
    lefts = shifts.round().astype(int).tolist()
    margin = max(map(abs, lefts))
    ours, wider = planes(newest[::ROW_STEP]), planes(_shifted(older, 0, down, margin)[::ROW_STEP])
    return (mismatch(ours, wider[:, margin + left :][:, : ours.shape[1]]) for left in lefts)


def surroundings(flow: np.ndarray) -> np.ndarray:
    """Return the median flow of the 20 by 20 cells around each."""
    return resize(cv2.medianBlur(np.ascontiguousarray(flow[2::4, 2::4]), 5), size_of(flow))


_ACROSS, _DOWN = np.array([0.2, 0.6, 0.2], np.float32), np.array([0.3, 0.4, 0.3], np.float32)


def _pooled(cells: np.ndarray) -> np.ndarray:
    """Average over a small upright window."""
    return cv2.sepFilter2D(cells, cv2.CV_32F, _ACROSS, _DOWN)
