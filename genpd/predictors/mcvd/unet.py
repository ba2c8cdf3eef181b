"""The network that estimates the noise in a block of frames."""

import math
from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from genpd.predictors.mcvd.architecture import Architecture
from genpd.predictors.mcvd.blocks import Attention, ResidualBlock, Stage, double, halve
from genpd.predictors.mcvd.norms import GROUP_EPS, Conditioning, Spade, group_count

LONGEST_PERIOD = 10_000
SILENT_LAYERS = ("second_conv", "mix", "head")  # the ends of the residual branches and of the network


class UNet(nn.Module):
    """MCVD's U-Net. Layers are registered in the order in which they run, which the checkpoint reader relies on.

    Attributes:
        recomputes_activations: Gradient checkpointing, stage by stage.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.recomputes_activations = False
        channels, is_spade = architecture.channels, architecture.spade_channels > 0
        inputs = architecture.block_channels + (0 if is_spade else architecture.condition_channels)
        self.time_in = nn.Linear(channels, architecture.time_channels)
        self.time_out = nn.Linear(architecture.time_channels, architecture.time_channels)
        self.stem = nn.Conv2d(inputs, channels, 3, padding=1)
        skip_channels = [channels]
        self.down = nn.ModuleList(self._stages_down(skip_channels))
        deepest = skip_channels[-1]
        self.middle = nn.ModuleList(self._stage(deepest, deepest, attends) for attends in (True, False))
        self.up = nn.ModuleList(self._stages_up(skip_channels))
        top = architecture.level_channels[0]
        self.head_norm = Spade(top, architecture) if is_spade else nn.GroupNorm(group_count(top), top, GROUP_EPS)
        self.head = nn.Conv2d(top, architecture.block_channels, 3, padding=1)

    def _stage(self, inputs: int, outputs: int, attends: bool) -> Stage:
        block = ResidualBlock(inputs, outputs, self.architecture)
        return Stage(block, Attention(outputs, self.architecture) if attends else None)

    def _stages_down(self, skip_channels: list[int]) -> Iterator[Stage]:
        """Yield the stages on the way down, adding each one's output channels to `skip_channels`."""
        for level, outputs in enumerate(self.architecture.level_channels):
            if level:
                yield Stage(ResidualBlock(skip_channels[-1], skip_channels[-1], self.architecture, halve))
                skip_channels.append(skip_channels[-1])
            for _ in range(self.architecture.blocks_per_level):
                yield self._stage(skip_channels[-1], outputs, level in self.architecture.attention_levels)
                skip_channels.append(outputs)

    def _stages_up(self, skip_channels: list[int]) -> Iterator[Stage]:
        """Yield the stages on the way up, which use up `skip_channels`."""
        channels, last = skip_channels[-1], self.architecture.blocks_per_level
        for level, outputs in reversed(list(enumerate(self.architecture.level_channels))):
            for index in range(last + 1):
                attends = index == last and level in self.architecture.attention_levels
                yield self._stage(channels + skip_channels.pop(), outputs, attends)
                channels = outputs
            if level:
                yield Stage(ResidualBlock(channels, channels, self.architecture, double))

    def initialise(self) -> None:
        """Draw weights to train from, such that every residual branch and the output start at zero."""
        for name, layer in self.named_modules():
            if isinstance(layer, nn.GroupNorm):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                (nn.init.zeros_ if name.endswith(SILENT_LAYERS) else nn.init.xavier_uniform_)(layer.weight)
                nn.init.zeros_(cast(Tensor, layer.bias))

    def forward(self, noisy: Tensor, labels: Tensor, condition: Conditioning) -> Tensor:
        """Estimate the noise.

        Args:
            noisy: A block of frames with noise, (B, block_frames * 3, H, W), in the dtype that the network runs in.
            labels: Noise levels, (B,) or (1,), from 0 for pure noise to 999 for a clean block.
            condition: The frames around the block.

        Returns:
            The unit-variance noise that `noisy` is thought to hold, or its velocity, in its shape.
        """
        waves = _sinusoids(labels, self.architecture.channels).to(noisy.dtype)
        time = functional.silu(self.time_out(functional.silu(self.time_in(waves))))
        is_spade = isinstance(self.head_norm, Spade)

        def run(stage: nn.Module, features: Tensor) -> Tensor:
            if self.recomputes_activations and torch.is_grad_enabled():
                return checkpoint(stage, features, time, condition, use_reentrant=False)
            return stage(features, time, condition)

        skips = [self.stem(noisy if is_spade else torch.cat([noisy, condition.frames], dim=1))]
        for stage in self.down:
            skips.append(run(stage, skips[-1]))
        features = skips[-1]
        for stage in self.middle:
            features = run(stage, features)
        for stage in self.up:
            changes_level = cast(Stage, stage).block.resample is not None
            features = run(stage, features if changes_level else torch.cat([features, skips.pop()], dim=1))
        features = self.head_norm(features, condition) if is_spade else self.head_norm(features)
        return self.head(functional.silu(features))


def _sinusoids(labels: Tensor, channels: int) -> Tensor:
    """Encode (B,) labels as (B, channels) sines and cosines, in float32: 16 bits cannot tell 998 from 999."""
    count = channels // 2
    frequencies = torch.exp(torch.arange(count, device=labels.device) * (-math.log(LONGEST_PERIOD) / (count - 1)))
    angles = labels.float()[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)
