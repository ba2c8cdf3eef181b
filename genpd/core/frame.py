"""A picture and its time."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from genpd.core.errors import InputError, PredictionError
from genpd.core.size import Size

if TYPE_CHECKING:
    from torch import Tensor

CHROMA_SCALE = 224 / 255  # from full range to video's
FINE_PIXELS = 1920 * 1080  # in so large a picture, the four pixels of a block are all but one colour


class Frame:
    """An RGB picture and its time, in whichever form it came. The other form is made on first use.

    Args:
        image: uint8 array (H, W, 3), or float tensor (3, H, W) in [0, 1].
        time_s: When it was captured or, for a prediction, the time that it depicts.
    """

    def __init__(self, image: "np.ndarray | Tensor", time_s: float) -> None:
        self.image = image
        self.time_s = time_s

    @property
    def size(self) -> Size:
        height, width = self.image.shape[:2] if isinstance(self.image, np.ndarray) else self.image.shape[1:]
        return Size(width, height)

    @cached_property
    def pixels(self) -> np.ndarray:
        """The picture as uint8 (H, W, 3), rounded."""
        if isinstance(self.image, np.ndarray):
            return self.image
        planes = self.image.detach().float().cpu().contiguous().numpy()
        require_finite(sum(cv2.sumElems(plane)[0] for plane in planes))
        return cv2.merge([cv2.addWeighted(plane, 255, plane, 0, 0, dtype=cv2.CV_8U) for plane in planes])

    @cached_property
    def tensor(self) -> "Tensor":
        """The picture as float32 (3, H, W) in [0, 1]."""
        import torch  # only here, so that a vehicle needs none

        if not isinstance(self.image, np.ndarray):
            return self.image.float()
        return torch.from_numpy(np.stack(cv2.split(self.image))).float().div_(255)


def require_finite(total: float) -> None:
    """Refuse frames whose sum is NaN or infinite: rounding to 8 bits would turn them into a plausible black."""
    if not math.isfinite(total):
        raise PredictionError(
            "The frames contain NaN or infinity. Check the weights and the input; "
            "if the model runs in 16 bits, set `model.dtype` to float32."
        )


def checked_image(image: np.ndarray) -> np.ndarray:
    """Return a picture, or refuse what is not uint8 RGB (H, W, 3) of a legal size."""
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] == 3):
        found = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise InputError(f"A frame must be a uint8 RGB array (H, W, 3), not {found}.")
    Size(image.shape[1], image.shape[0]).checked("The stream")
    return image


def checked_time(t_s: float) -> float:
    """Refuse a time that is not a finite number."""
    if not math.isfinite(t_s):
        raise InputError(f"A time must be a finite number of seconds, not {t_s}.")
    return float(t_s)


def to_i420(image: np.ndarray) -> np.ndarray:
    """Convert uint8 RGB (H, W, 3) with even sides to BT.601 I420 planes (1.5 H, W), quicker than FFmpeg does."""
    planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    if image.shape[0] * image.shape[1] >= FINE_PIXELS:
        return planes
    # OpenCV takes each block's colour from one corner, so the colour planes are made again from the blocks' means.
    _, red, blue = cv2.split(cv2.cvtColor(cv2.resize(image, None, None, 0.5, 0.5, cv2.INTER_AREA), cv2.COLOR_RGB2YCrCb))
    for plane, chroma in zip(planes[len(image) :].reshape(2, *blue.shape), (blue, red), strict=True):
        cv2.convertScaleAbs(chroma, plane, CHROMA_SCALE, 128 * (1 - CHROMA_SCALE))
    return planes
