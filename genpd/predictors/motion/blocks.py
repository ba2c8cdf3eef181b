"""The building blocks of warpnet's network."""

from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Layer = TypeVar("Layer", bound=nn.Module)


def zeroed(layer: Layer) -> Layer:
    """Make a layer output nothing until it is trained."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class ChannelNorm(nn.Module):
    """Gives each pixel's channels zero mean and unit variance."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]).permute(0, 3, 1, 2)


class Residual(nn.Module):
    """Two 3x3 convolutions beside a shortcut."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = ChannelNorm()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(functional.silu(self.first(self.norm(x))))


class PerCell(nn.Linear):
    """A 1x1 convolution, as the matrix product that is quicker for a few planar channels."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.expand(len(x), -1, -1)
        return torch.baddbmm(self.bias[:, None], weight, x.flatten(2)).unflatten(2, x.shape[2:])


class UNet(nn.Module):
    """Maps (B, inputs, h, w) to (B, outputs, h, w). Each level halves h and w."""

    def __init__(self, inputs: int, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, width, 2, stride=2), Residual(width))
            for before, width in zip((inputs, *widths), widths, strict=False)
        )
        self.overview = nn.Sequential(nn.Linear(widths[-1], widths[-1]), nn.SiLU(), nn.Linear(widths[-1], widths[-1]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(width, after, 2, stride=2) for after, width in pairwise(widths))
        self.last = nn.Sequential(Residual(widths[0]), ChannelNorm(), nn.ConvTranspose2d(widths[0], outputs, 2, 2))
        self.norm = ChannelNorm()
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        direct, skips = self.shortcut(x), []
        for level in self.down:
            skips.append(x := level(x))
        summary = self.overview(self.norm(x).mean((2, 3)))
        x = skips.pop() + summary[..., None, None]
        for level in reversed(self.up):
            x = level(x) + skips.pop()
        return functional.silu(self.last(x) + direct)
