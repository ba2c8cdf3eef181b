"""Calibrating on recorded frames, as a display would have while they played."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch

from genpd.core.frame import Frame
from genpd.core.signals import Signals
from genpd.predictors.base import Predictor
from genpd.predictors.egomotion import Calibration
from genpd.predictors.history import History

FRAMES_PER_FORECAST = 3  # each takes in the frames since the last


@torch.no_grad()
def calibrate(predictor: Predictor, frames: Sequence[Frame], signals: Signals, fps: float) -> Calibration | None:
    """Return what a loaded predictor learns from `frames`, oldest first, and from the signals up to the last of them.

    It is None for a predictor that keeps no calibration.
    """
    calibration, cache = None, WeakKeyDictionary[Frame, Any]()
    for end in reversed(range(len(frames), predictor.min_context_frames - 1, -FRAMES_PER_FORECAST)):
        context = frames[:end][-(predictor.context_frames or end) :]
        known = signals.until(context[-1].time_s)
        forecast = predictor.forecast(History(context, fps, cache=cache, signals=known, calibration=calibration))
        if known and not forecast.is_blind and forecast.calibration is None:
            break
        calibration = forecast.calibration or calibration
    return calibration
