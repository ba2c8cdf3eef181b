"""What the two Wan 2.1 models share: the autoencoder, the prompt's padding and the sampler."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from genpd.predictors.pretrained.checkpoint import Part
from genpd.predictors.video.attention import PromptAttention
from genpd.predictors.video.diffusion import Condition, as_frames, as_video
from genpd.predictors.video.prompted import PromptedDiffusion
from genpd.predictors.video.resident import require_range

MID_GREY = 0.5  # zero, to the autoencoder
TRAINING_SHIFT = 5.0
PADDING_CHOICES = 16  # bfloat16 holds the logarithm of about one count in 16 nearly exactly


class Wan(PromptedDiffusion):
    """A Wan 2.1 transformer with its autoencoder, which always runs in float32.

    Args:
        flow_shift: How strongly the steps crowd towards high noise.
    """

    size_multiple = 16
    frames_per_latent = 4
    max_frames = 81
    max_tokens = 512

    def __init__(self, flow_shift: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range(0.01, 100, flow_shift=flow_shift)
        self.flow_shift = flow_shift

    def wan_parts(self, transformer_class: str) -> dict[str, Part]:
        """Return the parts that every Wan pipeline has."""
        return {
            "transformer": Part(transformer_class, self.dtype, in_single_file=True),
            "vae": Part("diffusers.AutoencoderKLWan", torch.float32),
            **self.text_parts("transformers.UMT5EncoderModel"),
        }

    def clean(self, prompt: str) -> str:
        from diffusers.pipelines.wan.pipeline_wan import prompt_clean

        return prompt_clean(prompt)

    def padded(self, text: Tensor) -> Tensor:
        """Pad embeddings with zeros to the full length. Wan attends to its padding, so the length matters."""
        return pad(text, (0, 0, 0, self.max_tokens - text.shape[1]))

    def freeze_prompt(self, blocks: list[Any], has_image: bool = False) -> None:
        """Fix the prompt in `blocks`. The padding tokens are all alike, so the last one kept counts for the rest."""
        counts = torch.arange(max(self.max_tokens - self.text.shape[1], 1), 0, -1)[:PADDING_CHOICES]
        count = counts[(counts.log().to(self.dtype) - counts.log()).abs().argmin()]
        bias = torch.zeros(2, self.max_tokens - int(count) + 1)
        bias[:, -1] = count.log()
        embedder = self.denoiser.condition_embedder
        text = embedder.text_embedder(self.padded(self.text)[:, : bias.shape[1]])
        embedder.text_embedder = nn.Identity()
        for index, block in enumerate(blocks):
            block.attn2 = PromptAttention(block.attn2, text, bias, index if has_image else None)

    def to_latents(self, frames: Tensor) -> Tensor:
        mean, std = self._statistics()
        return (self.vae.encode(as_video(frames)).latent_dist.mode() - mean) / std

    def known_latents(self, known: Tensor, frames: int) -> Tensor:
        """Encode a clip of `frames` frames that is blank after `known`."""
        return self.to_latents(torch.cat([known, known.new_full((frames - len(known), *known.shape[1:]), MID_GREY)]))

    def to_frames(self, latents: Tensor, generator: torch.Generator) -> Tensor:
        mean, std = self._statistics()
        return as_frames(self.vae.decode(latents * std + mean).sample)

    def _statistics(self) -> Tensor:
        config = self.vae.config
        return torch.tensor([config.latents_mean, config.latents_std]).to(self.device).view(2, -1, 1, 1, 1)

    def for_sampling(self, condition: Condition) -> Condition:
        """Do once whatever work on `condition` every step would repeat."""
        return condition

    def sample(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Tensor:
        from diffusers import UniPCMultistepScheduler

        scheduler = UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=self.flow_shift
        )
        scheduler.set_timesteps(self.steps)
        scheduler.set_begin_index(0)  # with many steps, the first few round to the same timestep
        with self.sampling(self.for_sampling(self.condition(known, frames, fps, generator))) as condition:
            latents = self.noise((1, self.vae.config.z_dim, *condition["control"].shape[2:]), generator)
            for timestep in scheduler.timesteps.to(self.device):
                velocity = self.denoise_guided(latents, timestep[None], condition)
                latents = scheduler.step(velocity, timestep, latents).prev_sample
        return latents

    def noise_levels(self, batch: dict[str, Tensor]) -> Tensor:
        uniform = torch.rand(len(batch["latents"]), device=batch["latents"].device)
        return TRAINING_SHIFT * uniform / (1 + (TRAINING_SHIFT - 1) * uniform)
