"""A user's detector, with its results checked and a tracker behind it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from genpd.agents.detection import UNTRACKED, Detection, Detector
from genpd.agents.tracking import PromptTracker
from genpd.core.errors import InputError
from genpd.core.frame import checked_image


class ExternalDetector(Detector):
    """Wraps any object with `detect(image)`. Its own `track` and `reset` are used if it has them.

    Each detection is a `Detection`, or a dictionary with `label` (COCO's name) and `box` (left, top, right and bottom
    in pixels), and perhaps `score` and a bool `mask` of the box or of the whole picture. From `track`, it has an `id`.

    Args:
        name: Its import path.
        detector: The user's object, loaded.
    """

    def __init__(self, name: str, detector: Any) -> None:
        self.name = name
        self.detector = detector
        self.provenance = {"class": name, **getattr(detector, "provenance", {})}
        self._tracker = PromptTracker()

    def detect(self, image: np.ndarray) -> list[Detection]:
        return self._checked(self.detector.detect(checked_image(image)), image, is_tracked=False)

    def track(self, image: np.ndarray) -> list[Detection]:
        if hasattr(self.detector, "track"):
            return self._checked(self.detector.track(checked_image(image)), image, is_tracked=True)
        return self._tracker.update(self.detect(image))

    def reset(self) -> None:
        self._tracker = PromptTracker()
        if hasattr(self.detector, "reset"):
            self.detector.reset()

    def _checked(self, found: Any, image: np.ndarray, is_tracked: bool) -> list[Detection]:
        try:
            detections = [_inside(_as_detection(one, is_tracked), *image.shape[:2]) for one in found]
        except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{self.name} returned something else than a list of detections ({error!r}). "
                "Return dictionaries such as {'label': 'car', 'box': (left, top, right, bottom), 'score': 0.9}, "
                "with an 'id' if they are tracked."
            ) from error
        return [detection for detection in detections if detection.area]


def _as_detection(found: Any, is_tracked: bool) -> Detection:
    if not isinstance(found, Mapping):
        return found
    track = int(found["id"]) if is_tracked else UNTRACKED
    return Detection(track, found["label"], found.get("score", 1.0), found["box"], found.get("mask"))  # type: ignore[arg-type]


def _inside(found: Detection, height: int, width: int) -> Detection:
    """Return a detection with a box of whole pixels inside the picture, and a mask of that box."""
    x0, y0, x1, y1 = (round(float(side)) for side in found.box)
    left, top = min(max(x0, 0), width), min(max(y0, 0), height)
    right, bottom = min(max(x1, left), width), min(max(y1, top), height)
    mask = np.ones((height, width), bool) if found.mask is None else np.asarray(found.mask, bool)
    if mask.shape == (height, width):
        mask = mask[top:bottom, left:right]
    elif mask.shape == (y1 - y0, x1 - x0):
        mask = mask[top - y0 :, left - x0 :][: bottom - top, : right - left]
    else:
        raise ValueError(f"a mask of {mask.shape} fits neither its box nor the picture")
    box = left, top, right, bottom
    return replace(found, label=str(found.label), score=float(found.score), box=box, mask=mask.copy())
