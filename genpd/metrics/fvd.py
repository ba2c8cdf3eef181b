"""Fréchet Video Distance, as MCVD computes it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from genpd.core.errors import InputError
from genpd.metrics.clip import ClipMetric, Frames

SIDE = 224
FEATURES = 400  # Kinetics classes
WHERE_FROM = "Download StyleGAN-V's i3d_torchscript.pt and give it with `metrics.fvd_weights`."


class VideoFeatures(ClipMetric):
    """I3D logits of the predicted and the true clip, context included. `frechet_distance` compares sets of them.

    Args:
        weights: The TorchScript file. TorchScript is code, so genpd never fetches it.
        device: Where the network runs.
    """

    min_frames = 9
    predicted: list[Tensor]
    truth: list[Tensor]

    def __init__(self, weights: str | None, device: torch.device) -> None:
        super().__init__()
        if weights is None:
            raise InputError(f"FVD needs the weights of I3D. {WHERE_FROM}")
        self.add_state("predicted", [], dist_reduce_fx="cat")
        self.add_state("truth", [], dist_reduce_fx="cat")
        try:
            with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated, and is what the field uses
                self.network = torch.jit.load(Path(weights).expanduser(), map_location=device).eval()
            self.to(device)
            self._features([np.zeros((SIDE, SIDE, 3), np.uint8)] * self.min_frames).view(FEATURES)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{weights} is missing, or is not the I3D that FVD uses. {WHERE_FROM}") from error

    def update(self, predicted: Frames, truth: Frames, past: Frames = ()) -> None:
        self.predicted.append(self._features([*past, *predicted]))
        self.truth.append(self._features([*past, *truth]))

    def compute(self) -> dict[str, Any]:
        return {"i3d_predicted": torch.cat(self.predicted).tolist(), "i3d_truth": torch.cat(self.truth).tolist()}

    @torch.no_grad()
    def _features(self, frames: Frames) -> Tensor:
        video = rearrange(torch.from_numpy(np.stack(frames)).to(self.device), "t h w c -> c t h w") / 127.5 - 1
        video = transforms.center_crop(transforms.resize(video, [SIDE], antialias=False), [SIDE])
        return self.network(video[None].contiguous(), rescale=False, resize=False, return_features=True)


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Fréchet distance between Gaussians fitted to two sets of features, (N, D) with N of 2 or more."""
    # With covariance R'R, the trace of sqrt(C1 C2) is the sum of the singular values of R1 R2': exact at any rank.
    roots: list[Any] = [np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r") for x in (first, second)]
    spread = sum(np.square(root).sum() for root in roots) - 2 * np.linalg.norm(roots[0] @ roots[1].T, "nuc")
    return max(0.0, float(np.square(first.mean(0) - second.mean(0)).sum() + spread))


def fvd_columns(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Return `fvd` with its clip count, over the rows that hold features; nothing under two clips."""
    predicted, truth = ([clip for row in rows for clip in row.get(key, ())] for key in ("i3d_predicted", "i3d_truth"))
    if len(truth) < 2:
        return {}
    return {"fvd": frechet_distance(np.array(predicted), np.array(truth)), "fvd_clips": len(truth)}
