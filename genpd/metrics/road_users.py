"""Road users erased and placed: whether a rollout still shows what the last real frame showed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from genpd.agents.detection import MIN_AREA_SHARE, Detection, Detector, detections_from_masks, overlaps
from genpd.agents.settings import ROAD_USERS
from genpd.core.size import Size
from genpd.metrics.clip import Frames
from genpd.metrics.template_search import TemplateSearch
from genpd.scenes import View
from genpd.sources import Drive
from genpd.sources.synthetic import SceneDrive

PLACED_AT_S = 1 / 3
PLACED_OVERLAP = 0.5  # of two boxes' union
MIN_AREA_PX = 40
MIN_AREA_LEFT = 0.75  # an object with less is going out of view, and a prediction may be early
MAX_COVERED = 0.3  # of its outline: beyond this a road user is not plainly seen
SURE_SCORE, FOUND_SCORE, FOUND_OVERLAP = 0.9, 0.5, 0.1
MAX_TRAVEL = 3.0  # box heights between the last real frame and the true one
VEHICLES = ("car", "truck", "bus")  # a detector confuses these with each other, and riders with what they ride


class Case(NamedTuple):
    """A road user of the last real frame that is still in view at a later step."""

    before: Detection
    after: Detection


class Finder(Protocol):
    """The road users to look for at one step."""

    cases: list[Case]

    def find(self, image: np.ndarray) -> list[np.ndarray | None]:
        """Return the box in which a picture shows each case, or None where it does not."""


class RoadUsers:
    """Counts the road users that a rollout erases, and those that it puts in the right place.

    One is erased if it is nowhere near its path at the step closest to 333 ms, or at the last step. It is placed if
    its box overlaps the true one by half at the first of these that can be judged. The last real frame erases none.

    Args:
        detector: Judges recordings. Built-in scenes are judged by their true masks.
    """

    def __init__(self, detector: Detector | None = None) -> None:
        self.detector = detector
        self._clip: tuple = ()
        self._finders: dict[int, Finder] = {}

    def of_clip(
        self, predicted: Frames, truth: Frames, past: Frames, *, drive: Drive, indices: Sequence[int] | np.ndarray
    ) -> dict[str, Any]:
        """Return a clip's columns: none for a recording without a detector. The last clip's truth is kept.

        Args:
            predicted: The rollout, as uint8 RGB frames (H, W, 3).
            truth: The real frames at the same times.
            past: The real frames before them.
            drive: Where they are from.
            indices: The numbers of `past` and `truth` in it.

        Returns:
            `road_users`, `road_users_erased` and `road_users_placed`; and of the largest one erased, `erased_area` as
            a share of the picture, and `erased_at`: the step, then its last real box and its true one, in fractions.
        """
        size = Size(*past[-1].shape[1::-1])
        if (clip := (drive, tuple(indices), size)) != self._clip:
            times_s = drive.times_s[np.asarray(indices)[len(past) - 1 :]]
            self._finders, self._clip = self._prepare(drive, times_s, [past[-1], *truth]), clip
        if not self._finders:
            return {}
        is_placed, erased = dict[Detection, bool](), dict[Detection, tuple[int, Case]]()
        for step, finder in self._finders.items():
            for case, box in zip(finder.cases, finder.find(predicted[step - 1]), strict=True):
                is_placed.setdefault(case.before, box is not None and _overlap(box, case.after.box) >= PLACED_OVERLAP)
                if box is None:
                    erased.setdefault(case.before, (step, case))
        columns = {"road_users": len(is_placed), "road_users_erased": len(erased)}
        columns["road_users_placed"] = sum(is_placed.values())
        if not erased:
            return columns | {"erased_area": 0.0}
        step, (before, after) = erased[max(erased, key=lambda one: one.area)]
        where = [step, before.fractions(size), after.fractions(size)]
        return columns | {"erased_area": before.area / (size.width * size.height), "erased_at": where}

    def _prepare(self, drive: Drive, times_s: np.ndarray, frames: Frames) -> dict[int, Finder]:
        """Return a finder for each judged step. `frames` are the last real one and the true future."""
        steps = sorted({1 + int(np.abs(times_s[1:] - times_s[0] - PLACED_AT_S).argmin()), len(frames) - 1})
        if isinstance(drive, SceneDrive):
            return dict(_mask_finders(drive, times_s, frames, steps))
        if self.detector is None:
            return {}
        before = _sure(self.detector, frames[0])
        return {step: DetectorFinder.between(self.detector, before, frames[step]) for step in steps}


@dataclass
class MaskFinder:
    """Looks for each road user's own pixels, cut out by its true mask."""

    cases: list[Case]
    searches: list[TemplateSearch]

    def find(self, image: np.ndarray) -> list[np.ndarray | None]:
        return [search.find(image) for search in self.searches]


