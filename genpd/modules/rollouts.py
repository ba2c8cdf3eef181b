"""The benchmark's protocol: what a predictor is told of a clip, and what is asked of it."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.datamodules.windows import Clip, Window, clip_seed
from genpd.metrics.pixels import mad
from genpd.predictors import Forecast, Frame, History, Predictor
from genpd.predictors.base import render_checked
from genpd.predictors.calibrating import calibrate
from genpd.predictors.egomotion import Calibration
from genpd.sources import Drive

CALIBRATION_S = 10.0
MAX_GAP_INTERVALS = 2.5  # footage before a longer gap is not calibrated on


def roll_out(
    predictor: Predictor, clip: Clip, seed: int, late_s: float | None = None, calibration: Calibration | None = None
) -> tuple[Forecast, list[np.ndarray]]:
    """Predict a clip's future from its past, as 8-bit frames that are ready to show.

    Args:
        predictor: A loaded one.
        clip: Its future frames are not looked at.
        seed: Mixed with the clip's own.
        late_s: How late measurements arrive; None for pictures alone. A frame gets the signals known by its time.
        calibration: What the predictor has learned from the drive before the clip.
    """
    known = len(clip.past)
    times_s = _times_for(predictor, clip.times_s, known - 1, clip.fps)

    def signals_at(t_s: float) -> Signals:
        return Signals() if late_s is None else clip.signals.between(-math.inf, t_s, late_s)

    forecast = predictor.forecast(
        History(
            list(map(Frame, clip.past, times_s)),
            clip.fps,
            len(times_s) - known,
            clip_seed(seed, clip.drive_id, clip.start),
            signals=signals_at(times_s[known - 1]),
            calibration=calibration,
        )
    )
    true_times_s = clip.times_s[known:].tolist()
    informed = (forecast if late_s is None else forecast.with_signals(signals_at(t_s)) for t_s in true_times_s)
    return forecast, [render_checked(one, t_s, clip.size) for one, t_s in zip(informed, times_s[known:], strict=True)]


def _times_for(predictor: Predictor, times_s: np.ndarray, last: int, fps: float) -> list[float]:
    """Return the capture times, or for a fixed-grid model even ones that meet them at the `last` known frame."""
    return (times_s[last] + (np.arange(len(times_s)) - last) / fps if predictor.fixed_grid else times_s).tolist()


def errors_of(frames: Sequence[np.ndarray], clip: Clip) -> dict[str, float]:
    """Return a rollout's `mad`, and that of each step from `mad_1` on (Eq. 4)."""
    steps = [mad(frame, truth) for frame, truth in zip(frames, clip.future, strict=True)]
    return {"mad": float(np.mean(steps))} | {f"mad_{step}": error for step, error in enumerate(steps, start=1)}


def diagnostics_of(predictor: Predictor, forecast: Forecast, clip: Clip) -> dict[str, float]:
    """Return `context_mad` and `floor_mad`: what a model's autoencoder does to frames that it is given."""
    figures = {}
    if (context := forecast.returned_context) is not None:
        figures["context_mad"] = _mad(context, clip.past[-len(context) :])
    if predictor.slow and (floor := predictor.reconstruct(*clip.tensors(predictor.device))) is not None:
        figures["floor_mad"] = _mad(floor, clip.future)
    return figures


def _mad(frames: Tensor, truth: Sequence[np.ndarray]) -> float:
    return float(np.mean([mad(Frame(frame, 0).pixels, true) for frame, true in zip(frames, truth, strict=True)]))


class ClipCalibrator:
    """Calibrates on the seconds of a drive up to a clip's last known frame. It keeps them for the next clip."""

    def __init__(self) -> None:
        self._drive: Drive | None = None
        self._pictures: dict[Size, dict[int, np.ndarray]] = {}

    def calibrate(self, predictor: Predictor, clip: Clip, late_s: float) -> Calibration | None:
        if clip.window is None or not clip.signals:
            return None
        drive, indices = clip.window.drive, _calibration_indices(clip.window)
        if drive is not self._drive:
            self.close()
            self._drive = drive
        own = dict(zip(clip.window.indices.tolist(), [*clip.past, *clip.future], strict=False))
        kept = self._pictures.get(clip.size, {}) | own
        pictures = {
            at: kept[at] if at in kept else drive.pictures(at, [clip.size], clip.is_stretched)[0] for at in indices
        }
        self._pictures[clip.size] = pictures | own
        times_s = _times_for(predictor, drive.times_s[indices], len(indices) - 1, clip.fps)
        signals = drive.signals_between(times_s[0] - 1, times_s[-1]).between(-math.inf, times_s[-1], late_s)
        return calibrate(predictor, list(map(Frame, pictures.values(), times_s)), signals, clip.fps)

    def close(self) -> None:
        if self._drive:
            self._drive.close()
        self._drive, self._pictures = None, {}


def _calibration_indices(window: Window) -> list[int]:
    """Return the window's context after as many earlier frames, at its rate, as `CALIBRATION_S` holds."""
    times_s, indices = window.drive.times_s, window.indices[: window.context].tolist()
    stride, first_s = round(float(np.diff(window.indices).mean())), times_s[indices[-1]] - CALIBRATION_S
    while (earlier := indices[0] - stride) >= 0 and times_s[earlier] >= first_s:
        if not 0 < times_s[indices[0]] - times_s[earlier] <= MAX_GAP_INTERVALS / window.fps:
            break
        indices.insert(0, earlier)
    return indices
