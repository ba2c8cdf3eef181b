"""The noise schedule. As in the authors' checkpoints, labels run from 0, pure noise, to 999, a clean picture."""

import torch
from torch import Tensor

LABELS = 1000
NOISIEST_BETA, CLEANEST_BETA = 0.02, 0.0001

#: The variance that the forward process adds at each label.
BETAS = torch.linspace(NOISIEST_BETA, CLEANEST_BETA, LABELS)
#: The share of a noisy block's variance that is picture, at each label.
SIGNAL = (1 - BETAS).flip(0).cumprod(0).flip(0)


def add_noise(clean: Tensor, noise: Tensor, labels: Tensor) -> Tensor:
    """Mix (B, C, H, W) blocks with unit noise, each to the level of its label."""
    return _mix(clean, noise, labels)


def velocity_of(clean: Tensor, noise: Tensor, labels: Tensor) -> Tensor:
    """Return the training target that is the noise in a clean block and, negated, the picture in a noisy one."""
    return _mix(noise, -clean, labels)


def noise_from_velocity(noisy: Tensor, velocity: Tensor, labels: Tensor) -> Tensor:
    """Return the noise that a velocity implies."""
    return _mix(velocity, noisy, labels)


def remove_noise(noisy: Tensor, noise: Tensor, label: int) -> Tensor:
    """Return the clean block that an estimate of the noise implies, clamped to a picture's range."""
    signal = float(SIGNAL[label])
    return ((noisy - (1 - signal) ** 0.5 * noise) / signal**0.5).clamp_(-1, 1)


def _mix(first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
    signal = SIGNAL.to(first.device)[labels, None, None, None]
    return signal.sqrt() * first + (1 - signal).sqrt() * second
