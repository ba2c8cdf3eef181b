"""The paper's third agent, MagicQuill-style: a diffusion model paints something into a bare mask (Eq. 8)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import cv2
import numpy as np
import torch

from genpd.agents.weights import options_of
from genpd.core.errors import require_between
from genpd.core.objects import AnnouncedObject
from genpd.predictors import Frame
from genpd.predictors.base import choose_device
from genpd.predictors.pretrained.memory import memory_advice
from genpd.predictors.pretrained.source import is_local, weights_option

MAX_STEPS = 1000
MIN_SIDE, MAX_SIDE = 32, 2048
SIDE_MULTIPLE = 8
GROWTH_SHARE = 15 / 512  # of the working side: MagicQuill grows its mask by 15 px at 512
EDGE_STRENGTH = 0.55
CANNY_THRESHOLDS = (100, 200)


class Inpainting:
    """Stable Diffusion inpainting, steered by a scribble ControlNet that sees the scene's edges and the mask's outline.

    The constructor is cheap; `load` reads the weights.

    Args:
        weights: A Stable Diffusion 1.5 inpainting pipeline: a hub id or a folder.
        controlnet: A scribble ControlNet: a hub id or a folder. By default the one in `weights` if that is a folder
            with a controlnet/, else the makers' own.
        revision: The hub's branch, tag or commit of `weights`.
        prompt: What to paint; `{label}` stands for the object's class, or for "car" if it has none.
        steps: Denoising steps.
        guidance: The classifier-free guidance scale.
        side: Frames are painted at this many pixels on their shorter side.
        seed: Decides the sampling.
    """

    def __init__(
        self,
        weights: str = "stable-diffusion-v1-5/stable-diffusion-inpainting",
        controlnet: str | None = None,
        revision: str | None = None,
        prompt: str = "a {label} on the road, dashcam photograph",
        steps: int = 20,
        guidance: float = 5.0,
        side: int = 512,
        seed: int = 0,
    ) -> None:
        require_between("`inpainting.steps`", steps, 1, MAX_STEPS)
        require_between("`inpainting.guidance`", guidance, 1, 100)
        require_between("`inpainting.side`", side, MIN_SIDE, MAX_SIDE)
        self.weights, self.controlnet, self.revision = weights, controlnet, revision
        self.prompt, self.steps, self.guidance, self.side, self.seed = prompt, steps, guidance, side, seed
        self.provenance: dict[str, str] = {}
        self._pipeline: Any = None

    @staticmethod
    def hub_weights(options: Mapping[str, Any]) -> dict[str, str | None]:
        """Return the repositories that these options may name, with their revisions."""
        return weights_option(options) | weights_option(options, "controlnet", "")

    @options_of("inpainting")
    def check_weights(self) -> None:
        """Raise `InputError` if the weights plainly cannot be had. Quick and offline."""
        for name in (self.weights, self.controlnet):
            if name is not None:
                is_local(name)

    @options_of("inpainting")
    def load(self, device: str | torch.device | None = None) -> Self:
        """Fetch and load the weights, once. The default device is CUDA where there is one."""
        if self._pipeline is None:
            from genpd.agents.inpainting_weights import load_pipeline

            device = choose_device(device)
            self._pipeline, self.provenance = load_pipeline(self.weights, self.controlnet, self.revision, device)
        return self

    def repair(self, frames: Sequence[Frame], objects: Sequence[AnnouncedObject]) -> list[Frame]:
        """Paint each frame inside the objects' masks. Pixels well clear of the masks are returned unchanged."""
        self.load()
        labels = dict.fromkeys(announced.label or "car" for announced in objects)
        prompt = self.prompt.replace("{label}", " and a ".join(labels))
        return [Frame(self._painted(frame, objects, prompt), frame.time_s) for frame in frames]

    @memory_advice("Use a smaller --inpainting.side.")
    def _painted(self, frame: Frame, objects: Sequence[AnnouncedObject], prompt: str) -> np.ndarray:
        scale = min(self.side / min(frame.size), MAX_SIDE / max(frame.size))
        width, height = size = [SIDE_MULTIPLE * math.ceil(side * scale / SIDE_MULTIPLE) for side in frame.size]
        outline = np.zeros((height, width), np.uint8)
        for announced in objects:
            announced.draw_mask(outline, frame.time_s)
        outline = (outline > 127).astype(np.uint8)
        if not outline.any():
            return frame.pixels.copy()
        growth = 2 * math.ceil(GROWTH_SHARE * self.side) + 1
        region = cv2.dilate(outline, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (growth, growth)))
        image = cv2.resize(frame.pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        (painted,) = self._pipeline(
            prompt,
            image=Frame(image, 0).tensor[None],
            mask_image=torch.from_numpy(region).float()[None, None],
            control_image=Frame(scribble(image, outline, region), 0).tensor[None],
            width=width,
            height=height,
            num_inference_steps=self.steps,
            guidance_scale=self.guidance,
            controlnet_conditioning_scale=EDGE_STRENGTH,
            generator=torch.Generator().manual_seed(self.seed),  # the same noise, so that the frames agree
            output_type="pt",
        ).images
        # The autoencoder alters every pixel, so only the region is kept, with a soft edge.
        weight = cv2.resize(cv2.blur(region.astype(np.float32), (growth, growth)), frame.size)
        result = cv2.resize(Frame(painted, 0).pixels, frame.size, interpolation=cv2.INTER_AREA)
        return cv2.blendLinear(result, frame.pixels, weight, 1 - weight)


def scribble(image: np.ndarray, shape: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return white strokes on black, uint8 (H, W, 3): the edges outside `region`, and the outline of `shape`."""
    strokes = cv2.Canny(image, *CANNY_THRESHOLDS) * (1 - region)
    strokes |= 255 * cv2.morphologyEx(shape, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return cv2.cvtColor(strokes, cv2.COLOR_GRAY2RGB)
