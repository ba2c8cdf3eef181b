"""Warps and fades a picture: with OpenCV for display, and with torch for training."""

import cv2
import numpy as np
import torch
from torch import Tensor

from genpd.predictors.motion.fields import resize, size_of, warp
from genpd.predictors.motion.network import Strokes
from genpd.predictors.motion.thumbnail import CELL
from genpd.predictors.motion.transport import enlarge, sample

WASH_OFFSET = 64  # bytes are far quicker than floats, and this lets them hold a wash that darkens


def draw(pixels: np.ndarray, flow: np.ndarray, strength: np.ndarray, wash: np.ndarray) -> np.ndarray:
    """Draw one future frame from uint8 `pixels` (H, W, 3), given its `Strokes` as arrays (h, w, C)."""
    size = size_of(pixels)
    strength = resize(cv2.cvtColor(cv2.convertScaleAbs(strength, alpha=255), cv2.COLOR_GRAY2RGB), size)
    wash = resize(cv2.convertScaleAbs(np.maximum(wash * 255 + WASH_OFFSET, 0)), size)
    picture = warp(pixels, flow)
    cv2.multiply(picture, strength, picture, scale=1 / 255)
    return cv2.addWeighted(picture, 1, wash, 1, -WASH_OFFSET, picture)


def draw_differentiably(pictures: Tensor, strokes: Strokes) -> Tensor:
    """Draw the future frames from `pictures` (N, C, H, W) of the working size."""
    flow, strength, wash = (enlarge(field, CELL) for field in (strokes.flow * CELL, strokes.strength, strokes.wash))
    return torch.addcmul(wash, strength, sample(pictures, flow))
