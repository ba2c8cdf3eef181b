"""LTX-Video, which continues a clip by holding its first latents fixed."""

from itertools import pairwise
from typing import Any

import torch
from einops import rearrange
from torch import Tensor

from genpd.predictors.pretrained.checkpoint import Part
from genpd.predictors.video.attention import MASKED_LOGIT, PromptAttention
from genpd.predictors.video.diffusion import Condition, as_frames, as_video
from genpd.predictors.video.prompted import TIMESTEPS, PromptedDiffusion
from genpd.predictors.video.resident import require_range

# The makers' trainer draws logit-normal noise levels, with a mean that rises with the number of tokens.
LOGIT_MEAN_AT_1024_TOKENS, LOGIT_MEAN_PER_TOKEN = 0.95, 1.1 / 3072


class LtxVideo(PromptedDiffusion):
    """LTX-Video 0.9.5 and later. The defaults are those of the distilled 2B model.

    Args:
        guidance_rescale: How far the guided prediction is scaled back to the unguided one's spread, 0 to 1.
        context_noise: Noise added to the known latents at each step, times the squared noise level.
        decode_timestep: The noise level that the decoder is told to remove.
        decode_noise: Noise mixed into the normalised latents before decoding.
        last_frame_only: Condition on frame t alone, as SVD and Wan I2V do.
        block_cache: Skip the other blocks when the first one's output changes by less than this share. Approximate.
    """

    size_multiple = 32
    frames_per_latent = 8
    max_frames = 257
    max_tokens = 256

    def __init__(
        self,
        weights: str = "Lightricks/LTX-Video/ltxv-2b-0.9.8-distilled.safetensors",
        pipeline: str = "Lightricks/LTX-Video-0.9.5",
        steps: int = 8,
        guidance: float = 1.0,
        guidance_rescale: float = 0.0,
        context_noise: float = 0.15,
        decode_timestep: float = 0.05,
        decode_noise: float = 0.025,
        last_frame_only: bool = False,
        block_cache: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weights=weights, pipeline=pipeline, steps=steps, guidance=guidance, **kwargs)
        require_range(0, 1, guidance_rescale=guidance_rescale, context_noise=context_noise)
        require_range(0, 1, decode_timestep=decode_timestep, decode_noise=decode_noise)
        self.guidance_rescale, self.context_noise = guidance_rescale, context_noise
        self.decode_timestep, self.decode_noise = decode_timestep, decode_noise
        self.context_frames = 1 if last_frame_only else None
        self.block_cache = block_cache

    def parts(self) -> dict[str, Part]:
        return {
            "transformer": Part("diffusers.LTXVideoTransformer3DModel", self.dtype, in_single_file=True),
            "vae": Part("diffusers.AutoencoderKLLTXVideo", self.dtype, in_single_file=True),
            **self.text_parts("transformers.T5EncoderModel"),
        }

    def freeze(self) -> None:
        text = self.denoiser.caption_projection(self.text)
        for block in self.denoiser.transformer_blocks:
            block.attn2 = PromptAttention(block.attn2, text, MASKED_LOGIT * ~self.mask)
        super().freeze()

    def to_latents(self, frames: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Encode to (1, C, T', H', W'): the posterior's mode or, given a generator, a sample."""
        posterior = self.vae.encode(as_video(frames).to(self.dtype)).latent_dist
        mean, std = self._statistics()
        return ((posterior.sample(generator) if generator else posterior.mode()).float() - mean) / std

    def to_frames(self, latents: Tensor, generator: torch.Generator) -> Tensor:
        mean, std = self._statistics()
        timestep = None
        if self.vae.config.timestep_conditioning:
            # Lightricks mixes the noise into normalised latents, and chose its level for that. diffusers does it after.
            latents = latents.lerp(self.noise(latents.shape, generator), self.decode_noise)
            timestep = latents.new_full((1,), self.decode_timestep, dtype=self.dtype)
        return as_frames(self.vae.decode((latents * std + mean).to(self.dtype), timestep).sample)

    def _statistics(self) -> tuple[Tensor, Tensor]:
        return self.vae.latents_mean.float().view(-1, 1, 1, 1), self.vae.latents_std.float().view(-1, 1, 1, 1)

    def condition(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Condition:
        """Return each latent's place in seconds and pixels, (1, 3, T', H', W'), and whether it is `unknown`."""
        stride, (height, width) = self.frames_per_latent, known.shape[-2:]
        first_frames = torch.arange(1 - stride, frames, stride, device=self.device).clamp(min=0)
        rows, columns = (torch.arange(0.0, side, self.size_multiple, device=self.device) for side in (height, width))
        places = torch.stack(torch.meshgrid(first_frames * (1 / fps), rows, columns, indexing="ij"))
        unknown = (first_frames >= len(known)).view(-1, 1, 1).expand(places.shape[1:])
        return {"places": places[None], "unknown": unknown[None, None].float()}

    def denoise(self, noisy: Tensor, timestep: Tensor, condition: Condition) -> Tensor:
        tokens = self.denoiser(
            hidden_states=rearrange(noisy, "b c t h w -> b (t h w) c").to(self.dtype),
            encoder_hidden_states=condition["text"],
            encoder_attention_mask=condition["mask"],
            timestep=timestep[:, None] * condition["unknown"].flatten(1),
            video_coords=condition["places"].flatten(2),
            return_dict=False,
        )[0]
        return tokens.transpose(1, 2).unflatten(2, noisy.shape[2:])

    def guide(self, unconditional: Tensor, conditional: Tensor) -> Tensor:
        guided = super().guide(unconditional, conditional)
        if self.guidance_rescale:
            guided = guided.lerp(guided * conditional.std() / guided.std(), self.guidance_rescale)
        return guided

    def sample(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Tensor:
        """Take plain Euler steps: the schedulers that some checkpoints ship miss even a perfect denoiser's target."""
        from diffusers.pipelines.ltx.pipeline_ltx_condition import linear_quadratic_schedule

        levels = [*linear_quadratic_schedule(self.steps).tolist(), 0.0]
        with self.sampling(self.condition(known, frames, fps, generator)) as condition:
            channels, grid = self.denoiser.config.in_channels, condition["places"].shape[2:]
            latents = self.noise((1, channels, *grid), generator)
            context = self.to_latents(known, generator)
            present = context.shape[2]
            latents[:, :, :present] = context
            for level, next_level in pairwise(levels):
                if self.context_noise:  # drawn token by token for the whole clip, as diffusers does for the same seed
                    noise = self.noise((1, *grid, channels), generator).movedim(-1, 1)[:, :, :present]
                    latents[:, :, :present] = context + self.context_noise * level**2 * noise
                velocity = self.denoise_guided(latents, latents.new_full((1,), TIMESTEPS * level), condition)
                latents[:, :, present:] -= (level - next_level) * velocity[:, :, present:]
        return latents

    def noise_levels(self, batch: dict[str, Tensor]) -> Tensor:
        latents = batch["latents"]
        mean = LOGIT_MEAN_AT_1024_TOKENS + LOGIT_MEAN_PER_TOKEN * (latents[0, 0].numel() - 1024)
        return torch.sigmoid(mean + torch.randn(len(latents), device=latents.device))
