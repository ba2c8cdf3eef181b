"""LPIPS, with torchvision's ImageNet AlexNet and the LPIPS authors' linear heads."""

import pickle
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torchmetrics.functional.image.lpips import _LPIPS
from torchvision.models import AlexNet_Weights

from genpd.core.errors import InputError
from genpd.metrics.clip import StepMean
from genpd.predictors import Frame


class Lpips(StepMean):
    """Perceptual distance, lower is better.

    Args:
        weights: torchvision's AlexNet state dict, as `.pth` or `.safetensors`. By default torchvision fetches it.
        device: Where the network runs.
    """

    min_side = 31

    def __init__(self, weights: str | None, device: torch.device) -> None:
        super().__init__("lpips", self._distance)
        # The public class always downloads. This one takes a random backbone, all of which is replaced below.
        self.network = _LPIPS(net="alex", pnet_rand=True).requires_grad_(False)
        try:
            alexnet = _read_alexnet(weights)
            backbone = self.network.net
            backbone.load_state_dict({key: alexnet[_torchvision_key(key)] for key in backbone.state_dict()})
        except (OSError, KeyError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
            raise InputError(
                f"LPIPS cannot get AlexNet's weights from {weights or 'torchvision'} ({type(error).__name__}). "
                f"Download {AlexNet_Weights.IMAGENET1K_V1.url} and give it with `metrics.lpips_weights`."
            ) from error
        self.to(device).eval()

    def _distance(self, predicted: np.ndarray, truth: np.ndarray) -> float:
        first, second = (Frame(image, 0).tensor[None].to(self.device) for image in (predicted, truth))
        return float(self.network(first, second, normalize=True))


def _read_alexnet(weights: str | None) -> dict[str, Tensor]:
    if weights is None:
        return dict(AlexNet_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True, weights_only=True))
    path = Path(weights).expanduser()
    return load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)


def _torchvision_key(key: str) -> str:
    return "features." + ".".join(key.split(".")[-2:])
