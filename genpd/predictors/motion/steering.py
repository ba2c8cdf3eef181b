"""Letting the vehicle's signals steer a motion forecast."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from genpd.core.frame import Frame
from genpd.core.signals import Signals
from genpd.predictors.base import Forecast
from genpd.predictors.egomotion import Calibration
from genpd.predictors.egomotion.camera import Grid
from genpd.predictors.egomotion.learning import CHECK_S, after_pairs, after_signals, with_pending_check
from genpd.predictors.egomotion.pair import FramePair
from genpd.predictors.egomotion.reckoning import reckon
from genpd.predictors.egomotion.reprojection import Reprojection
from genpd.predictors.motion.track import Track

if TYPE_CHECKING:
    from genpd.predictors.motion.forecast import MotionForecast


MAX_NEW_PAIRS = 3  # a stream that has fallen behind does not fall further by learning from every frame


def steerable(forecast: "MotionForecast", track: Track) -> Forecast:
    """Return a forecast that follows signals, if the stream has any. With none, it is `forecast` at no cost."""
    history = track.history
    return SteeredForecast(forecast, track) if history.signals or history.calibration else forecast


class SteeredForecast(Forecast):
    """A forecast from pictures, redrawn for the course that the signals give. Making it improves the calibration."""

    is_quick = draws_afresh = True
    calibration: Calibration

    def __init__(self, forecast: "MotionForecast", track: Track) -> None:
        history, self._origin_s = track.history, track.frames[0].time_s
        pairs = [_frame_pair(track, index) for index in reversed(range(min(track.pairs, MAX_NEW_PAIRS)))]
        calibration, odometry = after_pairs(history.calibration or Calibration(), pairs)
        calibration = after_signals(calibration, history.signals.until(self._origin_s))
        self._reprojection = Reprojection(calibration, pairs[-1], odometry)
        forecast.put_back(lambda mover: self._reprojection.is_road_marking(mover.body))
        flow = forecast.scenery_flow(self._origin_s + CHECK_S)
        self.calibration = with_pending_check(calibration, self._origin_s, self._reprojection.turn_of(flow))
        self._pictures_alone = forecast
        self._signals = history.signals
        self._corrected(history.signals, flow, self._origin_s + CHECK_S)  # fills caches here, and not in `render`

    def with_signals(self, signals: Signals) -> Forecast:
        if not self.calibration.trust:
            return self._pictures_alone
        return self._pictures_alone.corrected(partial(self._corrected, signals), self._reprojection.bonnet)

    def at(self, t_s: float) -> Frame:
        return self.with_signals(self._signals).at(t_s)

    def render(self, times_s: Sequence[float]) -> Tensor:
        return self.with_signals(self._signals).render(times_s)

    def unseen(self, t_s: float) -> np.ndarray | None:
        return self.with_signals(self._signals).unseen(t_s)

    def _corrected(self, signals: Signals, flow: np.ndarray, t_s: float) -> np.ndarray:
        if t_s <= self._origin_s:
            return flow
        course = reckon(self.calibration, signals.until(t_s), self._origin_s, t_s)
        return self._reprojection.corrected(flow, course)


def _frame_pair(track: Track, index: int) -> FramePair:
    newer, older = track.frames[index : index + 2]
    pair = track.pair(index)
    grid = Grid(pair.flow.shape[1], pair.flow.shape[0], newer.size.height / newer.size.width)
    greys = track.thumbnail(index + 1).grey, track.thumbnail(index).grey
    return FramePair(older.time_s, newer.time_s, grid, *greys, pair.flow, pair.evidence[:2], pair.evidence[2])
