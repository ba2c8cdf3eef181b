"""One feed on two displays: as it arrives, and predicted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genpd.display.display import PredictiveDisplay, Shown
from genpd.display.executors import Executor, VirtualExecutor
from genpd.metrics.pixels import mad
from genpd.predictors import Predictor

MAX_DELAY_MS = 4000  # frames on their way are held in memory; at 240 FPS this is also about the longest horizon


class Errors(NamedTuple):
    """The MAD of each picture against the true frame, 0 to 255."""

    delayed: float
    predicted: float


class Pair(NamedTuple):
    """What an operator sees at one time, without prediction and with it."""

    delayed: Shown
    predicted: Shown

    def errors(self, truth: np.ndarray) -> Errors | None:
        """Score both pictures; None until frames of the true one's size have arrived."""
        images = [shown.image for shown in self if shown.image is not None and shown.image.shape == truth.shape]
        return Errors(*(mad(image, truth) for image in images)) if len(images) == len(self) else None


class Comparison:
    """Two displays that get the same frames, of any size. Arguments are those of `PredictiveDisplay`."""

    def __init__(self, predictor: Predictor, fps: float, max_age_ms: float, executor: Executor | None = None) -> None:
        self.fps = fps
        self._size_multiple = predictor.size_multiple
        self._predicted = PredictiveDisplay(predictor, fps, max_age_ms, executor=executor)
        self._delayed = PredictiveDisplay(None, fps, max_age_ms, executor=VirtualExecutor(lambda *_: 0.0))

    def close(self) -> None:
        """Stop predicting."""
        self._predicted.close()

    def push(self, frame: np.ndarray, captured_at: float) -> None:
        """Hand a frame to both, extended to a size that the predictor takes."""
        self._delayed.push(frame, captured_at)
        below, beside = (-side % self._size_multiple for side in frame.shape[:2])
        if below or beside:
            frame = np.pad(frame, ((0, below), (0, beside), (0, 0)), mode="edge")
        self._predicted.push(frame, captured_at)

    def render(self, now: float) -> Pair:
        """Return both pictures for time `now`."""
        delayed, predicted = self._delayed.render(now), self._predicted.render(now)
        if delayed.image is not None and predicted.image is not None:
            height, width = delayed.image.shape[:2]
            predicted = replace(predicted, image=np.ascontiguousarray(predicted.image[:height, :width]))
        return Pair(delayed, predicted)
