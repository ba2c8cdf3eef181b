"""The hooks that training calls, and the weights that it leaves in a folder."""

from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from genpd.core.errors import InputError
from genpd.core.files import replacing
from genpd.predictors.base import Predictor
from genpd.predictors.recipe import Recipe

WEIGHTS_FILE = "weights.safetensors"
ADAPTER_FILE = "pytorch_lora_weights.safetensors"  # the name that diffusers looks for


class Regression(NamedTuple):
    """What the network said, what it should have said, and a weight that broadcasts over both."""

    output: Tensor
    target: Tensor
    weight: Tensor | float = 1.0


class TrainablePredictor(Predictor):
    """A predictor that `train.py` can train, in full or by LoRA.

    A subclass's `load_weights` builds `network`, loads its base weights if `needs_base_weights`, and calls `adapt`.

    Attributes:
        lora_targets: Name endings of the layers of `network` that get a LoRA.
        adapter_prefix: The name of `network` in a saved adapter; for diffusers, its name in the pipeline.
        encodes_on_cpu: Whether `encode` needs no GPU. It is then given frames on the CPU, in a process on each core.
        trained_folder: A folder that training wrote, whose weights `adapt` applies. Set before loading.
        recipe: Set before loading when the predictor is to be trained. Its weights then change between forecasts,
            so nothing computed from them may be kept.
    """

    lora_targets: tuple[str, ...] = ()
    adapter_prefix = "network"
    encodes_on_cpu = False

    def __init__(self) -> None:
        super().__init__()
        self.trained_folder: Path | None = None
        self.recipe: Recipe | None = None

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
        """Return the optimiser: one parameter group, whose state is all tensors. By default it is AdamW."""
        return torch.optim.AdamW(weights, recipe.lr, weight_decay=recipe.weight_decay, fused=True)

    @property
    def needs_base_weights(self) -> bool:
        """False if `network` starts from scratch, or if `trained_folder` replaces all its weights."""
        if self.trained_folder:
            return not (self.trained_folder / WEIGHTS_FILE).exists()
        return not (self.recipe and self.recipe.from_scratch)

    def adapt(self) -> None:
        """Apply `trained_folder` to `network`, then make trainable just what `recipe` asks for.

        Without a recipe, an adapter is merged into the weights and costs nothing at run time.
        """
        self.requires_grad_(False)
        folder, recipe = self.trained_folder, self.recipe
        if folder and (folder / WEIGHTS_FILE).exists():
            load_weights_file(self.network, folder / WEIGHTS_FILE)
        has_adapter = folder is not None and ((folder / ADAPTER_FILE).exists() or self.needs_base_weights)
        trains_adapter = recipe is not None and recipe.lora_rank > 0
        if has_adapter or trains_adapter:
            from genpd.predictors import lora  # peft takes seconds to import

            if folder and has_adapter:
                lora.load_adapter(self.network, folder / ADAPTER_FILE, self.adapter_prefix, trainable=trains_adapter)
            elif recipe:
                lora.add_adapter(self.network, recipe, self.lora_targets)
        if recipe and not trains_adapter:
            self.network.requires_grad_(True)

    def save_trained(self, folder: Path) -> None:
        """Write what training changed, for `adapt` to read."""
        if self.recipe and self.recipe.lora_rank:
            from genpd.predictors import lora

            lora.save_adapter(self.network, folder / ADAPTER_FILE, self.adapter_prefix)
            if self.trained_folder and not self.needs_base_weights:
                with replacing(folder / WEIGHTS_FILE) as scratch:  # the adapter means nothing without its base
                    scratch.write_bytes((self.trained_folder / WEIGHTS_FILE).read_bytes())
        else:
            with replacing(folder / WEIGHTS_FILE) as scratch:
                save_file({key: value.contiguous() for key, value in self.network.state_dict().items()}, scratch)


def load_weights_file(network: nn.Module, path: Path) -> None:
    """Load a safetensors file into `network`, strictly."""
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{path} does not hold weights for this model ({reason}). Use the model's own.") from error
