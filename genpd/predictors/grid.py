"""Predictors that produce whole rollouts on a fixed grid of times."""

from abc import abstractmethod
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from genpd.core.errors import PredictionError
from genpd.core.frame import Frame, require_finite
from genpd.predictors.base import Forecast, Predictor
from genpd.predictors.history import History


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
        predicted = map(Frame, future.float().clamp(0, 1), history.future_times_s)
        return Prerendered([frames[-1], *predicted], returned_context)


class Prerendered(Forecast):
    """Finished frames with rising times, of which the nearest to the time asked for is shown (Eq. 2)."""

    is_quick = True

    def __init__(self, frames: Sequence[Frame], returned_context: Tensor | None = None) -> None:
        self.frames = tuple(frames)
        self.returned_context = returned_context

    def at(self, t_s: float) -> Frame:
        later = bisect(self.frames, t_s, key=lambda frame: frame.time_s)
        return min(self.frames[max(later - 1, 0) : later + 1], key=lambda frame: abs(frame.time_s - t_s))
