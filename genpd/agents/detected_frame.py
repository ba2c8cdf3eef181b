"""One frame as the trigger sees it: what to say about an object, and whether what was said still holds."""

import math
from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np

from genpd.agents.detection import MAX_ID, Detection, detection_from_mask, merged_mask
from genpd.agents.motion import measure_step
from genpd.core.errors import InputError
from genpd.core.frame import checked_image
from genpd.core.objects import AnnouncedObject, as_box
from genpd.core.size import Size

OUTWARD = np.array([-1, -1, 1, 1])
RIM_SHARE = 1 / 512  # of the picture's longer side: takes in soft edges, and forgives a small error of position
SURROUND_RIMS = 4
MAX_ENTRY_SHARE = 0.06  # of the picture
MAX_ERROR_SHARE = 0.4  # of the error that leaving the object out would make
CODING_ERROR = 3.0  # levels of 255 that another message would not remove
MAX_OUTLINE_ERROR = 0.3  # one minus the masks' intersection over union


class DetectedFrame:
    """A frame and its objects.

    Args:
        image: uint8 RGB (H, W, 3). It is read only until the next frame, so a camera may reuse it.
        time_s: Its capture time.
        detections: Its tracked objects.
    """

    def __init__(self, image: np.ndarray, time_s: float, detections: Sequence[Detection]) -> None:
        if not math.isfinite(time_s):
            raise InputError(f"captured_at must be a finite number of seconds, not {time_s}.")
        ids = [detection.id for detection in detections]
        if len(set(ids)) < len(ids) or not all(0 <= track <= MAX_ID for track in ids):
            raise InputError(
                f"The detections have the ids {ids[:8]}. Give each its own, up to {MAX_ID}, as Detector.track does."
            )
        self.image = checked_image(image)
        self.time_s = time_s
        self.size = Size(image.shape[1], image.shape[0])
        self.grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self.objects = {detection.id: detection for detection in detections if detection.area}
        self._limits = np.array([0, 0, *self.size])
        self._sides = np.tile(self.size, 2)
        self._rim_px = max(1, round(RIM_SHARE * max(self.size)))
        for one in self.objects.values():
            if min(one.box) < 0 or one.mask.dtype != bool or one.mask.shape != self.grey[one.region].shape:
                raise InputError(
                    f"A detection has the box {one.box} and a {one.mask.dtype} mask {one.mask.shape}. "
                    f"Give a box in pixels inside the {self.size} frame, and a bool mask of the box's size."
                )

    def follows(self, earlier: Self) -> bool:
        """Tell whether motion can be measured from `earlier` to this frame."""
        return earlier.size == self.size and earlier.time_s < self.time_s

    def outline(self, tracks: Sequence[int], lifetime_s: float) -> AnnouncedObject:
        """Return the union of some objects' masks, and nothing else about them (Eq. 7)."""
        union = detection_from_mask(merged_mask([self.objects[track] for track in tracks], self.size), "", 1.0)
        mask = union.mask * np.uint8(255)
        return AnnouncedObject(tracks[0], "", self.time_s, union.fractions(self.size), mask, lifetime_s=lifetime_s)

    def cutout(self, track: int, earlier: Self | None, lifetime_s: float) -> AnnouncedObject:
        """Return an object's picture, mask and velocity.

        A side that the picture's edge cuts off is continued by as much as will have entered by the next frame, which is
        the earliest that the operator can see it.
        """
        one, rim_px = self.objects[track], self._rim_px
        velocity, entry = np.zeros(4), np.zeros(4, int)
        if earlier:
            step, entry = self._motion(one, earlier)
            velocity = step / self._sides / (self.time_s - earlier.time_s)
        box = self._grown(one, rim_px)
        mask = _padded(one.mask * np.uint8(255), np.abs(box - one.box), cv2.BORDER_CONSTANT)
        mask = cv2.dilate(mask, np.ones((2 * rim_px + 1,) * 2, np.uint8))
        mask, crop = (_padded(layer, entry, cv2.BORDER_REPLICATE) for layer in (mask, self._cut(box)))
        fractions = as_box((box + OUTWARD * entry) / self._sides)
        return AnnouncedObject(track, one.label, self.time_s, fractions, mask, crop, as_box(velocity), lifetime_s)

    def relative_error(self, announced: AnnouncedObject) -> float:
        """Say how badly an earlier announcement depicts its object now. Above 1, it is worth another message."""
        one = self.objects[announced.id]
        truth, mask = self.image[one.region], one.mask.view(np.uint8)
        canvas, coverage = np.zeros(self.image.shape, np.uint8), np.zeros_like(self.grey)
        # What is behind the object is unknown, so the mean colour around it stands in.
        surroundings = self._cut(self._grown(one, SURROUND_RIMS * self._rim_px))
        around = np.subtract(cv2.sumElems(surroundings), np.multiply(cv2.mean(truth, mask), one.area))[:3]
        canvas[one.region] = (around / max(1, surroundings[..., 0].size - one.area)).clip(0, 255)
        error_without = cv2.norm(canvas[one.region], truth, cv2.NORM_L1, mask)
        announced.draw(canvas, self.time_s)
        announced.draw_mask(coverage, self.time_s)
        error = cv2.norm(canvas[one.region], truth, cv2.NORM_L1, mask)
        covered = coverage > 127
        shared = np.count_nonzero(covered[one.region] & one.mask)
        outline_error = 1 - shared / (np.count_nonzero(covered) + one.area - shared)
        allowed_error = max(MAX_ERROR_SHARE * error_without, CODING_ERROR * 3 * one.area)
        return float(max(error / allowed_error, outline_error / MAX_OUTLINE_ERROR))

    def _motion(self, one: Detection, earlier: Self) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each side of the object moved since `earlier`, and how much of it entered there."""
        is_cut = np.equal(one.box, self._limits)
        before = earlier.objects.get(one.id)
        box_step = np.subtract(one.box, before.box) if before else np.zeros(4)
        free_sides = (~is_cut).reshape(2, 2).sum(axis=0).clip(min=1)
        guess = np.where(is_cut, 0, box_step).reshape(2, 2).sum(axis=0) / free_sides
        step = measure_step(earlier.grey, self.grey, one, guess)
        entry = np.where(is_cut, -OUTWARD * step, 0)
        return step, entry.clip(0, MAX_ENTRY_SHARE * self._sides).round().astype(int)

    def _grown(self, one: Detection, margin_px: int) -> np.ndarray:
        return (one.box + OUTWARD * margin_px).clip(0, self._sides)

    def _cut(self, box: np.ndarray) -> np.ndarray:
        return self.image[box[1] : box[3], box[0] : box[2]]


def _padded(layer: np.ndarray, margins: np.ndarray, border: int) -> np.ndarray:
    left, top, right, bottom = margins.tolist()
    return cv2.copyMakeBorder(layer, top, bottom, left, right, border)
