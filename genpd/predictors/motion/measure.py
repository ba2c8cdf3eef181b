"""Optical flow between two frames, measured at one small size whatever the frames' own."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from genpd.predictors.motion.fields import resize, resize_flow, size_of, warp
from genpd.size import Size

WORKING_PIXELS = 256 * 160
SIDE_MULTIPLE, MIN_WORKING_SIDE, MAX_WORKING_SIDE = 32, 64, 640
FLICKER_LEVELS = 4  # a smaller change of brightness is ordinary auto-exposure
CELL = 4  # working pixels along the side of one cell of a motion field


class Thumbnail(NamedTuple):
    """A frame as motion is measured on it: uint8 grey at the working size, and float32 RGB (0 to 255) per cell."""

    grey: np.ndarray
    cells: np.ndarray


class Effort(NamedTuple):
    """Settings of DIS (Kroeger et al., 2016), which runs on the working size divided by `reduction`."""

    reduction: int
    patch_stride: int
    refinements: int


FINE = Effort(reduction=1, patch_stride=4, refinements=1)
COARSE = Effort(reduction=2, patch_stride=5, refinements=0)
DESCENT_ITERATIONS = 8


def working_size(size: Size) -> Size:
    """Return the size at which motion is measured in frames of `size`: a fixed area, and about their shape."""
    scale = math.sqrt(WORKING_PIXELS / (size.width * size.height))
    sides = (round(side * scale / SIDE_MULTIPLE) * SIDE_MULTIPLE for side in size)
    return Size(*(min(max(side, MIN_WORKING_SIDE), MAX_WORKING_SIDE) for side in sides))


def cell_grid(image: np.ndarray) -> Size:
    """Return the number of cells across and down a picture of the working size."""
    return Size(image.shape[1] // CELL, image.shape[0] // CELL)


def make_thumbnail(pixels: np.ndarray) -> Thumbnail:
    """Reduce a uint8 RGB picture (H, W, 3)."""
    small = resize(pixels, working_size(size_of(pixels)))
    return Thumbnail(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), resize(small, cell_grid(small)).astype(np.float32))


def measure_flow(newer: np.ndarray, older: np.ndarray, effort: Effort) -> np.ndarray:
    """Return where each cell of the grey picture `newer` was in `older`: float32 (h, w, 2), in cells."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchStride(effort.patch_stride)
    dis.setVariationalRefinementIterations(effort.refinements)
    dis.setGradientDescentIterations(DESCENT_ITERATIONS)
    flow = dis.calc(_reduced(newer, effort.reduction), _reduced(older, effort.reduction), None)  # type: ignore[call-overload]
    return resize_flow(flow, cell_grid(newer))


def mismatch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean absolute difference of two grey pictures in each cell: float32 (h, w), in grey levels."""
    return resize(cv2.absdiff(first, second).astype(np.float32), cell_grid(first))


def without_flicker(newer: np.ndarray, older: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return the grey picture `older`, brought to the brightness of `newer` if the whole scene's has jumped."""
    grid = cell_grid(newer)
    target, source = resize(newer, grid).astype(np.float32), warp(resize(older, grid), flow).astype(np.float32)
    if abs(np.median(target[::2, ::2] - source[::2, ::2])) < FLICKER_LEVELS:
        return older
    gain = (target.std() + 1) / (source.std() + 1)
    return cv2.addWeighted(older, float(gain), older, 0, float(target.mean() - gain * source.mean()))


def likeness(newer: np.ndarray, older: np.ndarray, flow: np.ndarray) -> float:
    """Return the correlation of two grey pictures' detail once `flow` has aligned them: near 0 across a cut."""
    aligned = _reduced(newer, 2), warp(_reduced(older, 2), flow)
    first, second = (cv2.Laplacian(image, cv2.CV_32F, ksize=3).ravel() for image in aligned)
    return float(first @ second) / (math.sqrt(float(first @ first) * float(second @ second)) + 1)


def _reduced(image: np.ndarray, factor: int) -> np.ndarray:
    return resize(image, Size(image.shape[1] // factor, image.shape[0] // factor))
