"""Giving detections ids that last from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Protocol

import lap
import numpy as np

from genpd.agents.detection import Detection, overlaps

MEMORY_FRAMES = 30
COAST_FRAMES = 5  # a lost track moves on for this long, and then waits
SMOOTHING = 0.5
#: Matching goes in rounds. Each has a padding for boxes, in units of their size, the overlap that is then needed,
#: and how many frames ago a track may last have been seen.
ROUNDS = ((0.0, 0.3, 5), (0.5, 0.3, 3), (0.0, 0.5, MEMORY_FRAMES))


class Tracker(Protocol):
    """Follows one stream."""

    def update(self, detections: Sequence[Detection]) -> list[Detection]:
        """Return those of the next frame's detections that have an id."""


@dataclass
class _Track:
    id: int
    box: np.ndarray
    step: np.ndarray = field(default_factory=lambda: np.zeros(4))
    age: int = 1  # frames since it was seen

    @property
    def expected_box(self) -> np.ndarray:
        return self.box + min(self.age, COAST_FRAMES) * self.step

    def move_to(self, box: np.ndarray) -> None:
        shift = ((box - self.box) / self.age).reshape(2, 2).mean(axis=0)
        self.step += SMOOTHING * (np.tile(shift, 2) - self.step)
        self.box, self.age = box, 0


class PromptTracker:
    """Gives an id at first sight, and keeps it even if the object moves by more than its width in a frame.

    Ultralytics' trackers want a second box that overlaps the first, which a fast, narrow crosser never gives them.
    """

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._ids = count(1)

    def update(self, detections: Sequence[Detection]) -> list[Detection]:
        boxes = np.array([detection.box for detection in detections], float).reshape(-1, 4)
        matched: dict[int, _Track] = {}
        for padding, min_overlap, max_age in ROUNDS:
            rows = [row for row in range(len(boxes)) if row not in matched]
            free = [track for track in self._tracks if 0 < track.age <= max_age]
            if rows and free:
                expected = np.array([track.expected_box for track in free])
                cost = 1 - overlaps(_padded(boxes[rows], padding), _padded(expected, padding))
                for row, column in zip(rows, lap.lapjv(cost, True, 1 - min_overlap)[1], strict=True):
                    if column >= 0:
                        matched[row] = free[column]
                        free[column].move_to(boxes[row])
        for row, box in enumerate(boxes):
            if row not in matched:
                matched[row] = _Track(next(self._ids), box, age=0)
                self._tracks.append(matched[row])
        for track in self._tracks:
            track.age += 1
        self._tracks = [track for track in self._tracks if track.age <= MEMORY_FRAMES]
        return [replace(detection, id=matched[row].id) for row, detection in enumerate(detections)]


def _padded(boxes: np.ndarray, padding: float) -> np.ndarray:
    """Widen boxes by their longer side, since road users cross sideways, and heighten them by their own height."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    margin = padding * np.stack([np.maximum(width, height), height], axis=1)
    return boxes + np.hstack([-margin, margin])
