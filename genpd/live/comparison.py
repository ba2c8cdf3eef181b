"""The delayed feed beside its prediction, and the error of each."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from genpd.core.size import Size
from genpd.display.shown import Shown
from genpd.metrics.pixels import mad

MAX_DELAY_MS = 4000  # frames on their way are held in memory; at 240 FPS this is also about the longest horizon


class Errors(NamedTuple):
    """The MAD of each picture against the true frame, 0 to 255."""

    delayed: float
    predicted: float


class Comparison(NamedTuple):
    """What an operator sees at one time, without prediction and with it."""

    delayed: Shown
    predicted: Shown

    @classmethod
    def of(cls, shown: Shown, size: Size) -> Self:
        """Split a display's picture, and crop off what `padded` added to frames of `size`."""
        if shown.image is not None and shown.real is not None and shown.image.shape[1::-1] != size:
            region = np.s_[: size.height, : size.width]
            find_unseen = partial(_cropped_unseen, shown, region) if shown.is_prediction else None
            image, real = (np.ascontiguousarray(one[region]) for one in (shown.image, shown.real))
            shown = replace(shown, image=image, real=real, find_unseen=find_unseen)
        return cls(replace(shown.held(), fault=None), shown)

    def errors(self, truth: np.ndarray) -> Errors | None:
        """Score both pictures; None until frames of the true one's size have arrived."""
        images = [shown.image for shown in self if shown.image is not None and shown.image.shape == truth.shape]
        return Errors(*(mad(image, truth) for image in images)) if len(images) == len(self) else None


def padded(frame: np.ndarray, size_multiple: int) -> np.ndarray:
    """Extend a frame to a size that a predictor takes."""
    below, beside = (-side % size_multiple for side in frame.shape[:2])
    return np.pad(frame, ((0, below), (0, beside), (0, 0)), mode="edge") if below or beside else frame


def _cropped_unseen(shown: Shown, region: tuple[slice, slice]) -> np.ndarray | None:
    return None if shown.unseen is None else shown.unseen[region]