def _mask_finders(
    drive: SceneDrive, times_s: np.ndarray, frames: Frames, steps: Sequence[int]
) -> Iterator[tuple[int, Finder]]:
    size = Size(*frames[0].shape[1::-1])

    def objects(step: int) -> dict[int, Detection]:
        view = drive.scene.view(float(times_s[step]), size)
        large = (one for one in detections_from_masks(view.instances, view.classes) if one.area >= MIN_AREA_PX)
        return {one.id: one for one in large if _covered_share(one, view) <= MAX_COVERED}

    before = objects(0)
    for step in steps:
        after = objects(step) if before else {}
        cases = [Case(before[track], after[track]) for track in sorted(before.keys() & after.keys())]
        cases = [case for case in cases if _stays_in_view(case, size)]
        searches = {}
        if cases:
            empty = drive.scene.render(float(times_s[step]), size, without=[case.after.id for case in cases])
            searches = {case: TemplateSearch(frames[0], case.before, frames[step], case.after, empty) for case in cases}
        cases = [
            case
            for case in cases
            if searches[case].can_judge([frames[index] for index in {0, step // 3, 2 * step // 3, step}])
        ]
        yield step, MaskFinder(cases, [searches[case] for case in cases])


def _covered_share(one: Detection, view: View) -> float:
    """Return the share of a road user's outline along which something stands in front of it."""
    region = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in one.region)
    mask, depth_m = view.instances[region] == one.id, view.depth_m[region]
    outline = cv2.dilate(mask.view(np.uint8), np.ones((3, 3))).view(bool) & ~mask
    return float(np.sum(depth_m[outline] < 0.9 * depth_m[mask].min()) / max(1, outline.sum()))


@dataclass
class DetectorFinder:
    """Asks a detector for a road user of the same kind, anywhere between the old place and the true one."""

    detector: Detector
    cases: list[Case]

    @classmethod
    def between(cls, detector: Detector, before: Sequence[Detection], truth: np.ndarray) -> "DetectorFinder":
        """Pair the road users of the last real frame with those of a true one, the closest pairs first."""
        size, after = Size(*truth.shape[1::-1]), _sure(detector, truth) if before else []
        pairs = [Case(old, new) for old in before for new in after if _are_alike(old, new)]
        cases: list[Case] = []
        for pair in sorted(pairs, key=_travel):
            if _travel(pair) <= MAX_TRAVEL and not any({*pair} & {*case} for case in cases):
                cases.append(pair)
        return cls(detector, [case for case in cases if _stays_in_view(case, size)])

    def find(self, image: np.ndarray) -> list[np.ndarray | None]:
        found = _road_users(self.detector, image, FOUND_SCORE) if self.cases else []
        return [self._box_of(case, found) for case in self.cases]

    def _box_of(self, case: Case, found: Sequence[Detection]) -> np.ndarray | None:
        path = np.linspace(case.before.box, case.after.box, 5)
        boxes = np.reshape([one.box for one in found if _are_alike(one, case.after)], (-1, 4))
        near = boxes[overlaps(boxes, path).max(axis=1) >= FOUND_OVERLAP]
        return max(near, key=lambda box: _overlap(box, case.after.box), default=None)


def _road_users(detector: Detector, image: np.ndarray, min_score: float) -> list[Detection]:
    return [one for one in detector.detect(image) if one.label in ROAD_USERS and one.score >= min_score]


def _sure(detector: Detector, image: np.ndarray) -> list[Detection]:
    min_area = max(MIN_AREA_PX, MIN_AREA_SHARE * image.shape[0] * image.shape[1])
    return [one for one in _road_users(detector, image, SURE_SCORE) if one.area >= min_area]


def _are_alike(first: Detection, second: Detection) -> bool:
    return (first.label in VEHICLES) == (second.label in VEHICLES)


def _travel(case: Case) -> float:
    """Return how far a box's edges have moved on average, in heights of the smaller box."""
    boxes = np.array([case.before.box, case.after.box])
    return float(np.abs(boxes[1] - boxes[0]).sum() / 2 / (boxes[:, 3] - boxes[:, 1]).min())


def _stays_in_view(case: Case, size: Size) -> bool:
    """Whether a road user is neither passing behind something nor leaving by a side of the picture."""
    left, _, right, _ = case.after.box
    is_at_side = left <= 1 or right >= size.width - 1
    is_leaving = is_at_side and _overlap(case.before.box, case.after.box) < PLACED_OVERLAP
    return case.after.area >= MIN_AREA_LEFT * case.before.area and not is_leaving


def _overlap(first: Any, second: Any) -> float:
    return float(overlaps(np.reshape(first, (1, 4)), np.reshape(second, (1, 4)))[0, 0])
