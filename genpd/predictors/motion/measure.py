"""What two frames say about the motion between them."""

import math
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from torch import Tensor

from genpd.predictors.motion.fields import resize_flow, size_of, warp
from genpd.predictors.motion.thumbnail import CELL, reduced

PATCH_STRIDE, DESCENT_ITERATIONS = 5, 8
LIGHTING_PIXELS = 13  # a change of brightness wider than this is not taken for motion
WINDOW_CELLS, MAX_CORRECTION_CELLS = 5, 0.4
PLAIN_TEXTURE, ONE_WAY_TEXTURE = 2.0, 0.02  # these hold the correction back on plain cells, and along an edge
FLASH = 0.06  # a smaller relative change of brightness is ordinary auto-exposure
DARK_LEVELS = 8.0  # keeps ratios of brightness finite
FAINT_TEXTURE = 30.0  # the squared gradient at which a cell gets half a vote

Field = TypeVar("Field", np.ndarray, Tensor)


class Pair(NamedTuple):
    """Two frames, measured on the newer one's grid of cells.

    Attributes:
        flow: (h, w, 2): where each cell was in the older frame, in cells.
        evidence: (4, h, w), from grey levels: the mean squared gradient across and down, then the mean mismatch that
            is left by the flow, and by no motion at all.
        travel: How far the textured cells moved on average, in cells.
        likeness: The correlation of the frames' detail once they are aligned: near 0 across a cut.
    """

    flow: np.ndarray
    evidence: np.ndarray
    travel: float
    likeness: float


def measure_pair(newer: np.ndarray, older: np.ndarray) -> Pair:
    """Measure two uint8 grey pictures of the working size."""
    flow = _rough_flow(newer, older)
    aligned = warp(older, flow)
    brightening = _brightening(newer, aligned)
    if abs(brightening) > FLASH:  # a change of contrast misleads every measurement
        older = cv2.addWeighted(older, 1 + brightening, older, 0, brightening * DARK_LEVELS)
        flow = _rough_flow(newer, older)
        aligned = warp(older, flow)
    moved, still = (_mismatch(newer, guess) for guess in (aligned, older))
    across, down = (cv2.Sobel(newer, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    products = across * across, down * down, across * down, across * moved, down * moved
    moments = [reduced(product, CELL) for product in products]
    evidence = np.stack([*moments[:2], *(reduced(np.abs(mismatch), CELL) for mismatch in (moved, still))])
    flow = flow + _correction(moments)
    travel = _travel(flow, moments[0] + moments[1])
    return Pair(flow, evidence, travel, _likeness(newer, aligned))


def confidence(texture: Field) -> Field:
    """Return how much each cell's flow counts, from 0.01 to 1, given its mean squared gradient in that direction."""
    return (texture + FAINT_TEXTURE / 100) / (texture + FAINT_TEXTURE)


def _rough_flow(newer: np.ndarray, older: np.ndarray) -> np.ndarray:
    """Run DIS (Kroeger et al., 2016) at half the working size, which finds large motion quickly."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchStride(PATCH_STRIDE)
    dis.setVariationalRefinementIterations(0)
    dis.setGradientDescentIterations(DESCENT_ITERATIONS)
    flow = dis.calc(reduced(newer, 2), reduced(older, 2), None)  # type: ignore[call-overload]
    return resize_flow(flow, size_of(newer[::CELL, ::CELL]))


def _mismatch(newer: np.ndarray, guess: np.ndarray) -> np.ndarray:
    difference = cv2.subtract(guess, newer, dtype=cv2.CV_32F)
    return difference - cv2.blur(difference, (LIGHTING_PIXELS, LIGHTING_PIXELS))


def _correction(moments: list[np.ndarray]) -> np.ndarray:
    """Take one Lucas-Kanade step, from each cell's products of the gradients (x, y) and the mismatch (t)."""
    xx, yy, xy, xt, yt = (cv2.GaussianBlur(moment, (WINDOW_CELLS, WINDOW_CELLS), 0) for moment in moments)
    damping = PLAIN_TEXTURE + ONE_WAY_TEXTURE * (xx + yy)
    xx, yy = xx + damping, yy + damping
    determinant = (xx * yy - xy * xy) * CELL
    step = cv2.merge([(xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant])
    return step.clip(-MAX_CORRECTION_CELLS, MAX_CORRECTION_CELLS)


def _travel(flow: np.ndarray, texture: np.ndarray) -> float:
    weights = np.sqrt(texture).ravel()
    return float((weights @ np.abs(flow).reshape(-1, 2)).sum() / (weights.sum() + 1))


def _brightening(newer: np.ndarray, aligned: np.ndarray) -> float:
    now, before = (reduced(image, 2 * CELL) + np.float32(DARK_LEVELS) for image in (newer, aligned))
    ratios = np.sort(now / before, axis=None)
    quarter = len(ratios) // 4
    return float(ratios[quarter:-quarter].mean()) - 1


def _likeness(newer: np.ndarray, aligned: np.ndarray) -> float:
    first, second = (cv2.Laplacian(reduced(image, 2), cv2.CV_32F, ksize=3).ravel() for image in (newer, aligned))
    return float(first @ second) / (math.sqrt(float(first @ first) * float(second @ second)) + 1)
