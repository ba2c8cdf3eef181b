"""MCVD as a predictor: which weights it loads, how it rolls blocks forward, and what it trains on."""

import logging
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.predictors.base import quickest_dtype
from genpd.predictors.grid import GridPredictor
from genpd.predictors.mcvd.architecture import COLOURS, Architecture
from genpd.predictors.mcvd.authors_checkpoint import DOWNLOAD_URL, find_checkpoint, load_checkpoint
from genpd.predictors.mcvd.authors_config import CONFIG_FILE, read_architecture
from genpd.predictors.mcvd.norms import Conditioning
from genpd.predictors.mcvd.samplers import AUTHORS_SAMPLERS, Sampler, SamplerName, make_sampler
from genpd.predictors.mcvd.schedule import LABELS, add_noise, noise_from_velocity, velocity_of
from genpd.predictors.mcvd.unet import UNet
from genpd.predictors.trainable import TrainablePredictor

logger = logging.getLogger(__name__)


class Mcvd(GridPredictor, TrainablePredictor):
    """Masked conditional video diffusion: each block of frames is sampled given the frames before it.

    The options from `image_size` on are the fields of `Architecture`, for a network trained from scratch.
    Left out, they are those of the weights or, without weights, of the released concat model.

    Args:
        weights: One of the authors' checkpoints, with its config.yml beside it, or the folder that holds both.
        sampler: A few-step solver, or the authors' `ddpm` or `ddim`.
        steps: Sampling steps for each block.
        final_denoise: Add the authors' extra pass after `ddpm` or `ddim`. It is for parity, and harms few steps.
        dtype: What the network computes in; `auto` is bfloat16 where the hardware has it.
        mask_past: The share of training clips whose past frames are hidden.
        mask_future: The share whose future frames are hidden, for a network that takes any.
    """

    slow = True
    lora_targets = ("first_conv", "second_conv", "query", "key", "value", "mix")

    def __init__(
        self,
        weights: str | None = None,
        sampler: SamplerName = "dpmpp_sde",
        steps: int = 6,
        final_denoise: bool = False,
        dtype: Literal["auto", "bfloat16", "float32"] = "auto",
        mask_past: float = 0.1,
        mask_future: float = 0.5,
        image_size: int | None = None,
        past_frames: int | None = None,
        block_frames: int | None = None,
        future_frames: int | None = None,
        channels: int | None = None,
        multipliers: list[int] | None = None,
        blocks_per_level: int | None = None,
        attention_levels: list[int] | None = None,
        head_channels: int | None = None,
        spade_channels: int | None = None,
        predicts_velocity: bool | None = None,
    ) -> None:
        super().__init__()
        if sampler not in get_args(SamplerName) or not 1 <= steps <= LABELS:
            samplers = ", ".join(get_args(SamplerName))
            raise InputError(f"MCVD takes 1 to {LABELS} steps of one of {samplers}, not {steps} of {sampler}.")
        if final_denoise and sampler not in AUTHORS_SAMPLERS:
            raise InputError(f"final_denoise belongs to ddpm and ddim, not {sampler}. Set `model.sampler` to ddpm.")
        if not (0 <= mask_past < 1 and 0 < mask_future <= 1):
            raise InputError(
                f"With mask_past {mask_past} and mask_future {mask_future}, MCVD would not learn to predict. "
                "Keep mask_past in [0, 1) and mask_future in (0, 1]."
            )
        self.weights, self.dtype = weights, dtype
        self.sampler, self.steps, self.final_denoise = sampler, steps, final_denoise
        self.mask_past, self.mask_future = mask_past, mask_future
        shape = {
            "image_size": image_size,
            "past_frames": past_frames,
            "block_frames": block_frames,
            "future_frames": future_frames,
            "channels": channels,
            "multipliers": multipliers,
            "blocks_per_level": blocks_per_level,
            "attention_levels": attention_levels,
            "head_channels": head_channels,
            "spade_channels": spade_channels,
            "predicts_velocity": predicts_velocity,
        }
        self.shape_options: dict[str, Any] = {name: value for name, value in shape.items() if value is not None}

    @property
    def architecture(self) -> Architecture:
        """The network's shape. Before loading it is read from the small file beside the weights."""
        if self.is_loaded:
            return self.unet.architecture
        if self.trained_folder:
            stored = Architecture.read(self.trained_folder)
        elif self.weights:
            stored = read_architecture(find_checkpoint(self.weights).with_name(CONFIG_FILE))
        else:
            return Architecture(**self.shape_options)
        for name, value in self.shape_options.items():
            if getattr(stored, name) != (tuple(value) if isinstance(value, list) else value):
                raise InputError(
                    f"{self.trained_folder or self.weights} has {name} {getattr(stored, name)}, not {value}. "
                    "Weights bring their own shape: drop that option, or the preset that sets it."
                )
        return stored

    @property
    def context_frames(self) -> int:  # type: ignore[override]
        return self.architecture.past_frames

    @property
    def min_context_frames(self) -> int:  # type: ignore[override]
        return self.architecture.past_frames

    @property
    def block_frames(self) -> int:  # type: ignore[override]
        return self.architecture.block_frames

    @property
    def size_multiple(self) -> int:  # type: ignore[override]
        return self.architecture.size_multiple

    @property
    def native_size(self) -> Size:  # type: ignore[override]
        side = self.architecture.image_size
        return Size(side, side)

    @property
    def network(self) -> UNet:
        return self.unet

    def check_weights(self) -> None:
        architecture, recipe = self.architecture, self.recipe
        if self.needs_base_weights and self.weights:
            find_checkpoint(self.weights)
        elif self.needs_base_weights and (self.trained or not recipe or recipe.lora_rank):
            raise InputError(
                f"MCVD has no weights. Download a checkpoint and its {CONFIG_FILE} from {DOWNLOAD_URL} and give it as "
                "`model.weights`. Or train your own, with `python train.py --model mcvd` "
                "(mcvd_small on a CPU), and give its folder as the model."
            )
        horizon = architecture.block_frames + architecture.future_frames
        if recipe and recipe.horizon < horizon:
            raise InputError(f"This MCVD trains on {horizon} future frames. Set `train.horizon` to {horizon}.")

    def load_weights(self) -> None:
        with torch.device("meta"):  # drawing weights only to replace them takes seconds
            self.unet = UNet(self.architecture).to(memory_format=torch.channels_last)
        self.unet.to_empty(device=self.device)
        if self.needs_base_weights and self.weights:
            checkpoint = find_checkpoint(self.weights)
            self.provenance.update(checkpoint=str(checkpoint), state=load_checkpoint(self.unet, checkpoint))
        elif not self.trained:
            self._start_from_scratch()
        self.adapt()
        self.compute_dtype = quickest_dtype(self.device) if self.dtype == "auto" else getattr(torch, self.dtype)
        if self.recipe:  # the weights stay in float32, under autocast
            self.unet.recomputes_activations = self.recipe.gradient_checkpointing
        else:
            self.unet.to(self.compute_dtype)
        self._sampler()  # a solver imports diffusers now, so that no rollout is charged for it
        self.provenance["dtype"] = str(self.compute_dtype).removeprefix("torch.")

    def _start_from_scratch(self) -> None:
        self.unet.initialise()
        millions = sum(parameter.numel() for parameter in self.unet.parameters()) / 1e6
        message = f"Training MCVD from scratch: {millions:.1f} million random weights."
        if not self.weights and not self.shape_options:
            message += " To fine-tune instead, give a checkpoint as weights; on a CPU, use mcvd_small."
        logger.warning(message)

    def save_trained(self, folder: Path) -> None:
        self.architecture.save(folder)
        super().save_trained(folder)

    def rollout(self, context: Tensor, horizon: int, fps: float, generator: torch.Generator) -> Tensor:
        architecture = self.architecture
        self.check(Size(context.shape[-1], context.shape[-2]), len(context), horizon)
        frames = _signed(context)
        with self._autocast():
            while len(frames) < len(context) + horizon:
                frames = torch.cat([frames, self._sample_block(frames[-architecture.past_frames :], generator)])
        return ((frames[len(context) :][:horizon] + 1) / 2).clamp_(0, 1)

    def _sample_block(self, past: Tensor, generator: torch.Generator) -> Tensor:
        """Sample the block after `past`, (T, 3, H, W), with the future masked. Both are in [-1, 1]."""
        shape = (1, self.architecture.block_channels, *past.shape[-2:])
        masked_future = (0, 0, 0, 0, 0, COLOURS * self.architecture.future_frames)
        condition = Conditioning(self.as_input(functional.pad(past.flatten(0, 1)[None], masked_future)))

        def estimate_noise(noisy: Tensor, label: int) -> Tensor:
            labels = torch.full((1,), label, device=self.device)
            output = self.unet(self.as_input(noisy), labels, condition).float()
            return noise_from_velocity(noisy, output, labels) if self.architecture.predicts_velocity else output

        block = self._sampler()(estimate_noise, lambda: torch.randn(shape, generator=generator).to(self.device))
        return rearrange(block, "1 (t c) h w -> t c h w", c=COLOURS)

    def encode(self, context: Tensor, future: Tensor, fps: float) -> dict[str, Tensor]:
        architecture = self.architecture
        after = future[architecture.block_frames :][: architecture.future_frames]
        parts = {
            "past": context[-architecture.past_frames :],
            "block": future[: architecture.block_frames],
            "future": after,
        }
        return {name: frames.flatten(0, 1).mul(255).round().byte() for name, frames in parts.items()}

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the authors' loss: half the squared error of the noise (or velocity), summed over a clip."""
        past, block, future = (_signed(batch[name] / 255) for name in ("past", "block", "future"))
        labels, noise = torch.randint(LABELS, (len(block),), device=block.device), torch.randn_like(block)
        around = torch.cat([_masked(past, self.mask_past), _masked(future, self.mask_future)], dim=1)
        with self._autocast():
            noisy = self.as_input(add_noise(block, noise, labels))
            estimate = self.unet(noisy, labels, Conditioning(self.as_input(around)))
        target = velocity_of(block, noise, labels) if self.architecture.predicts_velocity else noise
        return (estimate.float() - target).square().sum() / (2 * len(block))

    def _sampler(self) -> Sampler:
        return make_sampler(self.sampler, self.steps, self.final_denoise)

    def _autocast(self) -> torch.autocast:
        is_mixed = self.recipe is not None and self.compute_dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed)

    def as_input(self, frames: Tensor) -> Tensor:
        """Put (B, C, H, W) frames in the dtype and memory order that the network runs in."""
        return frames.to(self.compute_dtype).contiguous(memory_format=torch.channels_last)


def _signed(frames: Tensor) -> Tensor:
    return 2 * frames - 1


def _masked(frames: Tensor, probability: float) -> Tensor:
    """Turn all the frames of some clips, (B, C, H, W), to zero, which is mid-grey."""
    return frames * (torch.rand(len(frames), 1, 1, 1, device=frames.device) >= probability)
