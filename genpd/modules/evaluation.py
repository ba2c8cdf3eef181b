"""Rollout evaluation: the paper's protocol for any predictor."""

import gc
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from genpd.callbacks.meters import metered
from genpd.core.progress import duration, say
from genpd.datamodules.evaluation import Trial
from genpd.datamodules.windows import Clip
from genpd.metrics.pixels import mad
from genpd.predictors import Forecast, Frame, Predictor
from genpd.predictors.base import render_checked
from genpd.registry import ModelSpec
from genpd.runs.problems import ProblemLog


def roll_out(predictor: Predictor, clip: Clip, seed: int) -> tuple[Forecast, list[np.ndarray]]:
    """Predict a clip's future from its past alone, as 8-bit frames that are ready to show."""
    history = clip.history(seed)
    forecast = predictor.forecast(history)
    return forecast, [render_checked(forecast, t_s, clip.size) for t_s in history.future_times_s]


class RolloutEvaluation(LightningModule):
    """Runs models on clips. Callbacks time and score what it returns.

    A model loads when its first clip arrives, so a finished one never does, and it is freed when the test ends.
    One that raises is recorded and dropped; the others go on.

    Args:
        models: The models, by name.
        problems: Where failures go.
        seed: Mixed with each clip's own.
        clips_each: How many clips a model has at each size in this process, for the time estimate.
    """

    def __init__(self, models: Mapping[str, ModelSpec], problems: ProblemLog, seed: int, clips_each: int) -> None:
        super().__init__()
        self.models = models
        self.problems = problems
        self.seed = seed
        self.clips_each = clips_each
        self._predictors: dict[str, Predictor] = {}  # not submodules: each places its own weights
        self._warm: set[tuple[str, str]] = set()

    def test_step(self, trial: Trial) -> dict[str, Any] | None:
        model, resolution = trial.key[:2]
        if self.problems.has_failed(model, resolution):
            return None
        try:
            return self._run(self._loaded(model), trial)
        except Exception as error:
            self.problems.fail(model, resolution if model in self._predictors else "", error)
            return None

    def teardown(self, stage: str) -> None:
        had_large_model = any(predictor.slow for predictor in self._predictors.values())
        self._predictors.clear()
        if had_large_model:
            gc.collect()
            torch.cuda.empty_cache()

    def _loaded(self, model: str) -> Predictor:
        if model not in self._predictors:
            predictor = self.models[model].build().load(self.trainer.strategy.root_device)
            self.problems.note_weights(model, predictor.provenance)
            self._predictors[model] = predictor
        return self._predictors[model]

    def _run(self, predictor: Predictor, trial: Trial) -> dict[str, Any]:
        clip, pair = trial.clip, trial.key[:2]
        is_first = pair not in self._warm
        if is_first:
            roll_out(predictor, clip, self.seed)
            self._warm.add(pair)
        with metered(self.trainer) as figures:
            forecast, frames = roll_out(predictor, clip, self.seed)
        seconds = figures["rollout_s"] = figures.pop("seconds")
        if is_first and predictor.slow and self.trainer.is_global_zero:
            total = duration(seconds * self.clips_each)
            say(f"{' at '.join(pair)}: {duration(seconds)} a rollout, so about {total} for {self.clips_each} clips.")
        if (context := forecast.returned_context) is not None:
            figures["context_mad"] = _mad(context, clip.past[-len(context) :])
        if predictor.slow and (floor := predictor.reconstruct(*clip.tensors(predictor.device))) is not None:
            figures["floor_mad"] = _mad(floor, clip.future)
        return {"frames": frames, "figures": figures}


def _mad(frames: Tensor, truth: Sequence[np.ndarray]) -> float:
    return float(np.mean([mad(Frame(frame, 0).pixels, true) for frame, true in zip(frames, truth, strict=True)]))
