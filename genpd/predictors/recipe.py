"""How a predictor is trained: the `train` section of a preset, and the `--train.*` options."""

from dataclasses import dataclass
from typing import Literal

from genpd.core.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """Training settings.

    Attributes:
        steps: Optimiser steps.
        minutes: Stop after this long, even if steps remain.
        batch_size: Clips in one forward pass.
        accumulate: Forward passes in one optimiser step.
        lr: The peak learning rate.
        weight_decay: Decoupled weight decay.
        warmup_steps: Steps over which the learning rate rises from zero.
        schedule: What the learning rate does after that.
        clip_grad_norm: The largest gradient norm.
        ema_decay: Validate and save a moving average of the weights with this decay; 0 for none.
        lora_rank: Train a LoRA of this rank; 0 trains every weight.
        lora_alpha: The LoRA's strength is alpha / rank. Equal to the rank by default.
        lora_targets: Name endings of the layers that get a LoRA, in place of the model's own choice.
        gradient_checkpointing: Recompute activations, to save memory.
        from_scratch: Start from random weights.
        context: Past frames in a clip.
        horizon: Future frames in a clip.
        rates: Frame rates at which each drive is cut into training clips.
        hop: Frames between the starts of neighbouring training clips.
        flip: Mirror half of the training clips.
        max_clips: The most training clips. Each is encoded once (latents, flows) and kept on disk while training.
        variants: Examples encoded from each clip, for a model that augments at random.
        examples_on_gpu: Keep all the examples on the GPU, for a network that is quicker than its disk.
        validate_every: Steps between validations; each also saves a checkpoint.
        validation_clips: Rollouts in one validation.
    """

    steps: int = 1000
    minutes: float | None = None
    batch_size: int = 1
    accumulate: int = 1
    lr: float = 1e-4
    weight_decay: float = 0.0
    warmup_steps: int = 0
    schedule: Literal["constant", "cosine"] = "constant"
    clip_grad_norm: float = 1.0
    ema_decay: float = 0.0
    lora_rank: int = 0
    lora_alpha: float | None = None
    lora_targets: list[str] | None = None
    gradient_checkpointing: bool = False
    from_scratch: bool = False
    context: int = 9
    horizon: int = 8
    rates: tuple[float, ...] = (15.0,)
    hop: int = 4
    flip: bool = False
    max_clips: int = 4000
    variants: int = 1
    examples_on_gpu: bool = False
    validate_every: int = 100
    validation_clips: int = 8

    def __post_init__(self) -> None:
        counts = ("steps", "batch_size", "accumulate", "hop", "max_clips", "variants", "validate_every")
        for name in (*counts, "validation_clips", "lr", "minutes", "clip_grad_norm"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise InputError(f"`train.{name}` must be positive, not {getattr(self, name)}.")
        if not self.rates or min(self.rates) <= 0:
            raise InputError(f"`train.rates` must list positive frame rates, not {list(self.rates)}.")
        if not 0 <= self.ema_decay < 1 or self.lora_rank < 0:
            raise InputError("`train.ema_decay` must be in [0, 1), and `train.lora_rank` 0 or more.")
        if self.from_scratch and self.lora_rank:
            raise InputError("A LoRA adapts trained weights. Drop `train.from_scratch`, or set `train.lora_rank` to 0.")
