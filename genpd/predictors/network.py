"""A trainable predictor from nothing but a network's `forward`."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from genpd.core.errors import InputError
from genpd.predictors.base import Predictor
from genpd.predictors.grid import GridPredictor
from genpd.predictors.trainable import TrainablePredictor


class NetworkPredictor(GridPredictor, TrainablePredictor):
    """A network from frames to frames. Subclasses make their layers in the constructor, and write `forward`.

    It is trained on the absolute error of a whole rollout. If it returns fewer frames than are wanted, it is run
    again on its own output.
    """

    @abstractmethod
    def forward(self, context: Tensor) -> Tensor:
        """Map the last `context_frames` frames, (B, T, 3, H, W) in [0, 1], to the next ones, (B, K, 3, H, W)."""

    @property
    def network(self) -> nn.Module:
        return self

    @property
    def min_context_frames(self) -> int:  # type: ignore[override]
        return self.context_frames or 1

    def check_weights(self) -> None:
        if not (self.trained or self.recipe) and type(self).load_weights is Predictor.load_weights:
            raise InputError(
                f"{type(self).__name__} has only random weights. Train it and use the folder or checkpoint that this "
                "writes, or load weights in its load_weights."
            )

    def unroll(self, context: Tensor, horizon: int) -> Tensor:
        """Return the `horizon` frames that follow `context`, (B, T, 3, H, W)."""
        frames, known = context, context.shape[1]
        while frames.shape[1] < known + horizon:
            frames = torch.cat([frames, self(frames[:, -(self.context_frames or known) :])], dim=1)
        return frames[:, known : known + horizon]

    def rollout(self, context: Tensor, horizon: int, fps: float, generator: torch.Generator) -> Tensor:
        return self.unroll(context[None], horizon)[0]

    def encode(self, context: Tensor, future: Tensor, fps: float) -> dict[str, Tensor]:
        parts = {"context": context[-(self.context_frames or len(context)) :], "future": future}
        return {name: frames.mul(255).round().byte() for name, frames in parts.items()}

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        context, future = batch["context"] / 255, batch["future"] / 255
        return functional.l1_loss(self.unroll(context, future.shape[1]), future)
