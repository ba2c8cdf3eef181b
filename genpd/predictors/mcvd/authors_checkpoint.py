"""Finds and loads a checkpoint in the layout that the authors' code writes."""

import re
import zipfile
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor

from genpd.core.errors import InputError
from genpd.predictors.mcvd.architecture import ARCHITECTURE_FILE
from genpd.predictors.mcvd.authors_config import ADVICE, CONFIG_FILE
from genpd.predictors.mcvd.schedule import BETAS
from genpd.predictors.mcvd.unet import UNet

DOWNLOAD_URL = "https://drive.google.com/drive/folders/15pDq2ziTv3n5SlrGhGM0GVqwIZXgebyD"
RAW_SLOT, EMA_SLOT = 0, 4  # between them lie the optimiser, the epoch and the step
SCHEDULE_KEYS = ("betas", "alphas", "alphas_prev", "unet.sigmas")
#: The authors keep the layers in one flat list. This matches the part of our name that is one entry of it.
ENTRY = re.compile(r"(\w+\.\d+\.\w+|\w+)\.(.+)")
AUTHORS_NAMES = {
    "first_norm": "actnorm0",
    "second_norm": "actnorm1",
    "from_time": "Dense_0",
    "first_conv": "Conv_0",
    "second_conv": "Conv_1",
    "shortcut": "Conv_2",
    "spade": "Norm_0",
    "to_hidden": "mlp_shared.0",
    "to_gain": "mlp_gamma",
    "to_bias": "mlp_beta",
    "norm": "GroupNorm_0",
    "query": "NIN_0",
    "key": "NIN_1",
    "value": "NIN_2",
    "mix": "NIN_3",
}


def find_checkpoint(weights: str) -> Path:
    """Return the checkpoint that `weights` names: a file, or a folder that holds just one."""
    path = Path(weights).expanduser()
    if path.is_dir():
        if (path / ARCHITECTURE_FILE).exists():
            raise InputError(f"{path} was written by train.py. Give it as the model itself, not as `model.weights`.")
        found = sorted(file.name for file in path.glob("*.pt"))
        if len(found) != 1:
            listing = ", ".join(found[:5]) or "no .pt file"
            raise InputError(f"{path} holds {listing}. Set `model.weights` to one checkpoint_<step>.pt file.")
        path /= found[0]
    if not path.is_file():
        raise InputError(f"{path} does not exist. Download an MCVD checkpoint by hand from {DOWNLOAD_URL}.")
    if not path.with_name(CONFIG_FILE).is_file():
        raise InputError(f"{path} has no {CONFIG_FILE} beside it. Copy the one from the checkpoint's own folder.")
    return path


def authors_keys(network: UNet) -> dict[str, str]:
    """Map the name of each of `network`'s parameters to its name in a checkpoint."""
    entries: dict[str, int] = {}
    keys = {}
    for name, _ in network.named_parameters():
        _, entry, inner, _ = ENTRY.split(name)
        parts = [AUTHORS_NAMES.get(part, part) for part in inner.split(".")]
        if entry == "head_norm":
            parts.insert(0, "Norm_0")
        if parts[0].startswith("NIN"):
            parts[-1] = "W" if parts[-1] == "weight" else "b"
        keys[name] = ".".join(["unet.all_modules", str(entries.setdefault(entry, len(entries))), *parts])
    return keys


def load_checkpoint(network: UNet, path: Path) -> str:
    """Load the averaged weights, or the raw ones of a run that kept no average, and return which: `ema` or `raw`."""
    states = _unpickle(path)
    raw = {key.removeprefix("module."): tensor for key, tensor in states[RAW_SLOT].items()}
    betas = raw.get("betas", BETAS)
    if betas.shape != BETAS.shape or not torch.allclose(betas.float(), BETAS, atol=1e-6):
        raise InputError(f"{path} was trained with another noise schedule than its {CONFIG_FILE} states. {ADVICE}")
    has_average = len(states) > EMA_SLOT
    load_authors_weights(network, states[EMA_SLOT] if has_average else raw, path)
    return "ema" if has_average else "raw"


@torch.no_grad()
def load_authors_weights(network: UNet, state: dict[str, Tensor], path: Path) -> None:
    """Copy `state`, which came from `path`, into `network`. Every name and shape must match."""
    keys = authors_keys(network)
    stored = {key: tensor for key, tensor in state.items() if key not in SCHEDULE_KEYS}
    for name in ("head_norm.weight", "head_norm.bias"):
        if name in keys and (old_key := keys[name].replace(".Norm_0", "")) in stored:  # as early versions named it
            keys[name] = old_key
    mismatch = f"{path} is not the network that its {CONFIG_FILE} describes"
    for name, parameter in network.named_parameters():
        key = keys[name]
        if key not in stored:
            raise InputError(f"{mismatch}: it lacks {key}. {ADVICE}")
        tensor = stored.pop(key)
        tensor = tensor.t() if key.endswith(".W") and tensor.ndim == 2 else tensor
        if tensor.shape != parameter.shape:
            raise InputError(f"{mismatch}: {key} is {list(tensor.shape)}, not {list(parameter.shape)}. {ADVICE}")
        parameter.copy_(tensor)
    if stored:
        raise InputError(f"{mismatch}: it also has {next(iter(stored))}. {ADVICE}")


def _unpickle(path: Path) -> list[dict[str, Tensor]]:
    try:
        # Mapping the file leaves the optimiser state and the raw weights, three quarters of it, unread.
        states = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except UnpicklingError as error:
        raise InputError(
            f"{path} is damaged or holds more than tensors, and pickled code is never run. Download it again."
        ) from error
    except Exception as error:  # a cut or foreign file fails in torch with nearly any type
        raise InputError(f"{path} is damaged or incomplete ({type(error).__name__}). Download it again.") from error
    if not isinstance(states, list) or not states or not all(map(_is_state, states[RAW_SLOT::EMA_SLOT])):
        raise InputError(f"{path} is not laid out as an MCVD checkpoint. Use one of the authors' checkpoint_<step>.pt.")
    return states


def _is_state(state: object) -> bool:
    return isinstance(state, dict) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items())
