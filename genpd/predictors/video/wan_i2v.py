"""Wan 2.1 image-to-video, which sees only the newest frame."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from genpd.core.errors import InputError
from genpd.predictors.pretrained.checkpoint import Part
from genpd.predictors.video.attention import ImageMemory
from genpd.predictors.video.clip import clip_input, squashed
from genpd.predictors.video.diffusion import Condition
from genpd.predictors.video.wan import Wan

# Wan-AI has released no image-to-video model of this size. This is a community conversion of Alibaba PAI's.
WEIGHTS = "engineerA314/Wan2.1-Fun-V1.1-1.3B-InP-Diffusers"


class WanI2V(Wan):
    """Wan 2.1 image-to-video.

    Args:
        block_cache: Skip the other blocks when the first one's output changes by less than this share. Approximate.
    """

    context_frames = 1
    lora_targets = (*Wan.lora_targets, "add_k_proj", "add_v_proj")
    image_encoder: Any

    def __init__(
        self,
        weights: str = WEIGHTS,
        pipeline: str = WEIGHTS,
        steps: int = 50,
        guidance: float = 5.0,
        flow_shift: float = 3.0,
        block_cache: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            weights=weights, pipeline=pipeline, steps=steps, guidance=guidance, flow_shift=flow_shift, **kwargs
        )
        self.block_cache = block_cache

    def parts(self) -> dict[str, Part]:
        image_encoder = Part("transformers.CLIPVisionModel", torch.float32)
        return {**self.wan_parts("diffusers.WanTransformer3DModel"), "image_encoder": image_encoder}

    def assemble(self, parts: Mapping[str, Any]) -> None:
        config = parts["transformer"].config
        if config.image_dim is None or config.pos_embed_seq_len:
            raise InputError(f"{self.weights} is a Wan model, but not Wan 2.1 image-to-video. Give one that is.")
        super().assemble(parts)

    def freeze(self) -> None:
        embedder, blocks = self.denoiser.condition_embedder, list(self.denoiser.blocks)
        self.image_memory = ImageMemory(embedder.image_embedder, [block.attn2 for block in blocks])
        embedder.image_embedder = None
        self.freeze_prompt(blocks, has_image=True)
        super().freeze()

    def condition(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Condition:
        """Return frame t as CLIP tokens, and as `control`: a mask of what is known, then its latents."""
        latents = self.known_latents(known, frames)
        is_known = latents.new_zeros(1, self.frames_per_latent, *latents.shape[2:])
        is_known[:, :, 0] = 1
        tokens = self.image_encoder(clip_input(squashed(known)), output_hidden_states=True).hidden_states[-2]
        return {"control": torch.cat([is_known, latents], dim=1).to(self.dtype), "image": tokens.to(self.dtype)}

    def for_sampling(self, condition: Condition) -> Condition:
        return condition if self.recipe else {**condition, "memory": self.image_memory(condition["image"])}

    def denoise(self, noisy: Tensor, timestep: Tensor, condition: Condition) -> Tensor:
        inputs = torch.cat([noisy, condition["control"]], dim=1).to(self.dtype)
        if "memory" in condition:  # frozen blocks hold the prompt, so its place is free to carry the image's keys
            return self.denoiser(inputs, timestep, condition["memory"], return_dict=False)[0]
        text, image = self.padded(condition["text"]), condition["image"].to(self.dtype)
        return self.denoiser(inputs, timestep, text, image, return_dict=False)[0]
