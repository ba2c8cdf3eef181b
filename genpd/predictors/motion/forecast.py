"""What the motion predictors share: when to hold the picture, and how a time becomes a number of steps."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from genpd.core.frame import Frame
from genpd.predictors.base import Forecast, Predictor
from genpd.predictors.history import History
from genpd.predictors.motion.canvas import draw
from genpd.predictors.motion.crossers import carry, find_crossers
from genpd.predictors.motion.track import CONTEXT_FRAMES, Track, find_track
from genpd.predictors.persistence import HeldFrame

# Motion is followed at full speed for this many steps, then eases to a halt over so many more.
FULL_SPEED_STEPS, EASING_STEPS = 8.0, 8.0

#: Maps the scenery's backward flow, float32 (h, w, 2) in cells, and the time that it is for, to the flow to draw.
Correction = Callable[[np.ndarray, float], np.ndarray]


class MotionPredictor(Predictor):
    """Continues the motion of a track, and holds the newest frame when there is none."""

    context_frames = CONTEXT_FRAMES
    min_context_frames = 2

    @abstractmethod
    def extrapolate(self, track: Track) -> Forecast:
        """Predict what follows `track`."""

    def forecast(self, history: History) -> Forecast:
        track = find_track(history)
        if track is None:
            return HeldFrame(history.frames[-1], is_blind=True)
        return StillForecast(track) if track.is_still else self.extrapolate(track)


class MotionForecast(Forecast):
    """Draws any time, whole or fractional, from the newest frame of a track."""

    is_quick = True

    def __init__(self, track: Track) -> None:
        self.origin = track.frames[0]
        self.step_s = track.step_s
        self.crossers = find_crossers(track)
        self.correction: Correction | None = None

    @abstractmethod
    def strokes(self, steps: Sequence[float]) -> Iterable[tuple[np.ndarray, ...]]:
        """Yield the flow, strength and wash of the picture that lies each number of steps ahead."""

    def corrected(self, correction: Correction) -> Forecast:
        """Return this forecast with `correction` applied to the scenery's flow, in place of any earlier one."""
        forecast = copy.copy(self)
        forecast.correction = correction
        return forecast

    def at(self, t_s: float) -> Frame:
        (pixels,) = self._pictures([t_s])
        return Frame(pixels, t_s)

    def render(self, times_s: Sequence[float]) -> Tensor:
        width, height = self.origin.size
        frames = np.empty((len(times_s), 3, height, width), np.float32)
        for frame, pixels in zip(frames, self._pictures(times_s), strict=True):
            for plane, channel in zip(frame, cv2.split(pixels), strict=True):
                np.divide(channel, np.float32(255), out=plane)
        return torch.from_numpy(frames)

    def _pictures(self, times_s: Sequence[float]) -> Iterator[np.ndarray]:
        steps = [self._steps_to(t_s) for t_s in times_s]
        for t_s, ahead, (flow, *tones) in zip(times_s, steps, self.strokes(steps), strict=True):
            picture = draw(self.origin.pixels, self.correction(flow, t_s) if self.correction else flow, *tones)
            for crosser in self.crossers:
                carry(picture, self.origin.pixels, crosser, ahead)
            yield picture

    def _steps_to(self, t_s: float) -> float:
        steps = max(0.0, (t_s - self.origin.time_s) / self.step_s)
        if steps <= FULL_SPEED_STEPS:
            return steps
        return FULL_SPEED_STEPS + EASING_STEPS * math.tanh((steps - FULL_SPEED_STEPS) / EASING_STEPS)


class StillForecast(MotionForecast):
    """A scene in which nothing moves, unless a correction moves it."""

    def __init__(self, track: Track) -> None:
        super().__init__(track)
        self.cells = track.thumbnail(0).cells

    def strokes(self, steps: Sequence[float]) -> Iterator[tuple[np.ndarray, ...]]:
        for _ in steps:
            yield np.zeros_like(self.cells[..., :2]), np.ones_like(self.cells[..., :1]), np.zeros_like(self.cells)
