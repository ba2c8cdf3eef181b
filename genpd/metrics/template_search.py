"""Finding one known object in a predicted picture, wherever along its path it was drawn."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from genpd.agents.detection import Detection

SIDE_PX = 16  # objects are compared at about this size, where a small deformation no longer shows
SIZES = 4  # tried between its old size and its true one
MARGIN = 0.4  # of its size and its travel: how far from its path it may be
STRETCH = (1.35, 1.1)  # a wider object is distorted, but not hidden
MAX_ERROR_SHARE = 0.7
MIN_CONTRAST = 10.0  # grey levels


class Template(NamedTuple):
    """An object's pixels, float32 (h, w, 3), and how much of each pixel it covers, (h, w)."""

    pixels: np.ndarray
    weights: np.ndarray


class TemplateSearch:
    """Slides an object's pixels, as last seen and as they truly become, over the part of a picture around its path.

    It is found when the best match has at most `MAX_ERROR_SHARE` of the error of the best match in the true frame
    without it. Fading it into the street, or squashing it, raises the error in proportion; moving it does not.

    Args:
        seen: The last real frame, uint8 RGB (H, W, 3).
        before: The object in it.
        truth: The true frame at the time predicted.
        after: The object in it.
        empty: The true frame without the object.
    """

    def __init__(
        self, seen: np.ndarray, before: Detection, truth: np.ndarray, after: Detection, empty: np.ndarray
    ) -> None:
        boxes = np.array([before.box, after.box])
        sizes = boxes[:, 2:] - boxes[:, :2]
        margin = MARGIN * (sizes.max(axis=0) + np.abs(boxes[1] - boxes[0]).reshape(2, 2).max(axis=0))
        self._corner = np.maximum(boxes[:, :2].min(axis=0) - margin, 0).astype(int)
        far_corner = np.minimum(boxes[:, 2:].max(axis=0) + margin, truth.shape[1::-1]).astype(int)
        self._region = tuple(map(slice, self._corner[::-1], far_corner[::-1]))
        extent = far_corner - self._corner
        self._size = np.ceil(extent * min(1, SIDE_PX / math.sqrt(min(before.area, after.area)))).astype(int)
        self._scale = self._size / extent
        between = np.linspace(sizes[0], sizes[1], SIZES)
        shapes = [(seen, before, size) for size in (*between, *between[[0, -1]] * STRETCH)] + [(truth, after, sizes[1])]
        self._templates = [
            _template(image, one, (size * self._scale).round().astype(int).clip(1, self._size))
            for image, one, size in shapes
        ]

        without = truth.copy()
        np.copyto(without[after.region], empty[after.region], where=after.mask[..., None])
        self._contrast, _ = self._best_match(without)

    def can_judge(self, real_frames: Sequence[np.ndarray]) -> bool:
        """Whether the object stands out from all else in the street, and is found in each of these frames."""
        return self._contrast >= MIN_CONTRAST and all(self.find(frame) is not None for frame in real_frames)

    def find(self, image: np.ndarray) -> np.ndarray | None:
        """Return the object's box in `image`, in pixels, or None if it is not there."""
        error, box = self._best_match(image)
        return box if error <= MAX_ERROR_SHARE * self._contrast else None

    def _best_match(self, image: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the lowest mean absolute error of any template at any place, and that place."""
        area = cv2.resize(image[self._region], self._size, interpolation=cv2.INTER_AREA).astype(np.float32)
        error, box = min((_match(area, template) for template in self._templates), key=lambda match: match[0])
        return error, box / np.tile(self._scale, 2) + np.tile(self._corner, 2)


def _template(image: np.ndarray, one: Detection, size: Any) -> Template:
    pixels = cv2.resize(image[one.region], size, interpolation=cv2.INTER_AREA).astype(np.float32)
    coverage = cv2.resize(one.mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    weights = coverage**4  # its outline is mixed with a background that changes
    return Template(pixels, weights / weights.sum())


def _match(area: np.ndarray, template: Template) -> tuple[float, np.ndarray]:
    """Find the place with the least squared error, which is quick, and return the absolute error there."""
    height, width = template.weights.shape
    weights = cv2.merge([template.weights] * 3)
    squares = cv2.matchTemplate(np.einsum("hwc,hwc->hw", area, area), template.weights, cv2.TM_CCORR)
    left, top = cv2.minMaxLoc(squares - 2 * cv2.matchTemplate(area, template.pixels * weights, cv2.TM_CCORR))[2]
    error = np.vdot(np.abs(area[top : top + height, left : left + width] - template.pixels), weights) / 3
    return float(error), np.array([left, top, left + width, top + height])
