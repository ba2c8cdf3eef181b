"""Forecasting with a predictor that takes uneven times: it gets real frames only, never its own output."""

import math
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from genpd.agents.reconditioner import Reconditioner
from genpd.core.objects import AnnouncedObject
from genpd.core.size import Size
from genpd.display.forecasting import ForecastRequest, ReadyForecast
from genpd.predictors import Forecast, Frame, History, Predictor
from genpd.predictors.base import render_checked
from genpd.predictors.grid import Prerendered


class FreeTimeForecaster:
    """Makes one forecast for each new set of real frames. Announced objects stay layers above it."""

    def __init__(
        self, predictor: Predictor, reconditioner: Reconditioner | None, fps: float, reach_s: float, seed: int
    ):
        self.predictor = predictor
        self.reconditioner = reconditioner
        self.fps = fps
        self.reach_s = reach_s
        self.seed = seed
        self._cache = WeakKeyDictionary[Frame, Any]()
        self._painted = WeakKeyDictionary[AnnouncedObject, AnnouncedObject]()

    def advance(self, request: ForecastRequest) -> ReadyForecast:
        last = request.frames[-1]
        horizon = math.ceil(self.reach_s * self.fps)
        history = History(
            request.frames,
            self.fps,
            horizon,
            self.seed,
            request.objects,
            self._cache,
            request.signals,
            request.calibration,
        )
        forecast = self.predictor.forecast(history)
        calibration = forecast.calibration
        if forecast.is_blind:
            return ReadyForecast(forecast, last.time_s, until_s=last.time_s)
        if not forecast.is_quick:
            frames = [Frame(render_checked(forecast, t_s, last.size), t_s) for t_s in history.future_times_s]
            forecast = Prerendered([last, *frames])
        masks = [announced for announced in request.objects if announced.crop is None and self.reconditioner]
        unpainted = [mask for mask in masks if mask not in self._painted]
        for mask in unpainted:
            self._painted[mask] = self._paint(mask, forecast, last)
        painted = [self._painted[mask] for mask in masks]
        return ReadyForecast(
            forecast,
            last.time_s,
            last.time_s + self.reach_s,
            painted=painted,
            repaired_frames=len(unpainted),
            calibration=calibration,
        )

    def _paint(self, mask: AnnouncedObject, forecast: Forecast, last: Frame) -> AnnouncedObject:
        """Have the reconditioner fill a bare mask in, and cut the result out."""
        assert self.reconditioner
        backdrop = render_checked(forecast, min(mask.time_s, last.time_s + self.reach_s), last.size)
        (repaired,) = self.reconditioner.repair([Frame(backdrop, mask.time_s)], [mask])
        return replace(mask, crop=repaired.pixels[_region(mask, last.size)].copy())


def _region(announced: AnnouncedObject, size: Size) -> tuple[slice, slice]:
    left, top, right, bottom = announced.box

    def span(low: float, high: float, side: int) -> slice:
        start = min(max(round(low * side), 0), side - 1)
        return slice(start, max(round(high * side), start + 1))

    return span(top, bottom, size.height), span(left, right, size.width)
