"""Preparing frames for CLIP. Both models squash the whole frame, where a stock processor would crop its centre."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

SIDE = 224
MEAN = (0.48145466, 0.4578275, 0.40821073)
STD = (0.26862954, 0.26130258, 0.27577711)


def squashed(frames: Tensor) -> Tensor:
    """Resize (N, 3, H, W) in [0, 1] as Wan's pipeline does: bicubic, in 8 bits."""
    from torchvision.transforms.v2.functional import InterpolationMode, resize

    return resize((frames * 255).round().clamp(0, 255).byte(), [SIDE, SIDE], InterpolationMode.BICUBIC) / 255


def blurred_and_squashed(frames: Tensor) -> Tensor:
    """Resize (N, 3, H, W) as SVD was trained to expect: a Gaussian blur against aliasing, then bicubic."""
    from torchvision.transforms.v2.functional import gaussian_blur

    sigmas = [max((side / SIDE - 1) / 2, 0.001) for side in (frames.shape[-1], frames.shape[-2])]
    blurred = gaussian_blur(frames, [int(max(4 * sigma, 3)) | 1 for sigma in sigmas], sigmas)
    return interpolate(blurred, (SIDE, SIDE), mode="bicubic", align_corners=True)


def clip_input(images: Tensor) -> Tensor:
    """Normalise (N, 3, 224, 224) in [0, 1]."""
    mean, std = torch.tensor([MEAN, STD]).to(images).view(2, 3, 1, 1)
    return (images - mean) / std
