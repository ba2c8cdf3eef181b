"""Whole-image motion, such as steering and the suspension's bounce: finding it, and continuing it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from genpd.predictors.motion.blocks import zeroed

PAIRS = 8  # that the network has inputs for; a shorter track repeats its oldest
CALM_CELLS = 0.003  # per step; shake below this is noise of measurement
INLIER_CELLS = (0.1, 0.02, 0.008)  # for each round of a reweighted mean that tends to the median
STEPS, WIDTH = 8, 64
LEARNED_GAIN = 0.25  # whole-image motion is mostly chance, so the filter should leave its start slowly


def measure_shake(velocities: Tensor, weights: Tensor) -> Tensor:
    """Return the newest whole-image velocity, then how each older pair's differed from it: (B, PAIRS, 2).

    Differences between flows cancel the scene's own parallax, and leave the camera's change of rotation.

    Args:
        velocities: Of each pair, newest first: (B, PAIRS, 2, h, w).
        weights: How well each cell shows motion across and down: (B, 2, h, w).
    """
    samples, weights = velocities[..., ::2, ::2].flatten(3), weights[:, None, :, ::2, ::2].flatten(3)
    residuals = samples = torch.cat([samples[:, :1], samples[:, 1:] - samples[:, :1]], 1)
    for inlier in INLIER_CELLS:
        shares = weights / (residuals.abs() + inlier)
        middle = (shares * samples).sum(-1, keepdim=True) / shares.sum(-1, keepdim=True)
        residuals = samples - middle
    return middle[..., 0]


class Shake(NamedTuple):
    """How whole-image motion goes on, across and down, in cells.

    Attributes:
        drift: (B, 2): a lasting change of velocity.
        path: (B, 2, STEPS): a further displacement during each step. It ends with the last.
        uncertainty: (B, 2): how unsure both are, as a velocity.
    """

    drift: Tensor
    path: Tensor
    uncertainty: Tensor


def displacement(path: Tensor, steps: Tensor) -> Tensor:
    """Sum `Shake.path` (N, 2, STEPS) over fractional `steps` (N, 1, 1)."""
    return (path * (steps - torch.arange(STEPS, device=path.device)).clamp(0, 1)).sum(-1)


class ShakeFilter(nn.Module):
    """Continues each axis's motion. Doubling or negating the past motion does about the same to the forecast."""

    axes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.filter = nn.Sequential(
            nn.Linear(PAIRS + 5, WIDTH),
            nn.SiLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.SiLU(),
            zeroed(nn.Linear(WIDTH, STEPS + 2, bias=False)),
        )
        self.linear = nn.Parameter(torch.zeros(2, STEPS + 1, PAIRS))
        self.linear.data[1, 0, 1:] = 0.8 / PAIRS / LEARNED_GAIN  # bouncing averages out
        self.register_buffer("axes", torch.tensor([[-1.0], [1.0]]), persistent=False)

    def forward(self, measured: Tensor, shortness: Tensor) -> Shake:
        """Continue what `measure_shake` found, in a track of 1 / `shortness` (B, 1, 1) pairs."""
        measured = measured.mT
        whole, changes = measured.split([1, PAIRS - 1], -1)
        size = torch.linalg.vector_norm(changes, dim=-1, keepdim=True) / PAIRS**0.5 + CALM_CELLS / 8
        unrest = (size + CALM_CELLS).log() / 2 + 1
        shape = torch.cat([torch.asinh(whole / size) / 2, changes / size], -1)
        facts = [self.axes.expand_as(size), unrest, unrest.flip(1), torch.asinh(4 * whole.abs())]
        setting = torch.cat([*facts, shortness.expand_as(size)], -1)
        plus, minus = self.filter(torch.cat([torch.stack([shape, -shape]), setting.expand(2, -1, -1, -1)], -1))
        linear = (self.linear * measured[:, :, None]).sum(-1)
        velocities = torch.addcmul(linear, (plus - minus)[..., 1:], size) * LEARNED_GAIN
        uncertainty = (size[..., 0] + CALM_CELLS) * functional.softplus((plus + minus)[..., 0] + 0.5)
        return Shake(velocities[..., 0], velocities[..., 1:], uncertainty)
