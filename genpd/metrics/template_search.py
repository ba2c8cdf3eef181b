"""Finding one known object in a predicted picture, wherever along its path it was drawn."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from operator import itemgetter
from typing import Any, NamedTuple

import cv2
import numpy as np

from genpd.agents.detection import Detection

SIDE_PX = 16  # objects are compared at about this size, where a small deformation no longer shows
SIZES = 4  # tried between its old size and its true one
STRETCHES = ((1, 1), (1.4, 1), (1, 1.25))  # of width and height: a larger object is distorted, but not hidden
SHEARS = tuple(product((-0.7, -0.35, 0, 0.35, 0.7), (-0.25, 0, 0.25)))  # x by y, and y by x
MARGIN = 0.5  # of its size and its travel: how far from its path it may be. More lets a neighbour stand in for it
CANDIDATES = 8
GREY = np.full(3, 1 / 3, np.float32)
MIN_CONTRAST = 10.0  # grey levels


class Template(NamedTuple):
    """An object's pixels, float32 (h, w, 3), and how much each one counts, (h, w), in all 1."""

    pixels: np.ndarray
    weights: np.ndarray


class Matcher:
    """Some shapes of one object.

    Args:
        templates: The shapes.
        street: The search area without the object, float32 (H, W, 3).
        slack_px: How far each pixel may be from its place in a shape.
        max_share: The most error that a match may have, as a share of `contrast`.

    Attributes:
        contrast: The error of the best match in `street`.
    """

    def __init__(self, templates: Sequence[Template], street: np.ndarray, slack_px: int, max_share: float) -> None:
        self.templates = [one for one in templates if np.less_equal(one.pixels.shape, street.shape).all()]
        self.slack_px = slack_px
        self.contrast, _ = self._best_match(street)
        self.max_error = max_share * self.contrast

    def find(self, area: np.ndarray) -> np.ndarray | None:
        error, box = self._best_match(area)
        return box if error <= self.max_error else None

    def _best_match(self, area: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the least error of any shape, and its box. Only the best few are tried with slack."""
        squares = np.einsum("hwc,hwc->hw", area, area)
        places = [(one, _place(area, squares, one)) for one in self.templates]
        if self.slack_px:
            places = sorted(places, key=lambda place: _error(area, place[0], place[1], 0))[:CANDIDATES]
        return min(((_error(area, one, box, self.slack_px), box) for one, box in places), key=itemgetter(0))


class TemplateSearch:
    """Slides an object's pixels, as last seen and as they truly become, over the part of a picture around its path.

    It is found when the best match has well under the error of the best match in the true frame without it. Fading
    or squashing it raises the error in proportion. Moving, shearing or stretching it does not.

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
        is_entering = before.box[0] == 0 or before.box[2] == seen.shape[1]  # so its speed was hard to tell
        margin = MARGIN * (sizes.max() * (1 + is_entering) + np.abs(boxes[1] - boxes[0]).reshape(2, 2).max(axis=0))
        self._corner = np.maximum(boxes[:, :2].min(axis=0) - margin, 0).astype(int)
        far_corner = np.minimum(boxes[:, 2:].max(axis=0) + margin, truth.shape[1::-1]).astype(int)
        self._region = tuple(map(slice, self._corner[::-1], far_corner[::-1]))
        extent = far_corner - self._corner
        self._size = np.ceil(extent * min(1, SIDE_PX / math.sqrt(min(before.area, after.area)))).astype(int)
        self._scale = self._size / extent

        without = truth.copy()
        np.copyto(without[after.region], empty[after.region], where=after.mask[..., None])
        self._street, self._seen = self._area(without), _cut_out(seen, before)
        self._sizes = np.linspace(sizes[0], sizes[1], SIZES) * self._scale
        shapes = [
            *(_resized(self._seen, size) for size in self._sizes),
            _resized(_cut_out(truth, after), self._sizes[-1]),
        ]
        self._upright = Matcher([_template(shape) for shape in shapes], self._street, slack_px=0, max_share=0.7)

    def can_judge(self, real_frames: Sequence[np.ndarray]) -> bool:
        """Whether the object stands out from all else in the street, and is found in each of these frames."""
        is_distinct = self._upright.contrast >= MIN_CONTRAST
        return is_distinct and all(self._upright.find(self._area(frame)) is not None for frame in real_frames)

    def find(self, image: np.ndarray) -> np.ndarray | None:
        """Return the object's box in `image`, in pixels, or None if it is not there."""
        area = self._area(image)
        if (box := self._upright.find(area)) is None and (box := self._distorted.find(area)) is None:
            return None
        return box / np.tile(self._scale, 2) + np.tile(self._corner, 2)

    @cached_property
    def _distorted(self) -> Matcher:
        """Forty times the work, so it is tried only when the upright shapes fail."""
        shapes = [_resized(self._seen, size * stretch) for size in self._sizes for stretch in STRETCHES]
        templates = [_template(_sheared(shape, *shear)) for shape in shapes for shear in SHEARS]
        return Matcher(templates, self._street, slack_px=1, max_share=0.6)

    def _area(self, image: np.ndarray) -> np.ndarray:
        return cv2.resize(image[self._region], self._size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _cut_out(image: np.ndarray, one: Detection) -> np.ndarray:
    """Return an object's box as float32 (h, w, 4): its colours, and its mask."""
    return np.dstack([image[one.region], one.mask]).astype(np.float32)


def _resized(shape: np.ndarray, size: Any) -> np.ndarray:
    return cv2.resize(shape, size.round().astype(int).clip(1), interpolation=cv2.INTER_AREA)


def _sheared(shape: np.ndarray, x_by_y: float, y_by_x: float) -> np.ndarray:
    """Shear one way and then the other, which keeps the area."""
    linear, last = np.array([[1, x_by_y], [y_by_x, 1.0 + x_by_y * y_by_x]]), np.subtract(shape.shape[1::-1], 1)
    corners = np.array(list(product((0, 1), repeat=2))) * last @ linear.T
    size = np.ceil(np.ptp(corners, axis=0)).astype(int) + 1
    return cv2.warpAffine(shape, np.column_stack([linear, -corners.min(axis=0)]), size)


def _template(shape: np.ndarray) -> Template:
    weights = shape[..., 3] ** 4  # its outline is mixed with a background that changes
    return Template(shape[..., :3].copy(), weights / weights.sum())


def _place(area: np.ndarray, squares: np.ndarray, template: Template) -> np.ndarray:
    """Return the box in which a template has the least squared error. `squares` are of the area's pixels."""
    products = cv2.matchTemplate(area, template.pixels * template.weights[..., None], cv2.TM_CCORR)
    corner = cv2.minMaxLoc(cv2.matchTemplate(squares, template.weights, cv2.TM_CCORR) - 2 * products)[2]
    return np.array([*corner, *np.add(corner, template.weights.shape[::-1])])


def _error(area: np.ndarray, template: Template, box: np.ndarray, slack_px: int) -> float:
    """Return a template's mean absolute error in a box, each pixel against the most like it within `slack_px`."""
    left, top, right, bottom = box.tolist()
    padded = cv2.copyMakeBorder(area, slack_px, slack_px, slack_px, slack_px, cv2.BORDER_REPLICATE)
    shifts = product(range(2 * slack_px + 1), repeat=2)
    errors = [np.abs(padded[top + y : bottom + y, left + x : right + x] - template.pixels) @ GREY for y, x in shifts]
    return float(np.vdot(np.min(errors, axis=0), template.weights))
