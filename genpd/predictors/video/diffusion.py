"""What the video models share: clips of legal length, guidance, the autoencoder floor and training examples."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.predictors.grid import GridPredictor, Rollout
from genpd.predictors.pretrained.memory import memory_advice
from genpd.predictors.video.resident import MEMORY_ADVICE, ResidentModel, require_range

MAX_STEPS = 1000
TRAINING_ADVICE = "Use a smaller resolution or `train.batch_size`, or set `train.gradient_checkpointing`."

#: What a denoiser is told besides the noisy latents. Every tensor has a batch dimension.
Condition = dict[str, Tensor]


class VideoDiffusion(GridPredictor, ResidentModel):
    """A latent video diffusion model that continues known frames.

    The model sees one clip, the known frames and then the future, each padded to a length that it can take.

    Args:
        steps: Denoising steps.
        guidance: The classifier-free guidance scale; 1 turns it off and halves the work.

    Attributes:
        frames_per_latent: The autoencoder's compression in time. The first frame has a latent to itself.
        max_frames: The longest clip that the model was trained on.
    """

    slow = True
    lora_targets: tuple[str, ...] = ("to_q", "to_k", "to_v", "to_out.0")
    frames_per_latent = 1
    max_frames: int

    def __init__(self, steps: int, guidance: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range(1, MAX_STEPS, steps=steps)
        require_range(1, guidance=guidance)
        self.steps, self.guidance = steps, guidance

    @abstractmethod
    def to_latents(self, frames: Tensor) -> Tensor:
        """Encode (T, 3, H, W) in [0, 1] as the float32 latents that the denoiser works on, a batch of one."""

    @abstractmethod
    def to_frames(self, latents: Tensor, generator: torch.Generator) -> Tensor:
        """Invert `to_latents`."""

    @abstractmethod
    def condition(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Condition:
        """Describe a clip of `frames` frames that starts with `known`, alike for sampling and for training."""

    @abstractmethod
    def denoise(self, noisy: Tensor, timestep: Tensor, condition: Condition) -> Tensor:
        """Run the denoiser once on a batch. A CUDA graph may record it, so it must not branch on values."""

    @abstractmethod
    def sample(self, known: Tensor, frames: int, fps: float, generator: torch.Generator) -> Tensor:
        """Return the latents of a clip of `frames` frames that starts with `known`."""

    @abstractmethod
    def noise_levels(self, batch: dict[str, Tensor]) -> Tensor:
        """Draw the noise level of each training example, (B,), from torch's global generator."""

    def check(self, size: Size, context: int, horizon: int) -> None:
        super().check(size, context, horizon)
        if (frames := self._known_count(context) + self._future_count(horizon)) > self.max_frames:
            raise InputError(
                f"{type(self).__name__} makes clips of up to {self.max_frames} frames, and this one would have "
                f"{frames}, context included. Use a shorter horizon or context."
            )

    def check_weights(self) -> None:
        if self.recipe and self.recipe.horizon % self.frames_per_latent:
            raise InputError(  # padding would teach the model that scenes freeze
                f"{type(self).__name__} trains on a multiple of {self.frames_per_latent} future frames, not "
                f"{self.recipe.horizon}. Set `train.horizon` to {self._future_count(self.recipe.horizon)}."
            )
        super().check_weights()

    @memory_advice(MEMORY_ADVICE)
    def rollout(self, context: Tensor, horizon: int, fps: float, generator: torch.Generator) -> Rollout:
        known = self._known(context)
        present = len(known)
        clip = self.to_frames(self.sample(known, present + self._future_count(horizon), fps, generator), generator)
        return Rollout(clip[present : present + horizon], clip[:present][-len(context) :])

    @torch.no_grad()
    @memory_advice(MEMORY_ADVICE)
    def reconstruct(self, context: Tensor, future: Tensor) -> Tensor:
        self.load()
        known, clip = self._true_clip(context.to(self.device), future.to(self.device))
        decoded = self.to_frames(self.to_latents(clip), torch.Generator().manual_seed(0))
        return decoded[len(known) : len(known) + len(future)].to(future.device)

    @torch.no_grad()
    @memory_advice(TRAINING_ADVICE)
    def encode(self, context: Tensor, future: Tensor, fps: float) -> dict[str, Tensor]:
        known, clip = self._true_clip(context, future)
        generator = torch.Generator().manual_seed(int(known.sum()))  # differs between clips, and repeats for each
        example = {"latents": self.to_latents(clip), **self.condition(known, len(clip), fps, generator)}
        return {name: tensor[0].contiguous() for name, tensor in example.items()}

    @memory_advice(TRAINING_ADVICE)
    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return super().loss(batch)

    @property
    def passes(self) -> int:
        """The batch size of a sampling step: the unconditional pass, if guidance needs it, then the conditional."""
        return 2 if self.guidance > 1 else 1

    def denoise_guided(self, noisy: Tensor, timestep: Tensor, condition: Condition) -> Tensor:
        """Run all `passes` on one clip as a single batch, and combine them in float32."""
        inputs = {"noisy": noisy, "timestep": timestep, **condition}
        batch = {name: repeated(tensor, self.passes) for name, tensor in inputs.items()}
        output = self.graphs.call(self._denoise, self.device, **batch) if self.graphs else self._denoise(**batch)
        return self.guide(*output.chunk(2)) if self.passes == 2 else output

    def _denoise(self, noisy: Tensor, timestep: Tensor, **condition: Tensor) -> Tensor:
        return self.denoise(noisy, timestep, condition).float()

    def guide(self, unconditional: Tensor, conditional: Tensor) -> Tensor:
        """Apply classifier-free guidance."""
        return torch.lerp(unconditional, conditional, self.guidance)

    def noise(self, shape: Sequence[int], generator: torch.Generator, dtype: torch.dtype = torch.float32) -> Tensor:
        """Draw noise on the CPU, so that a seed means the same on every device."""
        return torch.randn(tuple(shape), generator=generator, dtype=dtype).to(self.device)

    def _known_count(self, context: int) -> int:
        """Return the legal count nearest to `context`. Several frames never shrink to one, which shows no motion."""
        earlier = min(context, self.context_frames or context) - 1
        return 1 + self.frames_per_latent * max(min(earlier, 1), int(earlier / self.frames_per_latent + 0.5))

    def _future_count(self, horizon: int) -> int:
        return math.ceil(horizon / self.frames_per_latent) * self.frames_per_latent

    def _known(self, context: Tensor) -> Tensor:
        """Drop or repeat the oldest frames, to a legal count that still ends at frame t."""
        return context[torch.arange(len(context) - self._known_count(len(context)), len(context)).clamp(min=0)]

    def _true_clip(self, context: Tensor, future: Tensor) -> tuple[Tensor, Tensor]:
        known = self._known(context)
        padded = future[torch.arange(self._future_count(len(future))).clamp(max=len(future) - 1)]
        return known, torch.cat([known, padded])


def repeated(tensor: Tensor, batch_size: int) -> Tensor:
    """View a batch of one as `batch_size` copies. A batch that already has that size is unchanged."""
    return tensor.expand(batch_size, *tensor.shape[1:])


def as_video(frames: Tensor) -> Tensor:
    """Turn (T, 3, H, W) in [0, 1] into what a video autoencoder takes: (1, 3, T, H, W) in [-1, 1]."""
    return frames.transpose(0, 1)[None] * 2 - 1


def as_frames(video: Tensor) -> Tensor:
    """Invert `as_video`, in float32."""
    return (video[0].transpose(0, 1).float() / 2 + 0.5).clamp(0, 1).contiguous()
