"""Predictors: plain torch modules that turn a `History` into a `Forecast`."""

from genpd.core.frame import Frame
from genpd.predictors.base import Forecast, Predictor
from genpd.predictors.grid import GridPredictor, Rollout
from genpd.predictors.history import History

__all__ = ["Forecast", "Frame", "GridPredictor", "History", "Predictor", "Rollout"]
