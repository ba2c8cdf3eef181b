"""The U-Net's residual blocks, attention and resampling."""

import math
from collections.abc import Callable

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from genpd.predictors.mcvd.architecture import Architecture
from genpd.predictors.mcvd.norms import FINE_EPS, Conditioning, TimeNorm, group_count

RESIDUAL_GAIN = 1 / math.sqrt(2)  # keeps the variance of a sum of two branches
BINOMIAL_TAPS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)
BORDER_WEIGHT = 3 / 4


def halve(features: Tensor) -> Tensor:
    """Halve the resolution with the binomial filter, zero-padded."""
    channels, taps = features.shape[1], features.new_tensor(BINOMIAL_TAPS)
    kernel = torch.outer(taps, taps).expand(channels, 1, -1, -1)
    return functional.conv2d(features, kernel, stride=2, padding=1, groups=channels)


def double(features: Tensor) -> Tensor:
    """Double the resolution with the binomial filter, zero-padded.

    That is bilinear interpolation, except that each border takes a quarter of its value from the zeros outside.
    A CPU does it this way many times faster than as a transposed convolution.
    """
    doubled = functional.interpolate(features, scale_factor=2.0, mode="bilinear").to(features.dtype)
    height, width = doubled.shape[-2:]
    doubled[..., :: height - 1, :].mul_(BORDER_WEIGHT)
    doubled[..., :: width - 1].mul_(BORDER_WEIGHT)
    return doubled


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions beside a shortcut. `resample` changes the resolution of both."""

    def __init__(
        self, inputs: int, outputs: int, architecture: Architecture, resample: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        super().__init__()
        self.resample = resample
        self.first_norm = TimeNorm(inputs, architecture)
        self.first_conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.second_norm = TimeNorm(outputs, architecture)
        self.second_conv = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs or resample else nn.Identity()

    def forward(self, features: Tensor, time: Tensor, condition: Conditioning) -> Tensor:
        branch = self.first_norm(features, time, condition)
        if self.resample:
            branch, features = self.resample(branch), self.resample(features)
        branch = self.second_conv(self.second_norm(self.first_conv(branch), time, condition))
        return branch.add_(self.shortcut(features)).mul_(RESIDUAL_GAIN)


class Attention(nn.Module):
    """Self-attention between all pixels, beside a shortcut."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.heads = architecture.heads(channels)
        self.norm = nn.GroupNorm(group_count(channels), channels, FINE_EPS)
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, channels)
        self.value = nn.Linear(channels, channels)
        self.mix = nn.Linear(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        pixels = rearrange(self.norm(features), "b c h w -> b (h w) c")
        query, key, value = (
            rearrange(project(pixels), "b n (heads c) -> b heads n c", heads=self.heads)
            for project in (self.query, self.key, self.value)
        )
        attended = rearrange(functional.scaled_dot_product_attention(query, key, value), "b heads n c -> b n (heads c)")
        branch = rearrange(self.mix(attended), "b (h w) c -> b c h w", h=features.shape[-2])
        return (features + branch).mul_(RESIDUAL_GAIN)


class Stage(nn.Module):
    """A residual block and the attention that may follow it."""

    def __init__(self, block: ResidualBlock, attention: Attention | None = None) -> None:
        super().__init__()
        self.block = block
        self.attention = attention

    def forward(self, features: Tensor, time: Tensor, condition: Conditioning) -> Tensor:
        features = self.block(features, time, condition)
        return features if self.attention is None else self.attention(features)
