"""Stable Video Diffusion, an image-to-video U-Net that sees only the newest frame."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from genpd.predictors.pretrained.checkpoint import Part
from genpd.predictors.trainable import Regression
from genpd.predictors.video.attention import SingleTokenAttention
from genpd.predictors.video.clip import blurred_and_squashed, clip_input
from genpd.predictors.video.diffusion import Condition, VideoDiffusion, as_frames
from genpd.predictors.video.resident import require_range

SCHEDULER = {
    "prediction_type": "v_prediction",
    "use_karras_sigmas": True,
    "sigma_min": 0.002,
    "sigma_max": 700.0,
    "timestep_type": "continuous",
    "timestep_spacing": "leading",
}
LOG_LEVEL_MEAN, LOG_LEVEL_STD = 0.7, 1.6  # of the noise level in training


class StableVideoDiffusion(VideoDiffusion):
    """Stable Video Diffusion XT 1.1. Guidance rises from 1 on frame t to `guidance` on the last frame.

    Args:
        conditioning_fps: The frame rate that the model is told. It was tuned at 7, whatever the footage's rate.
        motion_bucket: How much motion to ask for, 0 to 255.
        context_noise: Noise added to frame t before it is encoded.
    """

    context_frames = 1
    size_multiple = 8
    max_frames = 25
    adapter_prefix = "unet"
    lora_targets = ("attn1.to_q", "attn1.to_k", "to_v", "to_out.0")  # attn2 has one key, so its query has no effect
    image_encoder: Any

    def __init__(
        self,
        weights: str = "stabilityai/stable-video-diffusion-img2vid-xt-1-1",
        steps: int = 25,
        guidance: float = 3.0,
        conditioning_fps: int = 7,
        motion_bucket: int = 127,
        context_noise: float = 0.02,
        **kwargs: Any,
    ) -> None:
        super().__init__(weights=weights, steps=steps, guidance=guidance, **kwargs)
        require_range(1, conditioning_fps=conditioning_fps)
        require_range(0, 255, motion_bucket=motion_bucket)
        require_range(0, 1, context_noise=context_noise)
        self.conditioning_fps, self.motion_bucket, self.context_noise = conditioning_fps, motion_bucket, context_noise

    def default_dtype(self) -> torch.dtype:
        if self.device.type == "cpu":
            return torch.float32  # few CPUs have float16 arithmetic
        return super().default_dtype() if self.recipe else torch.float16  # gradients would underflow in float16

    def parts(self) -> dict[str, Part]:
        return {
            "unet": Part("diffusers.UNetSpatioTemporalConditionModel", self.dtype),
            "vae": Part("diffusers.AutoencoderKLTemporalDecoder", torch.float32),  # its encoder overflows in float16
            "image_encoder": Part("transformers.CLIPVisionModelWithProjection", self.dtype),
        }

    def assemble(self, parts: Mapping[str, Any]) -> None:
        parts["vae"].decoder.to(self.dtype)
        super().assemble(parts)

    def freeze(self) -> None:
        for block in [module for module in self.denoiser.modules() if hasattr(module, "attn2")]:
            block.attn2, block.norm2 = SingleTokenAttention(block.attn2), nn.Identity()

    def compile_denoiser(self) -> None:
        """Compile the whole U-Net, whose blocks all differ."""
        self.denoiser.compile(dynamic=False)

    def to_latents(self, frames: Tensor) -> Tensor:
        """Encode each frame by itself, to (1, T, C, H', W')."""
        return self.vae.encode(frames * 2 - 1).latent_dist.mode()[None] * self.vae.config.scaling_factor

    def to_frames(self, latents: Tensor, generator: torch.Generator) -> Tensor:
        """Decode all frames together, frame t included: the decoder mixes neighbours."""
        unscaled = (latents[0] / self.vae.config.scaling_factor).to(self.dtype)
        return as_frames(self.vae.decode(unscaled, num_frames=len(unscaled)).sample.transpose(0, 1)[None])

    def condition(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Condition:
        """Return frame t as a CLIP embedding, and as a latent that, unlike the clip's, is not scaled."""
        embedding = self.image_encoder(clip_input(blurred_and_squashed(known)).to(self.dtype)).image_embeds
        noisy = known * 2 - 1 + self.context_noise * self.noise(known.shape, generator)
        settings = known.new_tensor([[self.conditioning_fps - 1, self.motion_bucket, self.context_noise]])
        return {"image": embedding[None], "control": self.vae.encode(noisy).latent_dist.mode(), "settings": settings}

    def denoise(self, noisy: Tensor, timestep: Tensor, condition: Condition) -> Tensor:
        inputs = torch.cat([noisy, condition["control"][:, None].expand_as(noisy)], dim=2).to(self.dtype)
        image = condition["image"].to(self.dtype)
        return self.denoiser(inputs, timestep, image, condition["settings"], return_dict=False)[0]

    def guide(self, unconditional: Tensor, conditional: Tensor) -> Tensor:
        scales = torch.linspace(1, self.guidance, conditional.shape[1], device=conditional.device)
        return torch.lerp(unconditional, conditional, scales.view(-1, 1, 1, 1))

    def sample(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Tensor:
        from diffusers import EulerDiscreteScheduler

        scheduler = EulerDiscreteScheduler(**SCHEDULER)
        scheduler.set_timesteps(self.steps)
        scheduler.set_begin_index(0)
        condition = self.condition(known, frames, fps, generator)
        for name in ("image", "control"):
            condition[name] = torch.cat([torch.zeros_like(condition[name]), condition[name]])[-self.passes :]
        shape = (1, frames, *condition["control"].shape[1:])
        latents = self.noise(shape, generator, self.dtype).float() * scheduler.init_noise_sigma
        for timestep in scheduler.timesteps.to(self.device):
            output = self.denoise_guided(scheduler.scale_model_input(latents, timestep), timestep[None], condition)
            latents = scheduler.step(output, timestep, latents, generator=generator).prev_sample
        return latents

    def noise_levels(self, batch: dict[str, Tensor]) -> Tensor:
        normal = torch.randn(len(batch["latents"]), device=batch["latents"].device)
        return torch.exp(LOG_LEVEL_MEAN + LOG_LEVEL_STD * normal)

    def regress(self, batch: dict[str, Tensor]) -> Regression:
        """v-prediction from x0 + s e. Its plain squared error is EDM's error of x0, weighted by (1 + s²) / s²."""
        clean = batch["latents"].float()
        noise, level = torch.randn_like(clean), self.noise_levels(batch)
        sigma = level.view(-1, 1, 1, 1, 1)
        spread = (sigma**2 + 1).sqrt()
        output = self.denoise((clean + sigma * noise) / spread, level.log() / 4, batch)
        return Regression(output, (noise - sigma * clean) / spread)
