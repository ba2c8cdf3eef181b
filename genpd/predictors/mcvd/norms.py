"""Normalisation layers: how the noise level and, with SPADE, the conditioning frames reach the features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from genpd.predictors.mcvd.architecture import Architecture

MAX_GROUPS = 32
MIN_GROUP_CHANNELS = 4
GROUP_EPS = 1e-5
FINE_EPS = 1e-6  # the released weights were trained with this one in attention and SPADE


def group_count(channels: int) -> int:
    """Return the most groups that split `channels` evenly, within the two limits."""
    most = min(channels // MIN_GROUP_CHANNELS, MAX_GROUPS)
    return next(groups for groups in range(most, 0, -1) if channels % groups == 0)


class Conditioning:
    """A block's conditioning frames, (B, frames * 3, H, W) in [-1, 1], and the SPADE maps made from them so far.

    The maps do not depend on the noise, so passing one `Conditioning` to every sampling step computes them once.
    """

    def __init__(self, frames: Tensor) -> None:
        self.frames = frames
        self.maps: dict[nn.Module, tuple[Tensor, Tensor]] = {}


class Spade(nn.Module):
    """Group normalisation whose gain and bias are maps drawn from the conditioning frames."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.groups = group_count(channels)
        self.to_hidden = nn.Conv2d(architecture.condition_channels, architecture.spade_channels, 3, padding=1)
        self.to_gain = nn.Conv2d(architecture.spade_channels, channels, 3, padding=1)
        self.to_bias = nn.Conv2d(architecture.spade_channels, channels, 3, padding=1)

    def forward(self, features: Tensor, condition: Conditioning) -> Tensor:
        maps = condition.maps.get(self)
        if maps is None:
            hidden = functional.silu(self.to_hidden(functional.interpolate(condition.frames, features.shape[-2:])))
            maps = 1 + self.to_gain(hidden), self.to_bias(hidden)
            if not torch.is_grad_enabled():  # gradient checkpointing must see the same work on its second pass
                condition.maps[self] = maps
        gain, bias = maps
        return torch.addcmul(bias, functional.group_norm(features, self.groups, eps=FINE_EPS), gain)


class TimeNorm(nn.Module):
    """Normalises, scales and shifts each channel according to the noise level, and applies SiLU."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.groups = group_count(channels)
        self.from_time = nn.Linear(architecture.time_channels, 2 * channels)
        self.spade = Spade(channels, architecture) if architecture.spade_channels else None

    def forward(self, features: Tensor, time: Tensor, condition: Conditioning) -> Tensor:
        scale, shift = self.from_time(time).chunk(2, dim=1)
        if self.spade is None and len(time) == 1:  # one noise level fits the norm's own affine step, saving a pass
            features = functional.group_norm(features, self.groups, 1 + scale[0], shift[0], GROUP_EPS)
        else:
            if self.spade is None:
                features = functional.group_norm(features, self.groups, eps=GROUP_EPS)
            else:
                features = self.spade(features, condition)
            features = torch.addcmul(shift[..., None, None], features, 1 + scale[..., None, None])
        return functional.silu(features, inplace=not torch.is_grad_enabled())
