"""The building blocks of warpnet's network."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from genpd.predictors.motion.track import MAX_PAIRS

CALM_CELLS = 0.003  # per step; shake below this is noise of measurement
Layer = TypeVar("Layer", nn.Conv2d, nn.Linear)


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

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.norm = ChannelNorm()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(functional.silu(self.first(self.norm(x))))


def at_half_size(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Build a small network that does its work on 2x2 blocks of cells, and starts by outputting nothing."""
    return nn.Sequential(
        nn.Conv2d(inputs, width, 2, stride=2),
        Residual(width, dilation=2),
        ChannelNorm(),
        zeroed(nn.Conv2d(width, 4 * outputs, 1)),
        nn.PixelShuffle(2),
    )


class UNet(nn.Module):
    """Maps (B, inputs, h, w) to (B, outputs, h, w). Each level halves h and w."""

    def __init__(self, inputs: int, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, width, 2, stride=2), Residual(width))
            for before, width in zip((inputs, *widths), widths, strict=False)
        )
        self.overview = nn.Sequential(nn.Linear(widths[-1], widths[-1]), nn.SiLU(), nn.Linear(widths[-1], widths[-1]))
        self.up = nn.ModuleList(
            nn.Sequential(Residual(width), nn.ConvTranspose2d(width, after, 2, stride=2))
            for after, width in zip((outputs, *widths), widths, strict=False)
        )
        self.norm = ChannelNorm()
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        skips = [self.shortcut(x)]
        for level in self.down:
            skips.append(x := level(x))
        summary = self.overview(self.norm(x).mean((2, 3)))
        x = skips.pop() + summary[..., None, None]
        for level in reversed(self.up):
            x = level(x) + skips.pop()
        return functional.silu(self.norm(x))


class ShakeFilter(nn.Module):
    """Continues whole-image motion, such as steering and the suspension's bounce, along each axis.

    Doubling or negating the past motion does about the same to the forecast.
    """

    STEPS, WIDTH = 8, 48
    LEARNED_GAIN = 0.25  # whole-image motion is mostly chance, so the filter should leave its start slowly

    def __init__(self) -> None:
        super().__init__()
        self.filter = nn.Sequential(
            nn.Linear(MAX_PAIRS + 3, self.WIDTH),
            nn.SiLU(),
            nn.Linear(self.WIDTH, self.WIDTH),
            nn.SiLU(),
            zeroed(nn.Linear(self.WIDTH, self.STEPS + 1)),
        )
        self.linear = nn.Parameter(torch.zeros(2, self.STEPS + 1, MAX_PAIRS))
        self.linear.data[1, 0, 1:] = 0.8 / MAX_PAIRS / self.LEARNED_GAIN  # bouncing averages out

    def forward(self, shake: Tensor) -> tuple[Tensor, Tensor]:
        """Return a lasting change of velocity (B, 2), and a further displacement after each step (B, 2, STEPS + 1)."""
        whole, changes = shake.split([1, MAX_PAIRS - 1], -1)
        size = changes.square().mean(-1, keepdim=True).sqrt() + 1e-4
        shape = torch.cat([torch.asinh(whole / size) / 2, changes / size], -1)
        axis = shake.new_tensor([[-1.0], [1.0]]).expand_as(size)
        setting = torch.cat([axis, (size + CALM_CELLS).log() / 2 + 1, torch.asinh(4 * whole.abs())], -1)
        plus, minus = self.filter(torch.stack([torch.cat([sign * shape, setting], -1) for sign in (1, -1)])).float()
        velocities = ((plus - minus) * size + (self.linear * shake[:, :, None]).sum(-1)) * self.LEARNED_GAIN
        return velocities[..., 0], functional.pad(velocities[..., 1:].cumsum(-1), (1, 0))

    @classmethod
    def after(cls, displacements: Tensor, steps: Tensor) -> Tensor:
        """Interpolate `displacements` (N, 2, STEPS + 1) at fractional `steps` (N,); they stop at the last."""
        knots = torch.arange(cls.STEPS + 1, device=steps.device)
        shares = (1 - (steps.clamp(max=cls.STEPS)[:, None] - knots).abs()).relu()
        return (displacements * shares[:, None]).sum(-1)
