"""Warps and fades a picture: with OpenCV for display, and with torch for training."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genpd.predictors.motion.fields import resize, size_of, warp
from genpd.predictors.motion.measure import CELL
from genpd.predictors.motion.network import Strokes
from genpd.predictors.motion.transport import sample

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
    # Bilinear enlargement as two matrix products, whose gradient is several times quicker than `interpolate`'s.
    rows, columns = (
        functional.interpolate(torch.eye(side, device=pictures.device)[None], side * CELL, mode="linear")[0]
        for side in strokes.flow.shape[-2:]
    )
    flow, strength, wash = (
        rows.T @ (field @ columns) for field in (strokes.flow * CELL, strokes.strength, strokes.wash)
    )
    return torch.addcmul(wash, strength, sample(pictures, flow))
