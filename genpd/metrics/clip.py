"""The measures as torchmetrics metrics over clips."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from genpd.metrics import pixels

Frames = Sequence[np.ndarray]


class ClipMetric(Metric):
    """A measure of uint8 RGB frames (H, W, 3). `compute` returns columns of results, by name."""

    full_state_update = False
    min_side = 1
    min_frames = 1

    def __init__(self) -> None:
        super().__init__(sync_on_compute=False)  # processes share rows, not states

    def of_clip(self, predicted: Frames, truth: Frames, past: Frames = ()) -> dict[str, Any]:
        """Return the columns of one clip alone."""
        self.reset()
        self.update(predicted, truth, past)
        return self.compute()


class StepMean(ClipMetric):
    """The mean of a per-frame measure over each step of the rollout, and over all of them (Eq. 4).

    Args:
        name: The column of the overall mean.
        measure: Scores a predicted frame against the true one.
        reports_steps: Also report `name_1` to `name_K`.
    """

    totals: Tensor
    clips: Tensor

    def __init__(self, name: str, measure: Callable[[np.ndarray, np.ndarray], Any], reports_steps: bool = False):
        super().__init__()
        self.name = name
        self.measure = measure
        self.reports_steps = reports_steps
        self.add_state("totals", torch.tensor(0.0, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("clips", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predicted: Frames, truth: Frames, past: Frames = ()) -> None:
        scores = [self.measure(*pair) for pair in zip(predicted, truth, strict=True)]
        self.totals = self.totals + torch.tensor(scores, dtype=torch.float64, device=self.device)
        self.clips += 1

    def step_means(self) -> np.ndarray:
        return self.totals.cpu().numpy() / int(self.clips)

    def compute(self) -> dict[str, Any]:
        means = self.step_means()
        steps = enumerate(means.tolist(), start=1) if self.reports_steps else ()
        return {self.name: float(means.mean()), **{f"{self.name}_{step}": mean for step, mean in steps}}


class PeakSignalToNoise(StepMean):
    """PSNR in dB, from the mean squared error of all frames."""

    def __init__(self) -> None:
        super().__init__("psnr", pixels.mse)

    def compute(self) -> dict[str, Any]:
        return {self.name: pixels.psnr_db(self.step_means().mean())}


class Sharpness(StepMean):
    """The mean image gradient over that of the truth. Blur lowers MAD, and lowers this; a flat truth gives None."""

    def __init__(self) -> None:
        super().__init__("sharpness", lambda predicted, truth: (pixels.gradient(predicted), pixels.gradient(truth)))

    def compute(self) -> dict[str, Any]:
        predicted, truth = self.step_means().sum(0).tolist()
        return {self.name: predicted / truth if truth else None}
