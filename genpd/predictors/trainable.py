"""The hooks that training calls, and how trained weights reach a predictor."""

import inspect
from abc import abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from genpd.core.errors import InputError
from genpd.predictors.base import Predictor
from genpd.predictors.recipe import Recipe
from genpd.predictors.trained import (
    ADAPTER_FILE,
    WEIGHTS_FILE,
    CheckpointWeights,
    FolderWeights,
    Saved,
    TrainedWeights,
    write_tensors,
)

PROBED_VALUES = 64  # of each weight, to notice that it was overwritten


class Regression(NamedTuple):
    """What the network said, what it should have said, and a weight that broadcasts over both."""

    output: Tensor
    target: Tensor
    weight: Tensor | float = 1.0


class TrainablePredictor(Predictor):
    """A predictor that `train.py` can train, in full or by LoRA.

    A subclass's `load_weights` builds `network` and loads its base weights if `needs_base_weights`. `load` then calls
    `adapt`, unless `load_weights` has done so in order to cast or rewrite the result.

    Attributes:
        lora_targets: Name endings of the layers of `network` that get a LoRA.
        adapter_prefix: The name of `network` in a saved adapter; for diffusers, its name in the pipeline.
        encodes_on_cpu: Whether `encode` needs no GPU. It is then given frames on the CPU, in a process on each core.
        trained_folder: A folder that training wrote, whose weights `adapt` applies. Set before loading.
        trained_checkpoint: The same from a Lightning checkpoint, which takes the folder's place.
        init_args: The constructor's arguments, for a checkpoint to record.
        recipe: Set before loading when the predictor is to be trained. Its weights then change between forecasts,
            so nothing computed from them may be kept.
    """

    lora_targets: tuple[str, ...] = ()
    adapter_prefix = "network"
    encodes_on_cpu = False
    init_args: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the constructor's arguments by name."""
        predictor = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(predictor)["init_args"] = dict(zip(names, args, strict=False)) | kwargs
        return predictor

    def __init__(self) -> None:
        super().__init__()
        self.trained_folder: Path | None = None
        self.trained_checkpoint: CheckpointWeights | None = None
        self.recipe: Recipe | None = None
        self._adapted: dict[str, Tensor] | None = None

    @property
    @abstractmethod
    def network(self) -> nn.Module:
        """The part that training changes."""

    @abstractmethod
    def encode(self, context: Tensor, future: Tensor, fps: float) -> dict[str, Tensor]:
        """Turn one clip, (T, 3, H, W) and (K, 3, H, W) on `self.device`, into a training example.

        It runs without gradients, must not depend on `network`'s weights, and may be cached.
        """

    def regress(self, batch: dict[str, Tensor]) -> Regression:
        """Run the network on stacked examples, for the default `loss`. Noise comes from torch's global generator."""
        raise NotImplementedError(f"{type(self).__name__} must define regress or loss.")

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the scalar to minimise for stacked examples: by default the weighted squared error of `regress`."""
        output, target, weight = self.regress(batch)
        return (weight * (output.float() - target.float()).square()).mean()

    def make_optimizer(self, weights: list[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
        """Return the optimiser, whose state must be tensors and plain values. By default it is AdamW."""
        return torch.optim.AdamW(weights, recipe.lr, weight_decay=recipe.weight_decay, fused=True)

    @property
    def trained(self) -> TrainedWeights | None:
        """The weights that earlier training left, wherever they are."""
        return self.trained_checkpoint or (FolderWeights(self.trained_folder) if self.trained_folder else None)

    @property
    def needs_base_weights(self) -> bool:
        """False if `network` starts from scratch, or if `trained` replaces all its weights."""
        if self.trained:
            return not self.trained.replaces_network
        return not (self.recipe and self.recipe.from_scratch)

    def load(self, device: str | torch.device | None = None) -> Self:
        if not self.is_loaded:
            self._adapted = None
            super().load(device)
            if self._needs_adapting():
                self.is_loaded = False
                self.adapt()
                self.to(self.device).eval()
                self.is_loaded = True
        return self

    def _needs_adapting(self) -> bool:
        """Whether `load_weights` left out `adapt`, or a user's undid it."""
        if self._adapted is None:
            return True
        if not self.trained or type(self).load_weights.__module__.startswith("genpd."):
            return False
        now = _probe(self.network)
        kept = self._adapted.keys() & now.keys()
        if all(torch.equal(self._adapted[name].to(now[name].dtype), now[name]) for name in kept):
            return False
        if self.trained.adapter():
            raise InputError(
                f"{type(self).__name__}.load_weights changes the network after adapt() has applied its LoRA. "
                "Load the base weights first."
            )
        return True

    def adapt(self) -> None:
        """Apply `trained` to `network`, then make trainable just what `recipe` asks for.

        Without a recipe, an adapter is merged into the weights and costs nothing at run time.
        """
        self.requires_grad_(False)
        trained, recipe = self.trained, self.recipe
        if trained and trained.replaces_network:
            _load_state(self.network, trained.network())
        adapter = trained.adapter() if trained else None
        trains_adapter = recipe is not None and recipe.lora_rank > 0
        if adapter or trains_adapter:
            from genpd.predictors import lora  # peft takes seconds to import

            if adapter:
                lora.load_adapter(self.network, adapter, self.adapter_prefix, trainable=trains_adapter)
            elif recipe:
                lora.add_adapter(self.network, recipe, self.lora_targets)
        if recipe and not trains_adapter:
            self.network.requires_grad_(True)
        self._adapted = _probe(self.network) if trained else {}

    def trained_state(self) -> dict[str, Tensor]:
        """Return the part of `network`'s state that training changes: the adapter, or all of it, uncopied."""
        state = self.network.state_dict(keep_vars=True)
        if self.recipe and self.recipe.lora_rank:
            return {name: value for name, value in state.items() if value.requires_grad}
        return state

    def adapter_base(self) -> dict[str, Tensor]:
        """Return the trained weights beneath the adapter that is being trained. It means nothing without them."""
        is_beneath = self.recipe and self.recipe.lora_rank and not self.needs_base_weights
        return self.trained.network().tensors if self.trained and is_beneath else {}

    def save_trained(self, folder: Path) -> None:
        """Write what training changed, for `adapt` to read."""
        if self.recipe and self.recipe.lora_rank:
            from genpd.predictors import lora

            lora.save_adapter(self.network, folder / ADAPTER_FILE, self.adapter_prefix)
            if base := self.adapter_base():
                write_tensors(folder / WEIGHTS_FILE, base)
        else:
            write_tensors(folder / WEIGHTS_FILE, self.trained_state())


def load_weights_file(network: nn.Module, path: Path) -> None:
    """Load a safetensors file into `network`, strictly."""
    _load_state(network, Saved.read(path))


def _load_state(network: nn.Module, saved: Saved) -> None:
    try:
        network.load_state_dict(saved.tensors)
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"{saved.source} does not hold weights for this model ({reason}). Use the model's own."
        ) from error


def _probe(network: nn.Module) -> dict[str, Tensor]:
    """Return a few values of each weight."""
    return {
        name: weight.detach().flatten()[:: 1 + weight.numel() // PROBED_VALUES].to("cpu", copy=True)
        for name, weight in network.named_parameters()
    }
