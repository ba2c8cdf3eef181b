"""What was on one screen against the true present, frame by frame."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import cv2
import numpy as np

from genpd.display.display import Shown
from genpd.display.inbox import SAME_TIME_S
from genpd.metrics import pixels
from genpd.metrics.clip import ClipMetric

WEIGHTLESS = {"ssim", "sharpness", "displacement"}  # each thread can have its own copy of these
MAX_THREADS = 8
GLANCE_ROWS = 32
GAP_INTERVALS = 2.5  # evidence that leaps by more than this has come back from a gap
PHANTOM_SHARE = 0.25  # an announced object with less of itself on a true road user is a phantom


class PictureMeasures:
    """Measures several pictures of one true frame, on as many threads as OpenCV may use, and each distinct one once.

    Args:
        metrics: Measures of single frames, by name. MAD and MSE are always taken.
    """

    def __init__(self, metrics: Mapping[str, ClipMetric]) -> None:
        own = list(metrics.values())
        threads = max(1, cv2.getNumThreads()) if metrics.keys() <= WEIGHTLESS else 1
        self._copies = [own, *(deepcopy(own) for _ in range(min(threads, MAX_THREADS) - 1))]

    def of(self, images: Sequence[np.ndarray], truth: np.ndarray) -> list[dict[str, Any]]:
        """Return the columns of each picture."""
        firsts = [next(at for at, other in enumerate(images) if _is_same(image, other)) for image in images]
        distinct = list(dict.fromkeys(firsts))

        def share(thread: int) -> dict[int, dict[str, Any]]:
            own = distinct[thread :: len(self._copies)]
            return {index: _measure(images[index], truth, self._copies[thread]) for index in own}

        with ThreadPoolExecutor(len(self._copies)) as pool:
            others = pool.map(share, range(1, len(self._copies)))
            columns = share(0) | {index: row for rows in others for index, row in rows.items()}
        return [columns[index] for index in firsts]


class ScreenScore:
    """Scores one screen's pictures in order, `interval_s` apart."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self._last_image: np.ndarray | None = None
        self._evidence_s = -math.inf
        self._phantoms: set[int] = set()

    def update(
        self, shown: Shown, truth: np.ndarray, t_s: float, new_objects: np.ndarray | None, measured: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the next picture's columns, with those `measured`. `new_objects` is a bool mask (H, W), or None."""
        image, evidence_s = shown.image, t_s - shown.age_s
        assert image is not None
        leap_s = evidence_s - self._evidence_s
        row: dict[str, Any] = {"state": shown.state, "age_ms": round(1000 * shown.age_s, 3)}
        row["frozen"] = int(shown.state == "stale" and leap_s < SAME_TIME_S)
        row |= measured
        if new_objects is not None and (area := np.count_nonzero(new_objects)):
            row["object_mad"] = cv2.norm(image, truth, cv2.NORM_L1, new_objects.view(np.uint8)) / (3 * int(area))
        if self._last_image is not None and leap_s > GAP_INTERVALS * self.interval_s:
            row["jump_mad"] = pixels.mad(image, self._last_image)
        self._last_image, self._evidence_s = image, evidence_s
        return row

    def new_phantoms(self, shown: Shown, road_users: np.ndarray, t_s: float) -> int:
        """Count the announced objects that are drawn where no road user is, and were not a picture ago."""
        earlier, self._phantoms = self._phantoms, set()
        for announced in shown.objects:
            coverage = np.zeros(road_users.shape, np.uint8)
            if t_s - announced.time_s <= announced.lifetime_s:
                announced.draw_mask(coverage, t_s)
            if (under := road_users[coverage > 127]).size and under.mean() < PHANTOM_SHARE:
                self._phantoms.add(announced.id)
        return len(self._phantoms - earlier)


def _is_same(image: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(image[::GLANCE_ROWS], other[::GLANCE_ROWS]) and np.array_equal(image, other)


def _measure(image: np.ndarray, truth: np.ndarray, metrics: Sequence[ClipMetric]) -> dict[str, Any]:
    row = {"mad": pixels.mad(image, truth), "mse": pixels.mse(image, truth)}
    for metric in metrics:
        row |= metric.of_clip([image], [truth])
    return row
