"""Wan 2.1 VACE, which continues a clip by inpainting the frames that follow it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from genpd.predictors.pretrained.checkpoint import Part
from genpd.predictors.video.diffusion import Condition
from genpd.predictors.video.wan import MID_GREY, Wan

WEIGHTS = "Wan-AI/Wan2.1-VACE-1.3B-diffusers"
FILL_GREY = 128 / 255  # what lies under the mask reaches the output, and VACE expects this there
MASK_CHANNELS = 64  # one for each of the 8x8 pixels of a latent


class WanVace(Wan):
    """Wan 2.1 VACE.

    Args:
        last_frame_only: Condition on frame t alone, as SVD and Wan I2V do.
    """

    def __init__(
        self,
        weights: str = WEIGHTS,
        pipeline: str = WEIGHTS,
        steps: int = 50,
        guidance: float = 5.0,
        flow_shift: float = 16.0,
        last_frame_only: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            weights=weights, pipeline=pipeline, steps=steps, guidance=guidance, flow_shift=flow_shift, **kwargs
        )
        self.context_frames = 1 if last_frame_only else None
        self._blanks: dict[tuple[int, ...], Tensor] = {}

    def parts(self) -> dict[str, Part]:
        return self.wan_parts("diffusers.WanVACETransformer3DModel")

    def freeze(self) -> None:
        self.freeze_prompt([*self.denoiser.blocks, *self.denoiser.vace_blocks])

    def condition(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Condition:
        """Return `control`: the latents of the known frames, those of the frames to generate, and the mask."""
        blank = self._blanks.get(shape := (frames, *known.shape))
        if blank is None:
            blank = self._blank(known, frames)
            self._blanks = {shape: blank}
        return {"control": torch.cat([self.known_latents(known, frames), blank], dim=1).to(self.dtype)}

    def _blank(self, known: Tensor, frames: int) -> Tensor:
        """Return the channels of `control` that depend on the clip's shape alone."""
        generate = (torch.arange(frames, device=self.device) >= len(known)).float()
        fill = torch.where(generate > 0, FILL_GREY, MID_GREY).view(-1, 1, 1, 1).expand(-1, *known.shape[1:])
        latents = self.to_latents(fill)
        mask = interpolate(generate[None, None], latents.shape[2], mode="nearest-exact")
        return torch.cat([latents, mask[..., None, None].expand(1, MASK_CHANNELS, *latents.shape[2:])], dim=1)

    def denoise(self, noisy: Tensor, timestep: Tensor, condition: Condition) -> Tensor:
        text = self.padded(condition["text"]) if self.recipe else condition["text"]
        control = condition["control"].to(self.dtype)
        return self.denoiser(noisy.to(self.dtype), timestep, text, control_hidden_states=control, return_dict=False)[0]
