"""What a detector reports, and the built-in scenes' true masks in the same form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from genpd.core.objects import Box
from genpd.core.size import Size

MIN_AREA_SHARE = 0.001  # of the picture: the size at which an object counts as having appeared
UNTRACKED, MAX_ID = 0, 2**32 - 1


@dataclass(frozen=True, eq=False)
class Detection:
    """One object in one picture.

    Attributes:
        id: Its track, from 1 to `MAX_ID`; `UNTRACKED` from `Detector.detect`.
        label: Its class, by COCO's name.
        score: The detector's confidence, 0 to 1.
        box: Left, top, right and bottom in whole pixels, inside the picture; the last two are exclusive.
        mask: bool (bottom - top, right - left).
    """

    id: int
    label: str
    score: float
    box: tuple[int, int, int, int]
    mask: np.ndarray

    @cached_property
    def area(self) -> int:
        """The number of pixels in its mask."""
        return int(np.count_nonzero(self.mask))

    @property
    def region(self) -> tuple[slice, slice]:
        """The rows and columns of its box."""
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    def fractions(self, size: Size) -> Box:
        """Return its box as fractions of a picture of `size`."""
        left, top, right, bottom = self.box
        return left / size.width, top / size.height, right / size.width, bottom / size.height


class Detector(ABC):
    """Finds objects in uint8 RGB pictures (H, W, 3). One detector follows one stream.

    Attributes:
        provenance: Which weights it runs, as plain values.
    """

    provenance: dict[str, str]

    @abstractmethod
    def detect(self, image: np.ndarray) -> list[Detection]:
        """Return the objects in any picture, without ids. It does not disturb `track`."""

    @abstractmethod
    def track(self, image: np.ndarray) -> list[Detection]:
        """Return the objects in the stream's next picture, with ids that last."""

    @abstractmethod
    def reset(self) -> None:
        """Forget the stream, before starting another."""


def detection_from_mask(mask: np.ndarray, label: str, score: float, track: int = UNTRACKED) -> Detection:
    """Cut a bool mask (H, W) of the whole picture down to its box."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    right, bottom = left + width, top + height
    return Detection(track, label, score, (left, top, right, bottom), mask[top:bottom, left:right].copy())


def detections_from_masks(instances: np.ndarray, classes: Mapping[int, str]) -> list[Detection]:
    """Return what a perfect detector would: each object that covers at least `MIN_AREA_SHARE` of the picture.

    Args:
        instances: The id at each pixel (H, W), or 0.
        classes: The class of each id.
    """
    ids, areas = np.unique(instances[instances != 0], return_counts=True)
    visible = ids[areas >= MIN_AREA_SHARE * instances.size].tolist()
    return [detection_from_mask(instances == track, classes[track], 1.0, track) for track in visible]


def merged_mask(detections: list[Detection], size: Size) -> np.ndarray:
    """Return the union of the objects' masks, as bool (H, W)."""
    union = np.zeros((size.height, size.width), bool)
    for detection in detections:
        union[detection.region] |= detection.mask
    return union


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union (M, N) of boxes (M, 4) and (N, 4)."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared)
