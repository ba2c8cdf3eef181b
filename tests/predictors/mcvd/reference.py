"""MCVD's network once more, as plain functions of a checkpoint's keys. It shares no code with genpd."""

import itertools
import math

import torch
from torch.nn import functional


class Reference:
    """Runs the network that `config` describes, asking `weight(key, shape)` for each tensor."""

    def __init__(self, config, weight):
        self.model, self.weight = config["model"], weight

    def __call__(self, noisy, labels, frames):
        model, numbers = self.model, itertools.count()
        width, levels, count = model["ngf"], [model["ngf"] * m for m in model["ch_mult"]], model["num_res_blocks"]
        self.entry, self.frames = lambda: f"unet.all_modules.{next(numbers)}", frames
        angles = labels[:, None] * torch.exp(-math.log(10000) * torch.arange(width // 2) / (width // 2 - 1))
        time = self.linear(self.entry(), torch.cat([angles.sin(), angles.cos()], 1), 4 * width)
        self.time = self.linear(self.entry(), functional.silu(time), 4 * width)
        x = self.conv(self.entry(), noisy if model["spade"] else torch.cat([noisy, frames], 1), width)
        skips = [x]
        for level, channels in enumerate(levels, start=1):
            for _ in range(count):
                skips.append(x := self.attend_if_listed(self.block(x, channels)))
            if level < len(levels):
                skips.append(x := self.block(x, channels, "down"))
        x = self.block(self.attend(self.block(x, levels[-1])), levels[-1])
        for channels in reversed(levels):
            for _ in range(count + 1):
                x = self.block(torch.cat([x, skips.pop()], 1), channels)
            x = self.attend_if_listed(x)
            if skips:
                x = self.block(x, channels, "up")
        key = f"{self.entry()}.Norm_0"
        x = self.spade(key, x) if model["spade"] else self.affine_norm(key, x, 1e-5)
        return self.conv(self.entry(), functional.silu(x), noisy.shape[1])

    def linear(self, key, x, outputs):
        return x @ self.weight(f"{key}.weight", (outputs, x.shape[1])).T + self.weight(f"{key}.bias", (outputs,))

    def conv(self, key, x, outputs, side=3):
        kernel = self.weight(f"{key}.weight", (outputs, x.shape[1], side, side))
        return functional.conv2d(x, kernel, self.weight(f"{key}.bias", (outputs,)), padding=side // 2)

    def norm(self, x, eps):
        channels = x.shape[1]
        groups = max(g for g in range(1, 33) if channels % g == 0 and g <= channels // 4)
        return functional.group_norm(x, groups, eps=eps)

    def affine_norm(self, key, x, eps):
        gain, bias = (self.weight(f"{key}.{name}", (x.shape[1],))[:, None, None] for name in ("weight", "bias"))
        return self.norm(x, eps) * gain + bias

    def spade(self, key, x):
        stride = self.frames.shape[-1] // x.shape[-1]
        hidden = self.conv(f"{key}.mlp_shared.0", self.frames[..., ::stride, ::stride], self.model["spade_dim"])
        gamma, beta = (self.conv(f"{key}.mlp_{n}", functional.silu(hidden), x.shape[1]) for n in ("gamma", "beta"))
        return self.norm(x, 1e-6) * (1 + gamma) + beta

    def activate(self, key, x):
        both = self.linear(f"{key}.Dense_0", functional.silu(self.time), 2 * x.shape[1])
        scale, shift = both[..., None, None].chunk(2, 1)
        x = self.spade(f"{key}.Norm_0", x) if self.model["spade"] else self.norm(x, 1e-5)
        return functional.silu(x * (1 + scale) + shift)

    def resample(self, x, direction):
        taps = torch.tensor([1.0, 3, 3, 1])
        kernel = (taps[:, None] * taps / 64).expand(x.shape[1], 1, 4, 4)
        if direction == "down":
            return functional.conv2d(x, kernel, stride=2, padding=1, groups=x.shape[1])
        return functional.conv_transpose2d(x, 4 * kernel, stride=2, padding=1, groups=x.shape[1])

    def block(self, x, outputs, direction=None):
        key = self.entry()
        h = self.activate(f"{key}.actnorm0", x)
        if direction:
            h, x = self.resample(h, direction), self.resample(x, direction)
        h = self.conv(f"{key}.Conv_0", h, outputs)
        h = self.conv(f"{key}.Conv_1", self.activate(f"{key}.actnorm1", h), outputs)
        if direction or x.shape[1] != outputs:
            x = self.conv(f"{key}.Conv_2", x, outputs, side=1)
        return (x + h) / math.sqrt(2)

    def attend_if_listed(self, x):
        return self.attend(x) if x.shape[-1] in self.model["attn_resolutions"] else x

    def attend(self, x):
        key, (batch, channels, _, _) = self.entry(), x.shape
        heads = max(1, channels // self.model["n_head_channels"])

        def project(number, h):
            matrix = self.weight(f"{key}.NIN_{number}.W", (channels, channels))
            bias = self.weight(f"{key}.NIN_{number}.b", (channels,))
            return torch.einsum("bihw,io->bohw", h, matrix) + bias[:, None, None]

        normed = self.affine_norm(f"{key}.GroupNorm_0", x, 1e-6)
        q, k, v = (project(number, normed).reshape(batch, heads, channels // heads, -1) for number in range(3))
        shares = (q.mT @ k / math.sqrt(channels // heads)).softmax(-1)
        return (x + project(3, (v @ shares.mT).reshape(x.shape))) / math.sqrt(2)
