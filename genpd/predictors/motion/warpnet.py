"""`warpnet`: a small trained network that continues measured motion, and warps the newest real pixels."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from genpd.errors import InputError
from genpd.files import fingerprint
from genpd.predictors.base import cpu_has_bfloat16
from genpd.predictors.history import Frame, require_finite
from genpd.predictors.motion.augment import mistime, roughen
from genpd.predictors.motion.canvas import draw
from genpd.predictors.motion.cues import Cues, gather_cues
from genpd.predictors.motion.fields import resize, size_of
from genpd.predictors.motion.forecast import MotionForecast, MotionPredictor
from genpd.predictors.motion.measure import working_size
from genpd.predictors.motion.muon import Muon
from genpd.predictors.motion.network import MotionNetwork
from genpd.predictors.motion.objective import make_example, rollout_loss
from genpd.predictors.motion.track import Track
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import TrainablePredictor, load_weights_file

SHIPPED_WEIGHTS = Path(__file__).with_name("warpnet.safetensors")
SHIPPED_DRIVES = Path(__file__).with_name("warpnet.json")
FRAMES_PER_PASS = 8
SHORT_CONTEXT_SHARE = 0.1  # of training clips, so that it learns to start from two frames


class WarpNet(MotionPredictor, TrainablePredictor):
    """Predicts where each part of the picture goes, and softens only what it cannot place.

    Args:
        fading: How much of the fading that it has learned to apply, from 0 to 1. Less is sharper, with more error.
        augment: In training, the share of clips that are given random camera faults, shake and passers-by.
    """

    def __init__(self, fading: float = 0.7, augment: float = 0.0) -> None:
        super().__init__()
        for name, share in (("fading", fading), ("augment", augment)):
            if not 0 <= share <= 1:
                raise InputError(f"warpnet's {name} must be from 0 to 1, not {share}.")
        self.fading = fading
        self.augment = augment
        self.trained_on = frozenset(json.loads(SHIPPED_DRIVES.read_text())["trained_on"])

    @property
    def network(self) -> nn.Module:
        return self.motion

    def load_weights(self) -> None:
        self.motion = MotionNetwork()
        if self.needs_base_weights:
            load_weights_file(self.motion, SHIPPED_WEIGHTS)
            self.provenance["revision"] = fingerprint([SHIPPED_WEIGHTS])
        self.adapt()
        if not self.recipe and self.device.type == "cpu" and cpu_has_bfloat16():
            self.motion.use_bfloat16()
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def extrapolate(self, track: Track) -> MotionForecast:
        cues = Cues(*(cue.to(self.device) for cue in gather_cues(track)))
        return WarpForecast(track, self.motion, cues, self.fading)

    def encode(self, context: Tensor, future: Tensor, fps: float) -> dict[str, Tensor]:
        clip = np.stack([cv2.cvtColor(Frame(image, 0).pixels, cv2.COLOR_RGB2GRAY) for image in (*context, *future)])
        count, size = len(context), working_size(size_of(clip[0]))
        times_s = np.arange(count) / fps
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        if rng.random() < self.augment:
            clip, times_s = roughen(clip, size, rng), mistime(times_s, rng)
        first = rng.integers(count - 1) if rng.random() < SHORT_CONTEXT_SHARE else 0
        clip = np.stack([resize(image, size) for image in clip])
        return make_example(clip[first:count], times_s[first:], clip[count:], fps)

    def make_optimizer(self, weights: list[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
        return Muon(weights, recipe.lr, recipe.weight_decay)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return rollout_loss(self.motion, batch)


class WarpForecast(MotionForecast):
    """A plan, from which the painter draws any time."""

    def __init__(self, track: Track, network: MotionNetwork, cues: Cues, fading: float) -> None:
        super().__init__(track)
        self.network = network
        self.fading = fading
        with torch.inference_mode():
            self.plan = network.plan(cues)

    def draw(self, steps: Sequence[float]) -> Iterator[np.ndarray]:
        for some in self.plan.speed.new_tensor([steps]).split(FRAMES_PER_PASS, dim=1):
            with torch.inference_mode():
                strokes = self.network.paint(self.plan, some, self.fading)
            require_finite(sum(float(stroke.sum()) for stroke in strokes))
            arrays = (stroke.permute(0, 2, 3, 1).contiguous().cpu().numpy() for stroke in strokes)
            for flow, strength, wash in zip(*arrays, strict=True):
                yield draw(self.origin.pixels, flow, strength, wash)
