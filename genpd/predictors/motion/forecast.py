"""What the motion predictors share: when to hold the picture, and how a time becomes a number of steps."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from genpd.core.frame import Frame
from genpd.predictors.base import Forecast, Predictor
from genpd.predictors.history import History
from genpd.predictors.motion.bounds import bounded
from genpd.predictors.motion.canvas import Canvas, WarpField
from genpd.predictors.motion.keyframes import Flows, Keyframes
from genpd.predictors.motion.mover import Mover
from genpd.predictors.motion.movers import find_movers
from genpd.predictors.motion.steering import steerable
from genpd.predictors.motion.track import CONTEXT_FRAMES, Track, find_track
from genpd.predictors.persistence import HeldFrame

# Motion is followed at full speed for this many steps, then eases to a halt over so many more.
FULL_SPEED_STEPS, EASING_STEPS = 8.0, 8.0
LOOK_AHEAD_STEPS = 6  # a mover gets a layer if the scenery's flow would have missed it by then

#: Maps the scenery's backward flow, float32 (h, w, 2) in cells, and the time that it is for, to the flow to draw.
Correction = Callable[[np.ndarray, float], np.ndarray]


class MotionPredictor(Predictor):
    """Continues the motion of a track, and holds the newest frame when there is none."""

    context_frames = CONTEXT_FRAMES
    min_context_frames = 2
    uses_signals = True

    @abstractmethod
    def extrapolate(self, track: Track) -> Flows:
        """Predict how the scenery moves after `track`."""

    def forecast(self, history: History) -> Forecast:
        track = find_track(history)
        if track is None:
            return HeldFrame(history.frames[-1], is_blind=True)
        if track.is_still:
            return steerable(MotionForecast(track, partial(_no_flows, track.thumbnail(0).cells.shape[:2])), track)
        flows = Keyframes(self.extrapolate(track))
        movers, blobs = find_movers(track)
        if movers:
            flow = bounded(flows.at(LOOK_AHEAD_STEPS))
            movers = [mover for mover in movers if mover.is_missed_by(flow, LOOK_AHEAD_STEPS)]
        return steerable(MotionForecast(track, flows, movers, blobs), track)


class MotionForecast(Forecast):
    """Draws any time, whole or fractional, from the newest frame of a track.

    Whatever `flows` says, everything in the newest frame stays visible: the flow is bounded before it is drawn, and
    the `movers` are lifted out of the scenery and drawn whole on top.
    """

    is_quick = draws_afresh = True

    def __init__(
        self, track: Track, flows: Flows, movers: Sequence[Mover] = (), blobs: Sequence[np.ndarray] = ()
    ) -> None:
        self.origin = track.frames[0]
        self.step_s = track.step_s
        self.flows = flows
        self._canvas_of = partial(Canvas, self.origin.pixels, track.thumbnail(0).colour, blobs=blobs)
        self._lift(movers)
        self.correction: Correction | None = None
        self.fixed: np.ndarray | None = None
        self._latest: tuple[float, WarpField] | None = None

    def put_back(self, is_scenery: Callable[[Mover], bool]) -> None:
        """Return to the scenery the movers that turn out to be part of it. Call it before anything is drawn."""
        kept = [mover for mover in self.canvas.movers if not is_scenery(mover)]
        if len(kept) < len(self.canvas.movers):
            self._lift(kept)

    def scenery_flow(self, t_s: float) -> np.ndarray:
        """Return the flow that a correction would be given for `t_s`."""
        return self._scenery.at(self._steps_to(t_s))

    def corrected(self, correction: Correction, fixed: np.ndarray | None = None) -> Forecast:
        """Return this forecast with `correction` applied to the scenery's flow, in place of any earlier one.

        The cells of a bonnet that are `fixed` (h, w) to the camera do not move, and the scenery passes behind them.
        """
        forecast = copy.copy(self)
        forecast.correction, forecast.fixed, forecast._latest = correction, fixed, None
        return forecast

    def at(self, t_s: float) -> Frame:
        return Frame(self.canvas.draw(self._field(t_s)), t_s)

    def unseen(self, t_s: float) -> np.ndarray:
        return self.canvas.unseen(self._field(t_s))

    def render(self, times_s: Sequence[float]) -> Tensor:
        width, height = self.origin.size
        frames = np.empty((len(times_s), 3, height, width), np.float32)
        for frame, t_s in zip(frames, times_s, strict=True):
            for plane, channel in zip(frame, cv2.split(self.at(t_s).pixels), strict=True):
                np.divide(channel, np.float32(255), out=plane)
        return torch.from_numpy(frames)

    def _lift(self, movers: Sequence[Mover]) -> None:
        canvas, flows = self._canvas_of(movers), self.flows
        scenery = Keyframes(lambda steps: canvas.undisturbed(flows(steps)))
        scenery.at(0)  # runs the network here, and not while a screen waits
        self.canvas, self._scenery = canvas, scenery
        self._bounded = Keyframes(lambda steps: bounded(scenery.at(*steps))[None], batch=1)

    def _field(self, t_s: float) -> WarpField:
        """Return one time's field, and keep it: a display asks for the picture and then for its mask."""
        latest = self._latest
        if latest is None or latest[0] != t_s:
            latest = self._latest = t_s, self._drawn(t_s)
        return latest[1]

    def _drawn(self, t_s: float) -> WarpField:
        steps = self._steps_to(t_s)
        if not self.correction:
            return self.canvas.field(self._bounded.at(steps), steps)
        flow = self._scenery.at(steps)
        corrected = self.correction(flow.copy(), t_s)
        return self.canvas.field(bounded(corrected, self.fixed), steps, corrected - flow)

    def _steps_to(self, t_s: float) -> float:
        steps = max(0.0, (t_s - self.origin.time_s) / self.step_s)
        if steps <= FULL_SPEED_STEPS:
            return steps
        return FULL_SPEED_STEPS + EASING_STEPS * math.tanh((steps - FULL_SPEED_STEPS) / EASING_STEPS)


def _no_flows(grid: tuple[int, ...], steps: Sequence[float]) -> np.ndarray:
    return np.zeros((len(steps), *grid, 2), np.float32)
