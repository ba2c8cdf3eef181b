"""A tiny MCVD checkpoint in the authors' layout."""

import math
import zlib
from pathlib import Path

import numpy as np
import torch
import yaml

from tests.predictors.mcvd.reference import Reference

SIDE = 32


def tiny_config(spade=False, future_frames=0):
    return {
        "data": {
            "channels": 3,
            "image_size": SIDE,
            "num_frames": 5,
            "num_frames_cond": 2,
            "num_frames_future": future_frames,
            "prob_mask_future": 0.5 if future_frames else 0.0,
        },
        "model": {
            "arch": "unetmore",
            "attn_resolutions": [8],
            "ch_mult": [1, 1, 2],
            "ema": True,
            "n_head_channels": 8,
            "ngf": 8,
            "num_res_blocks": 1,
            "spade": spade,
            "spade_dim": 6,
            "version": "DDPM",
        },
    }


def named_uniform(name, shape):
    """Values in [-1, 1] that depend only on `name`, as float64."""
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape))


def named_weight(key, shape):
    """A weight that keeps signals at about unit size. A fresh network outputs zero, which would hide mistakes."""
    values = named_uniform(key, shape)
    if len(shape) > 1:
        return (values * math.sqrt(3 / math.prod(shape[1:]))).float()
    return (0.1 * values + key.endswith(".weight")).float()


def save_tiny_checkpoint(folder, spade=False, future_frames=0) -> Path:
    """Write a checkpoint and its config.yml, and return the checkpoint. It takes any sides divisible by 4."""
    config, averaged = tiny_config(spade, future_frames), {}
    network = Reference(config, lambda key, shape: averaged.setdefault(key, named_weight(key, shape)))
    network(torch.zeros(1, 15, SIDE, SIDE), torch.zeros(1), torch.zeros(1, 6 + 3 * future_frames, SIDE, SIDE))
    betas = torch.linspace(0.02, 0.0001, 1000)
    alphas = (1 - betas).flip(0).cumprod(0).flip(0)
    previous = torch.cat([alphas[1:], torch.ones(1)])
    raw = {"betas": betas, "alphas": alphas, "alphas_prev": previous, "unet.sigmas": betas}
    raw |= {key: 0.9 * weight for key, weight in averaged.items()}
    path = Path(folder) / "checkpoint_100.pt"
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save([{f"module.{key}": tensor for key, tensor in raw.items()}, {}, 1, 100, averaged], path)
    path.with_name("config.yml").write_text(yaml.safe_dump(config))
    return path
