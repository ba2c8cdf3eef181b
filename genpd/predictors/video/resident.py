"""Getting a video model from its checkpoint onto its device, once."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from genpd.core.errors import InputError
from genpd.predictors.pretrained.checkpoint import TEXT_PARTS, Checkpoint, Part
from genpd.predictors.pretrained.memory import fits, memory_advice, resident_bytes
from genpd.predictors.pretrained.source import is_local, open_source, weights_option
from genpd.predictors.trainable import TrainablePredictor
from genpd.predictors.video.graphs import Graphs

MEMORY_ADVICE = "Use a smaller resolution, set `model.offload` or `model.quantize`, or free the device."


class ResidentModel(TrainablePredictor):
    """A denoiser, an autoencoder and perhaps an image encoder, which stay on the device between rollouts.

    Args:
        weights: A hub id or folder in diffusers' layout; or a `.safetensors` file, local or as `owner/name/file`.
        revision: The branch, tag or commit of `weights` on the hub.
        dtype: What the denoiser runs in. `auto` is the model's reference type.
        compile: Compile the denoiser. The first rollout of each shape is slow.
        cuda_graphs: On a GPU, record the denoiser's kernels once for each shape and replay them. It is exact, and is
            skipped with `offload`, `quantize` or `block_cache`, and in training.
        offload: Keep the denoiser in main memory, and move it to the GPU block by block. By default, only if it
            does not fit.
        quantize: Store the denoiser's weights in 8 bits. Approximate; it saves memory, not time.

    Attributes:
        pipeline: The pipeline that supplies whatever a single file lacks; None if the model has no single-file form.
        block_cache: The threshold of first-block caching; 0 for none.
        graphs: The denoiser's CUDA graphs, if it runs as such.
    """

    pipeline: str | None = None
    pipeline_revision: str | None = None
    block_cache = 0.0
    graphs: Graphs | None = None
    denoiser: Any
    vae: Any

    def __init__(
        self,
        weights: str,
        revision: str | None = None,
        dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto",
        compile: bool = False,
        cuda_graphs: bool = True,
        offload: bool | None = None,
        quantize: Literal["float8"] | None = None,
    ) -> None:
        super().__init__()
        self.weights, self.revision, self.dtype_name = weights, revision, dtype
        self.compiles, self.cuda_graphs, self.offload, self.quantize = compile, cuda_graphs, offload, quantize

    @staticmethod
    def hub_weights(options: Mapping[str, Any]) -> dict[str, str | None]:
        """Return the weights that these options may take from the hub, with their revisions, for a run's identity."""
        if str(options.get("weights")).endswith(".safetensors"):
            return weights_option(options) | weights_option(options, "pipeline", "pipeline_revision")
        return weights_option(options)

    @property
    def network(self) -> nn.Module:
        return self.denoiser

    @property
    def dtype(self) -> torch.dtype:
        """What the denoiser runs in."""
        return self.default_dtype() if self.dtype_name == "auto" else getattr(torch, self.dtype_name)

    def default_dtype(self) -> torch.dtype:
        """Return the type that `auto` stands for."""
        trains_every_weight = self.recipe and not self.recipe.lora_rank  # 16 bits would round its updates away
        return torch.float32 if trains_every_weight else torch.bfloat16

    @abstractmethod
    def parts(self) -> dict[str, Part]:
        """Return the pipeline's subfolders. The denoiser's is `adapter_prefix`."""

    @abstractmethod
    def freeze(self) -> None:
        """Rewrite the denoiser for sampling alone, with the exact savings that constant weights allow."""

    def check_weights(self) -> None:
        if self.recipe and (self.compiles or self.offload or self.quantize or self.recipe.from_scratch):
            raise InputError(
                "A video model trains from its released weights, whole and on the device. "
                "Drop `model.compile`, `model.offload`, `model.quantize` and `train.from_scratch`."
            )
        is_single_file = self.weights.endswith(".safetensors")
        if is_local(self.weights) and (not is_single_file or is_local(self._pipeline_name())):
            self.open_checkpoint().files(self.parts())

    def open_checkpoint(self) -> Checkpoint:
        """Find the checkpoint's files and resolve its revision, without downloading it."""
        weights = open_source(self.weights, self.revision)
        pipeline = open_source(self._pipeline_name(), self.pipeline_revision) if weights.single_file else weights
        if pipeline.single_file:
            raise InputError(f"`model.pipeline` must be a whole pipeline, and {self.pipeline} is a single file.")
        return Checkpoint(self.parts(), weights, pipeline)

    def _pipeline_name(self) -> str:
        if self.pipeline is None:
            raise InputError(f"{type(self).__name__} cannot read a single file. Give a diffusers pipeline folder.")
        return self.pipeline

    def load_weights(self) -> None:
        checkpoint = self.open_checkpoint()
        # A caller's inference mode would leave tensors that can never be trained.
        with memory_advice(MEMORY_ADVICE), torch.inference_mode(False), torch.no_grad():
            self.assemble(self.read(checkpoint))
        self.provenance.update(weights=self.weights, revision=checkpoint.weights.revision)
        if checkpoint.weights.single_file:
            self.provenance.update(pipeline=checkpoint.pipeline.name, pipeline_revision=checkpoint.pipeline.revision)

    def read(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Fetch and load the parts that stay resident, onto the CPU."""
        names = [name for name in checkpoint.parts if name not in TEXT_PARTS]
        checkpoint.fetch(names, self.device)
        return {name: checkpoint.load(name) for name in names}

    def assemble(self, parts: Mapping[str, Any]) -> None:
        """Take over what `read` returned, apply any adapter, and move to the device."""
        for name, part in parts.items():
            if isinstance(part, Tensor):
                self.register_buffer(name, part, persistent=False)
            else:
                self.add_module("denoiser" if name == self.adapter_prefix else name, part)
        self.adapt()
        if not self.recipe:
            self.freeze()
        elif self.recipe.gradient_checkpointing:
            self.denoiser.enable_gradient_checkpointing()
        if self.quantize:
            self.denoiser.enable_layerwise_casting(torch.float8_e4m3fn, self.dtype)
        offloads = self._place()
        if compiles := self.compiles and not offloads:  # a graph cannot follow weights that move
            self.compile_denoiser()
        steps_are_alike = not (offloads or self.quantize or self.block_cache or self.recipe)
        self.graphs = Graphs() if self.cuda_graphs and self.device.type == "cuda" and steps_are_alike else None
        self.provenance.update(
            dtype=str(self.dtype).removeprefix("torch."),
            offload="denoiser, block by block" if offloads else "none",
            compiled="yes" if compiles else "no",
            cuda_graphs="yes" if self.graphs else "no",
        )

    def compile_denoiser(self) -> None:
        """Compile a transformer's block, whose code then serves every layer."""
        self.denoiser.compile_repeated_blocks(dynamic=False)

    def _place(self) -> bool:
        """Move everything to the device, but for a denoiser that has to be offloaded. Return whether it was."""
        may_offload = self.offload is None and self.device.type == "cuda" and not self.recipe
        if not (self.offload or (may_offload and not fits(resident_bytes(self), self.device))):
            self.to(self.device)
            return False
        denoiser, self.denoiser = self.denoiser, None
        self.to(self.device)
        denoiser.enable_group_offload(self.device, offload_type="block_level", num_blocks_per_group=1)
        self.denoiser = denoiser
        return True

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Ignore `to` and its kin once loaded: a Lightning trainer's would undo offloading and cast float32 parts."""
        return self if self.is_loaded else super()._apply(fn, recurse)


def require_range(low: float, high: float = math.inf, **options: float) -> None:
    """Refuse any of `options` that is not a finite number from `low` to `high`."""
    for name, value in options.items():
        if not (low <= value <= high and math.isfinite(value)):
            allowed = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
            raise InputError(f"`model.{name}` must be {allowed}, not {value}.")
