"""LoRA adapters on any torch module, through peft, in the file format that diffusers reads."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import nn

from genpd.core.errors import InputError
from genpd.predictors.recipe import Recipe
from genpd.predictors.trained import ADAPTER_NAME, Saved, adapter_key, write_tensors

SETTINGS_KEY = "lora_adapter_metadata"  # without it diffusers takes alpha to equal the rank
NETWORK_KEY = "network_class"  # two models can have layers of the same names and shapes
SETTINGS = ("r", "lora_alpha", "target_modules", "rank_pattern", "alpha_pattern", "use_rslora")


def add_adapter(network: nn.Module, recipe: Recipe, default_targets: Sequence[str]) -> None:
    """Give `network` a fresh adapter, which changes no output yet, and make only that trainable."""
    targets = list(default_targets if recipe.lora_targets is None else recipe.lora_targets)
    layers = [f".{name}" for name, _ in network.named_modules()]
    unmatched = [target for target in targets if not any(layer.endswith(f".{target}") for layer in layers)]
    advice = "Set `train.lora_targets` to name endings of linear or convolutional layers"
    advice += f", such as {list(default_targets)}." if default_targets else ", or `train.lora_rank` to 0."
    if unmatched or not targets:
        found = f"no layer named {', '.join(unmatched)}" if unmatched else "no layers chosen for a LoRA"
        raise InputError(f"{type(network).__name__} has {found}. {advice}")
    alpha = recipe.lora_rank if recipe.lora_alpha is None else recipe.lora_alpha
    try:
        _inject(network, LoraConfig(r=recipe.lora_rank, lora_alpha=alpha, target_modules=targets))
    except ValueError as error:
        raise InputError(f"A LoRA cannot be put on {', '.join(targets)}. {advice}") from error


def adapter_metadata(network: nn.Module, prefix: str) -> dict[str, str]:
    """Return the adapter's rank, alpha and layers. `prefix` is the network's name in its pipeline."""
    config = vars(network)["peft_config"][ADAPTER_NAME]
    settings = {f"{prefix}.{name}": getattr(config, name) for name in SETTINGS}
    return {"format": "pt", SETTINGS_KEY: json.dumps(settings, default=sorted), NETWORK_KEY: type(network).__name__}


def save_adapter(network: nn.Module, path: Path, prefix: str) -> None:
    """Write the adapter alone, with its metadata."""
    write_tensors(path, _adapter_weights(network, prefix), adapter_metadata(network, prefix))


def load_adapter(network: nn.Module, adapter: Saved, prefix: str, trainable: bool) -> None:
    """Apply a saved adapter: kept apart to be trained further if `trainable`, else merged into the weights."""
    saved, metadata, path = adapter
    if SETTINGS_KEY not in metadata:
        raise InputError(f"{path} does not record a LoRA's rank and alpha. Name a folder that train.py wrote.")
    name = type(network).__name__
    if metadata.get(NETWORK_KEY, name) != name:
        raise _foreign(path, f"{metadata[NETWORK_KEY]}, not {name}")
    try:
        settings = json.loads(metadata[SETTINGS_KEY])
        chosen = {key: settings[f"{prefix}.{key}"] for key in SETTINGS}
        _inject(network, LoraConfig(**chosen))
    except (KeyError, TypeError, ValueError) as error:
        raise _foreign(path, f"its settings do not fit a {name} named {prefix}") from error
    weights = _adapter_weights(network, prefix)
    for key in sorted(weights.keys() | saved.keys()):
        if key not in weights or key not in saved or weights[key].shape != saved[key].shape:
            raise _foreign(path, f"they differ at {key}")
        weights[key].data.copy_(saved[key])
    if not trainable:
        _merge(network)


def _foreign(path: object, evidence: str) -> InputError:
    return InputError(f"{path} is an adapter for another model ({evidence}). Use the model that it was trained on.")


def _inject(network: nn.Module, config: LoraConfig) -> None:
    inject_adapter_in_model(config, network, ADAPTER_NAME)
    for weight in _adapter_weights(network, "").values():
        weight.data = weight.data.float()  # in 16 bits, small updates would be rounded away


def _adapter_weights(network: nn.Module, prefix: str) -> dict[str, nn.Parameter]:
    """Return the adapter's parameters under the names that they have in a file."""
    return {adapter_key(name, prefix): weight for name, weight in network.named_parameters() if ".lora_" in name}


@torch.no_grad()
def _merge(network: nn.Module) -> None:
    """Add the adapter to the weights and put the plain layers back."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, LoraLayer):
            layer.merge()
            network.set_submodule(name, layer.get_base_layer())
    del network.peft_config
