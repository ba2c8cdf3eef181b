"""`warpnet`: a small trained network that continues measured motion, and warps the newest real pixels."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from genpd.core.digests import file_digest
from genpd.core.errors import require_between
from genpd.core.frame import Frame, require_finite
from genpd.predictors.base import quickest_dtype
from genpd.predictors.motion.augment import augment_clip, jitter_intervals
from genpd.predictors.motion.cues import gather_cues, past_of
from genpd.predictors.motion.examples import choose_moments, make_example
from genpd.predictors.motion.fields import resize, size_of
from genpd.predictors.motion.forecast import MotionPredictor
from genpd.predictors.motion.format_1 import UpgradedFolder
from genpd.predictors.motion.keyframes import Flows
from genpd.predictors.motion.muon import Muon
from genpd.predictors.motion.network import Encoding, MotionNetwork
from genpd.predictors.motion.objective import rollout_loss
from genpd.predictors.motion.threads import single_threaded
from genpd.predictors.motion.thumbnail import working_size
from genpd.predictors.motion.track import Track
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import TrainablePredictor, load_weights_file
from genpd.predictors.trained import FolderWeights, Saved, TrainedWeights

SHIPPED_WEIGHTS = Path(__file__).with_name("warpnet.safetensors")
SHIPPED_DRIVES = Path(__file__).with_name("warpnet.json")


class WarpNet(MotionPredictor, TrainablePredictor):
    """Predicts where each part of the picture goes, and moves the newest frame's pixels there.

    Args:
        fading: Has no effect: nothing is faded. Model folders of format 1 name it.
        augment: In training, the share of clips that are given random camera faults, shake and passers-by.
        symmetry: In training, the penalty for predicting a mirrored clip differently. With 0, a step is half the work.
        rigidity: In training, the penalty for distorting shapes. With 0, the error is lower, and near people lean.
    """

    encodes_on_cpu = True

    def __init__(self, fading: float = 1.0, augment: float = 0.0, symmetry: float = 0.4, rigidity: float = 1.0) -> None:
        super().__init__()
        for name, share in (("fading", fading), ("augment", augment), ("symmetry", symmetry), ("rigidity", rigidity)):
            require_between(f"warpnet's {name}", share, 0, 1)
        self.augment = augment
        self.symmetry = symmetry
        self.rigidity = rigidity
        self.trained_on = frozenset(json.loads(SHIPPED_DRIVES.read_text())["trained_on"])

    @property
    def network(self) -> nn.Module:
        return self.motion

    @property
    def trained(self) -> TrainedWeights | None:
        weights = super().trained
        return UpgradedFolder(weights.folder) if isinstance(weights, FolderWeights) else weights

    def load_weights(self) -> None:
        self.motion = MotionNetwork().float()
        if self.needs_base_weights:
            load_weights_file(self.motion, SHIPPED_WEIGHTS)
            self.provenance["revision"] = file_digest(SHIPPED_WEIGHTS)
        self.adapt()
        self.dtype = quickest_dtype(self.device)
        if not self.recipe:
            self.motion.encoder.to(self.dtype)
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def adapter_base(self) -> dict[str, Tensor]:
        """Return the shipped weights too, since a later genpd may ship others."""
        is_on_shipped = self.recipe and self.recipe.lora_rank and self.needs_base_weights
        return Saved.read(SHIPPED_WEIGHTS).tensors if is_on_shipped else super().adapter_base()

    def extrapolate(self, track: Track) -> Flows:
        with single_threaded(self.device):
            encoding = self.motion.encode(gather_cues(past_of(track, self.device)), self.dtype)
        return partial(_decode, self.motion, encoding)

    def encode(self, context: Tensor, future: Tensor, fps: float) -> dict[str, Tensor]:
        clip = np.stack([cv2.cvtColor(Frame(image, 0).pixels, cv2.COLOR_RGB2GRAY) for image in (*context, *future)])
        size, intervals = working_size(size_of(clip[0])), np.ones(len(context) - 1)
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        if rng.random() < self.augment:
            return make_example(augment_clip(clip, size, rng), jitter_intervals(intervals, rng))
        return make_example(np.stack([resize(image, size) for image in clip]), intervals)

    def make_optimizer(self, weights: list[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
        return Muon(weights, recipe.lr, recipe.weight_decay)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return rollout_loss(self.motion, choose_moments(batch), self.symmetry, self.rigidity, self.dtype)


def _decode(network: MotionNetwork, encoding: Encoding, steps: Sequence[float]) -> np.ndarray:
    with single_threaded(encoding.scales.device):
        flows = network.decode(encoding, encoding.scales.new_tensor([steps]))
        require_finite(float(flows.sum()))
        return flows.permute(0, 2, 3, 1).contiguous().cpu().numpy()
