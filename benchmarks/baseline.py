"""The textbook extrapolation that the motion predictors' error and time are stated against."""

import cv2
import numpy as np
import torch
from torch import Tensor


def plain_dis(context: Tensor, horizon: int) -> Tensor:
    """Measure full-size DIS flow between the last two frames, and follow it once more for each future frame.

    Args:
        context: One clip of float RGB in [0, 1], (1, T, 3, H, W).
        horizon: How many frames to predict.

    Returns:
        Float RGB in [0, 1], (1, horizon, 3, H, W).
    """
    older, newest = context[0, -2:].mul(255).round().to(torch.uint8).movedim(1, -1).contiguous().numpy()
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    backwards = estimator.calc(cv2.cvtColor(newest, cv2.COLOR_RGB2GRAY), cv2.cvtColor(older, cv2.COLOR_RGB2GRAY), None)
    rows, columns = np.indices(newest.shape[:2], np.float32)
    origins = cv2.merge([columns, rows])

    def read(image: np.ndarray) -> np.ndarray:
        return cv2.remap(image, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    future = np.empty((horizon, *newest.shape), np.uint8)
    for frame in future:
        origins += read(backwards)
        frame[:] = read(newest)
    return torch.from_numpy(future).movedim(-1, 1)[None] / 255
