"""Predictors that produce whole rollouts on a fixed grid of times."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from genpd.errors import PredictionError
from genpd.predictors.base import Forecast, Predictor
from genpd.predictors.history import Frame, History, require_finite


class Rollout(NamedTuple):
    """Frames t+1 to t+K, with the model's own version of the newest context frames (ending at t)."""

    future: Tensor
    context: Tensor | None = None


class GridPredictor(Predictor):
    """A predictor from evenly spaced frames to the next ones. Subclasses write `rollout`."""

    fixed_grid = True

    @abstractmethod
    def rollout(self, context: Tensor, horizon: int, fps: float, generator: torch.Generator) -> Tensor | Rollout:
        """Predict frames t+1 to t+horizon.

        Args:
            context: float32 RGB in [0, 1], (T, 3, H, W), on `self.device`; at most `context_frames` frames.
            horizon: How many frames to return.
            fps: The rate of the grid.
            generator: A seeded CPU generator, for all sampling.

        Returns:
            Float RGB in [0, 1], (horizon, 3, H, W).
        """

    def forecast(self, history: History) -> Forecast:
        frames = history.frames[-(self.context_frames or len(history.frames)) :]
        context = torch.stack([frame.tensor for frame in frames]).to(self.device)
        result = self.rollout(context, history.horizon, history.fps, torch.Generator().manual_seed(history.seed))
        future, returned_context = result if isinstance(result, Rollout) else (result, None)
        expected = (history.horizon, *context.shape[1:])
        if not isinstance(future, Tensor) or future.shape != expected or not future.is_floating_point():
            found = f"{future.dtype} {tuple(future.shape)}" if isinstance(future, Tensor) else type(future).__name__
            raise PredictionError(f"{type(self).__name__}.rollout returned {found}. Return a float tensor {expected}.")
        require_finite(float(future.float().sum()))
        return GridForecast(frames[-1], future.float().clamp(0, 1), history.fps, returned_context)


class GridForecast(Forecast):
    """A finished rollout, which shows the frame nearest to the time asked for (Eq. 2)."""

    def __init__(self, last: Frame, future: Tensor, fps: float, returned_context: Tensor | None) -> None:
        self.frames = [last, *(Frame(image, last.time_s + step / fps) for step, image in enumerate(future, start=1))]
        self.fps = fps
        self.returned_context = returned_context

    def at(self, t_s: float) -> Frame:
        step = round((t_s - self.frames[0].time_s) * self.fps)
        return self.frames[min(max(step, 0), len(self.frames) - 1)]
