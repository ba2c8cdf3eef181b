"""Frames at the one small size on which motion is measured, whatever their own."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from genpd.core.size import Size
from genpd.predictors.motion.fields import resize, size_of

WORKING_PIXELS = 256 * 160
SIDE_MULTIPLE, MIN_WORKING_SIDE, MAX_WORKING_SIDE = 32, 64, 640
CELL = 4  # working pixels along the side of one cell of a motion field


class Thumbnail(NamedTuple):
    """A frame as motion is measured on it: uint8 RGB and grey at the working size, and float32 RGB per cell."""

    colour: np.ndarray
    grey: np.ndarray
    cells: np.ndarray


def working_size(size: Size) -> Size:
    """Return the size at which motion is measured in frames of `size`: a fixed area, and about their shape."""
    scale = math.sqrt(WORKING_PIXELS / (size.width * size.height))
    sides = (round(side * scale / SIDE_MULTIPLE) * SIDE_MULTIPLE for side in size)
    return Size(*(min(max(side, MIN_WORKING_SIDE), MAX_WORKING_SIDE) for side in sides))


def reduced(image: np.ndarray, factor: int) -> np.ndarray:
    """Average (H, W, ...) over squares of `factor` pixels."""
    return resize(image, Size(image.shape[1] // factor, image.shape[0] // factor))


def make_thumbnail(pixels: np.ndarray) -> Thumbnail:
    """Reduce a uint8 RGB picture (H, W, 3)."""
    small = resize(pixels, working_size(size_of(pixels)))
    return Thumbnail(small, cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), reduced(small, CELL).astype(np.float32))
