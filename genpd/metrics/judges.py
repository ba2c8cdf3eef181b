"""Who says what is in the true frame, and whether a displayed picture shows it: true masks, or a detector."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike

from genpd.agents.detection import MIN_AREA_SHARE, Detection, Detector, detection_from_mask, merged_mask, overlaps
from genpd.agents.settings import ROAD_USERS
from genpd.core.size import Size
from genpd.scenes import View
from genpd.scenes.scene import Uncover

SHOWN_ERROR_SHARE = 0.5
SHOWN_OVERLAP = 0.3  # of two boxes' union
LOST_PATIENCE_S = 0.3  # a detector misses an object now and then
TOUCH_PX = 2


class GroundTruth(Protocol):
    """The truth about one frame.

    Attributes:
        patience_s: How long an object may be missing before it has left the view.
    """

    patience_s: float

    @property
    def road_users(self) -> np.ndarray:
        """Where any road user is: bool (H, W) at the display's size."""

    def large(self) -> list[Detection]:
        """Return the road users that cover 0.1% of the picture."""

    def mask_of(self, ids: Collection[int]) -> np.ndarray:
        """Return where these objects are: bool (H, W) at the display's size."""

    def in_view(self, ids: Collection[int]) -> set[int]:
        """Return those of `ids` that can be seen, however small."""

    def examiner(self, ids: Collection[int]) -> Callable[[np.ndarray], set[int]]:
        """Return a function that gives those of `ids`, all in view, that a displayed picture shows."""


class MaskTruth:
    """An object is shown when the error inside its true mask is under half that of the frame without it.

    Args:
        view: The scene's truth.
        uncover: Shows what some of its objects hide.
    """

    patience_s = 0.0

    def __init__(self, view: View, uncover: Uncover) -> None:
        self.view = view
        self.uncover = uncover
        self._objects = {
            track: detection_from_mask(view.instances == track, label, 1.0, track)
            for track, label in view.classes.items()
        }

    @cached_property
    def road_users(self) -> np.ndarray:
        return self.view.instances != 0

    def large(self) -> list[Detection]:
        return [one for one in self._objects.values() if one.area >= MIN_AREA_SHARE * self.view.instances.size]

    def mask_of(self, ids: Collection[int]) -> np.ndarray:
        return merged_mask([self._objects[track] for track in ids], Size(*self.view.instances.shape[::-1]))

    def in_view(self, ids: Collection[int]) -> set[int]:
        return self._objects.keys() & ids

    def examiner(self, ids: Collection[int]) -> Callable[[np.ndarray], set[int]]:
        limits: dict[int, float] = {}
        for group in _apart([self._objects[track] for track in sorted(ids)]):
            empty = self.uncover([one.id for one in group])
            limits |= {one.id: SHOWN_ERROR_SHARE * self._error(empty, one.id) for one in group}
        return lambda image: {track for track, limit in limits.items() if self._error(image, track) < limit}

    def _error(self, image: np.ndarray, track: int) -> float:
        one = self._objects[track]
        return cv2.norm(image[one.region], self.view.image[one.region], cv2.NORM_L1, one.mask.view(np.uint8))


class DetectorTruth:
    """An object is shown when the detector finds a road user in its place on the displayed picture.

    Args:
        detector: The one that found `detections`.
        detections: What it tracked in the true frame.
        source_size: That frame's size, to which displayed pictures are resized.
        size: The display's size.
    """

    patience_s = LOST_PATIENCE_S

    def __init__(self, detector: Detector, detections: Sequence[Detection], source_size: Size, size: Size) -> None:
        self.detector = detector
        self.source_size = source_size
        self.size = size
        self._objects = {one.id: one for one in detections if one.label in ROAD_USERS}

    @cached_property
    def road_users(self) -> np.ndarray:
        return self.mask_of(self._objects)

    def large(self) -> list[Detection]:
        width, height = self.source_size
        return [one for one in self._objects.values() if one.area >= MIN_AREA_SHARE * width * height]

    def mask_of(self, ids: Collection[int]) -> np.ndarray:
        mask = merged_mask([self._objects[track] for track in ids], self.source_size).view(np.uint8)
        return cv2.resize(mask, self.size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)

    def in_view(self, ids: Collection[int]) -> set[int]:
        return self._objects.keys() & ids

    def examiner(self, ids: Collection[int]) -> Callable[[np.ndarray], set[int]]:
        answers: dict[bytes, set[int]] = {}  # strategies often show the same picture

        def shown_in(image: np.ndarray) -> set[int]:
            if (key := image.tobytes()) not in answers:
                found = self.detector.detect(cv2.resize(image, self.source_size))
                users = [one for one in found if one.label in ROAD_USERS]
                answers[key] = {
                    track for track in ids if _best_overlap(self._objects[track].box, users) >= SHOWN_OVERLAP
                }
            return answers[key]

        return shown_in


def _apart(objects: Sequence[Detection]) -> list[list[Detection]]:
    """Group objects so that none touches another of its group: removing one would uncover the other."""
    groups: list[list[Detection]] = []
    for one in objects:
        grown = np.add(one.box, (-TOUCH_PX, -TOUCH_PX, TOUCH_PX, TOUCH_PX))
        free = next((group for group in groups if not _best_overlap(grown, group)), None)
        if free is None:
            groups.append([one])
        else:
            free.append(one)
    return groups


def _best_overlap(box: ArrayLike, others: Sequence[Detection]) -> float:
    """Return the most that a box overlaps any of the others', as their intersection over their union."""
    return overlaps(np.reshape(box, (1, 4)), np.reshape([other.box for other in others], (-1, 4))).max(initial=0)
