"""Any diffusers image-to-video pipeline as a predictor, zero-shot."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from PIL import Image
from torch import Tensor, nn

from genpd.core.errors import InputError, PredictionError
from genpd.core.frame import Frame
from genpd.core.size import MAX_FRAMES, Size
from genpd.predictors.base import quickest_dtype
from genpd.predictors.grid import GridPredictor, Rollout
from genpd.predictors.pretrained.checkpoint import Checkpoint
from genpd.predictors.pretrained.memory import fits, memory_advice, resident_bytes
from genpd.predictors.pretrained.source import is_local, open_source, weights_option
from genpd.predictors.video.diffusion import MAX_STEPS, as_frames, as_video
from genpd.predictors.video.prompt import DASHCAM_PROMPT
from genpd.predictors.video.resident import require_range
from genpd.predictors.video.stock_parts import read_layout

MEMORY_ADVICE = "Use a smaller resolution, set `model.offload`, or free the device."
REQUIRED = ("image", "num_frames", "generator", "output_type")
RESERVED = (*REQUIRED, "height", "width", "latents", "return_dict")
LENGTHS_TRIED = 3
# A frame shows the input if it is this many times nearer to it than the frame that should, and by this many levels.
MISALIGNED_RATIO, MISALIGNED_LEVELS = 3, 5


class ImageToVideo(GridPredictor):
    """Calls a stock pipeline on frame t, and checks that what comes back lines up with frames t+1 onwards.

    Args:
        weights: A hub id or a folder in diffusers' layout.
        revision: The branch, tag or commit of `weights` on the hub.
        pipeline_class: Its class in diffusers; by default the one that `weights` was saved as.
        steps: Denoising steps; by default the pipeline's own number.
        guidance: The classifier-free guidance scale; by default the pipeline's own.
        prompt: What the clip shows, for a pipeline that takes text.
        negative_prompt: What guidance steers away from.
        call_args: More arguments for each call of the pipeline.
        lead_frames: How many returned frames come before t+1. The last of them depicts frame t.
        frames_per_latent: The autoencoder's compression in time; by default the pipeline says.
        size_multiple: What both sides of a frame must be divisible by.
        dtype: What the networks run in. `auto` is bfloat16 where the device computes in it.
        float32_parts: Parts that stay in float32; by default Wan's autoencoder.
        offload: Move each part to the GPU only while it runs. By default, only if they do not fit together.
    """

    slow = True
    context_frames = 1
    hub_weights = staticmethod(weights_option)

    def __init__(
        self,
        weights: str | None = None,
        revision: str | None = None,
        pipeline_class: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        prompt: str = DASHCAM_PROMPT,
        negative_prompt: str | None = None,
        call_args: dict[str, Any] | None = None,
        lead_frames: int = 1,
        frames_per_latent: int | None = None,
        size_multiple: int = 16,
        dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto",
        float32_parts: list[str] | None = None,
        offload: bool | None = None,
    ) -> None:
        super().__init__()
        if not weights:
            raise InputError("ImageToVideo needs `weights`: the hub id or the folder of a diffusers pipeline.")
        require_range(1, MAX_STEPS, steps=1 if steps is None else steps)
        require_range(0, MAX_FRAMES, lead_frames=lead_frames, frames_per_latent=frames_per_latent or 0)
        require_range(1, size_multiple=size_multiple)
        if taken := [name for name in call_args or () if name in RESERVED]:
            raise InputError(f"genpd sets {taken[0]} itself, so that frames line up. Drop it from call_args.")
        self.weights, self.revision, self.pipeline_class, self.prompt = weights, revision, pipeline_class, prompt
        self.lead_frames, self.frames_per_latent, self.size_multiple = lead_frames, frames_per_latent, size_multiple
        self.dtype_name, self.float32_parts, self.offload = dtype, float32_parts, offload
        named = {"num_inference_steps": steps, "guidance_scale": guidance, "negative_prompt": negative_prompt}
        self.call_args = {name: value for name, value in named.items() if value is not None} | (call_args or {})
        self._lengths: dict[int, int] = {}  # by horizon, what the pipeline returns in full

    def check_weights(self) -> None:
        if is_local(self.weights):
            checkpoint, _ = self._open()
            checkpoint.files(checkpoint.parts)

    def _open(self) -> tuple[Checkpoint, Callable[..., Any]]:
        """Return the pipeline's files, and what builds it from its parts."""
        source = open_source(self.weights, self.revision)
        if source.single_file:
            raise InputError(f"{self.weights} is a single file. Give a whole diffusers pipeline.")
        dtype = quickest_dtype(self.device) if self.dtype_name == "auto" else getattr(torch, self.dtype_name)
        cls, parts, settings = read_layout(source, self.pipeline_class, dtype, self.float32_parts)
        self._takes = inspect.signature(cls.__call__).parameters
        if lacking := [name for name in REQUIRED if name not in self._takes]:
            raise InputError(
                f"{cls.__name__} takes no `{lacking[0]}`, so it is no image-to-video pipeline. If these weights "
                "serve one, name it as pipeline_class, such as WanImageToVideoPipeline."
            )
        if unknown := [name for name in self.call_args if name not in self._takes]:
            takes = ", ".join(name for name in list(self._takes)[1:] if name not in RESERVED)
            raise InputError(f"{cls.__name__} takes no `{unknown[0]}`. For call_args it has {takes}.")
        wanted = inspect.signature(cls.__init__).parameters
        parts, settings = ({name: of[name] for name in of if name in wanted} for of in (parts, settings))
        self.provenance.update(pipeline_class=cls.__name__, dtype=str(dtype).removeprefix("torch."))
        return Checkpoint(parts, source, source), partial(cls, **settings)

    @memory_advice(MEMORY_ADVICE)
    def load_weights(self) -> None:
        checkpoint, build = self._open()
        checkpoint.fetch(list(checkpoint.parts), self.device)
        parts = {name: checkpoint.load(name) for name in checkpoint.parts}
        try:
            self.pipeline = build(**parts)
        except TypeError as error:
            raise InputError(f"{self.weights} lacks a part ({error}). Check pipeline_class.") from error
        self.pipeline.set_progress_bar_config(disable=True)
        if hasattr(self.pipeline, "encode_prompt"):
            self.pipeline.encode_prompt = _remembering(self.pipeline.encode_prompt)
        networks = nn.ModuleDict({name: part for name, part in parts.items() if isinstance(part, nn.Module)})
        is_too_large = not fits(resident_bytes(networks), self.device)
        offloads = self.device.type == "cuda" and (is_too_large if self.offload is None else self.offload)
        if offloads:
            self.pipeline.enable_model_cpu_offload(device=self.device)
        else:
            self.networks = networks.to(self.device)
        self.provenance.update(weights=self.weights, revision=checkpoint.weights.revision)
        self.provenance.update(offload="part by part" if offloads else "none")

    @memory_advice(MEMORY_ADVICE)
    def rollout(self, context: Tensor, horizon: int, fps: float, generator: torch.Generator) -> Rollout:
        image, seed = Image.fromarray(Frame(context[-1], 0).pixels), generator.initial_seed()
        # Some autoencoders return extra copies of the first frame for some lengths, which would shift all the rest.
        for length in self._lengths_to_try(horizon):
            clip = self._call(image, length, fps, generator.manual_seed(seed)).to(context.device)
            if len(clip) == length:
                break
        else:
            raise PredictionError(
                f"Asked for {length} frames, the pipeline returned {len(clip)}, so their times are unknown. "
                "Set frames_per_latent to its autoencoder's compression in time."
            )
        self._lengths[horizon] = length
        if clip.shape[1:] != context.shape[1:]:
            raise PredictionError(
                f"Asked for frames of {Size(*image.size)}, the pipeline returned {Size(*clip.shape[:1:-1])}. "
                "Use a resolution that it can make."
            )
        lead = self.lead_frames
        _check_alignment(clip, context[-1], lead)
        return Rollout(clip[lead : lead + horizon], clip[lead - 1 : lead] if lead else None)

    def _lengths_to_try(self, horizon: int) -> list[int]:
        if horizon in self._lengths:
            return [self._lengths[horizon]]
        names = ("vae_scale_factor_temporal", "vae_temporal_compression_ratio")
        stride = self.frames_per_latent or int(max(getattr(self.pipeline, name, 1) for name in names))
        latents = math.ceil((self.lead_frames + horizon - 1) / stride)
        return [1 + stride * (latents + more) for more in range(LENGTHS_TRIED)]

    def _call(self, image: Image.Image, length: int, fps: float, generator: torch.Generator) -> Tensor:
        """Return the pipeline's frames as float32 (T, 3, H, W). Only as PIL do all pipelines read a picture alike."""
        offered = {"prompt": self.prompt, "width": image.width, "height": image.height}
        offered |= {"frame_rate": fps, "fps": round(fps)}
        arguments = {name: value for name, value in offered.items() if name in self._takes} | self.call_args
        try:
            result = self.pipeline(image=image, num_frames=length, generator=generator, output_type="pt", **arguments)
        except ValueError as error:  # how pipelines refuse their arguments
            raise InputError(f"The pipeline refused {length} frames of {Size(*image.size)}: {error}") from error
        return result[0][0].float()

    @torch.no_grad()
    @memory_advice(MEMORY_ADVICE)
    def reconstruct(self, context: Tensor, future: Tensor) -> Tensor | None:
        self.load()
        vae, known = getattr(self.pipeline, "vae", None), torch.cat([context[-1:], future])
        if vae is None or getattr(vae.config, "timestep_conditioning", False):
            return None
        if not any(isinstance(layer, nn.Conv3d) for layer in getattr(vae, "encoder", nn.Identity()).modules()):
            return None  # it encodes pictures, not clips
        length = self._lengths_to_try(len(future))[0]
        clip = known[torch.arange(length).clamp(max=len(known) - 1)]
        latents = vae.encode(as_video(clip).to(self.device, vae.dtype)).latent_dist.mode()
        decoded = as_frames(vae.decode(latents).sample)
        return decoded[1 : len(known)].to(future.device) if len(decoded) == length else None


def _check_alignment(clip: Tensor, frame: Tensor, lead: int) -> None:
    """Refuse a clip in which the input plainly stands later than `lead` says."""
    errors = 255 * (clip - frame).abs().mean((1, 2, 3))
    nearest = int(errors.argmin())
    if lead and nearest >= lead and errors[lead - 1] > MISALIGNED_RATIO * errors[nearest] + MISALIGNED_LEVELS:
        raise PredictionError(
            f"The pipeline returned the picture that it was given as frame {nearest}, not {lead - 1}, so every "
            f"prediction would be scored against the wrong time. Set lead_frames to {nearest + 1}."
        )


def _remembering(encode: Callable[..., Any]) -> Callable[..., Any]:
    """Encode a prompt once. A call that also has a picture or a tensor is passed through."""
    results: dict[str, Any] = {}
    plain = str | int | float | torch.device | torch.dtype | None

    def encode_once(*args: Any, **kwargs: Any) -> Any:
        if not all(isinstance(value, plain) for value in (*args, *kwargs.values())):
            return encode(*args, **kwargs)
        if (key := repr((args, kwargs))) not in results:
            results[key] = encode(*args, **kwargs)
        return results[key]

    return encode_once
