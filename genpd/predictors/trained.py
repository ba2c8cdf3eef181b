"""What training leaves behind: a network's weights, an adapter or both, in a folder or a Lightning checkpoint."""

import os
import pickle
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from genpd.core.errors import InputError
from genpd.core.files import replacing

WEIGHTS_FILE = "weights.safetensors"
ADAPTER_FILE = "pytorch_lora_weights.safetensors"  # the name that diffusers looks for
ADAPTER_NAME = "default"
CHECKPOINT_KEY = "genpd"  # what genpd adds to a Lightning checkpoint
CHECKPOINT_FORMAT = 1


class Saved(NamedTuple):
    """Named tensors, their metadata, and what to call them in a message."""

    tensors: dict[str, Tensor]
    metadata: dict[str, str]
    source: object

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a safetensors file. Its tensors may map the file for as long as they live."""
        try:
            with safe_open(path, "pt") as file:
                return cls({key: file.get_tensor(key) for key in file.offset_keys()}, file.metadata() or {}, path)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} is missing or damaged ({error}). Name a folder that train.py wrote.") from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Replace a safetensors file. A full disk raises `OSError`, as it does for any other file."""
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # as the umask has it: safetensors puts a private file in this one's place
        try:
            save_file({key: value.detach().cpu().contiguous() for key, value in tensors.items()}, scratch, metadata)
            scratch.chmod(mode)
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
            raise


def adapter_key(name: str, prefix: str) -> str:
    """Return what an adapter's file calls a parameter of the network."""
    return f"{prefix}.{name.replace(f'.{ADAPTER_NAME}.', '.')}"


class TrainedWeights(ABC):
    """Weights to put in place of, or on top of, a model's own."""

    @property
    @abstractmethod
    def replaces_network(self) -> bool:
        """Whether it holds every weight of the network."""

    @abstractmethod
    def network(self) -> Saved:
        """Return the network's state, if `replaces_network`."""

    @abstractmethod
    def adapter(self) -> Saved | None:
        """Return the LoRA, if there is one."""


@dataclass(frozen=True)
class FolderWeights(TrainedWeights):
    """The weights of a model folder."""

    folder: Path

    @property
    def replaces_network(self) -> bool:
        return (self.folder / WEIGHTS_FILE).exists()

    def network(self) -> Saved:
        return Saved.read(self.folder / WEIGHTS_FILE)

    def adapter(self) -> Saved | None:
        path = self.folder / ADAPTER_FILE
        return Saved.read(path) if path.exists() or not self.replaces_network else None


class CheckpointWeights(TrainedWeights):
    """The weights of a checkpoint that `PredictorModule` wrote, copied out of it.

    Args:
        checkpoint: Its content.
        source: Its path, or what else to call it.

    Attributes:
        card: The model's class and options, as in a model folder's `model.json`.
    """

    def __init__(self, checkpoint: Mapping[str, Any], source: Path | str = "The checkpoint") -> None:
        entry = checkpoint.get(CHECKPOINT_KEY) if isinstance(checkpoint, Mapping) else None
        if not isinstance(entry, Mapping):
            raise InputError(f"{source} holds no weights that genpd's PredictorModule trained. Give one that does.")
        if entry["format_version"] > CHECKPOINT_FORMAT:
            raise InputError(f"{source} has format {entry['format_version']}, from a newer genpd. Upgrade genpd.")
        self.source = source
        self.card: dict[str, Any] = entry["model"]
        self._adapter = entry["adapter"]
        self._state, self._base = (
            {key.removeprefix(entry["network"]): value.detach().to("cpu", copy=True) for key, value in state.items()}
            for state in (checkpoint["state_dict"], entry["base"])
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(read_checkpoint(path, mmap=True), path)

    @property
    def replaces_network(self) -> bool:
        return bool(self._base) or not self._adapter

    def network(self) -> Saved:
        return Saved(self._base if self._adapter else self._state, {}, self.source)

    def adapter(self) -> Saved | None:
        if not self._adapter:
            return None
        tensors = {adapter_key(name, self._adapter["prefix"]): value for name, value in self._state.items()}
        return Saved(tensors, self._adapter["metadata"], self.source)


def read_checkpoint(path: Path, mmap: bool = False) -> dict[str, Any]:
    """Read a Lightning checkpoint of tensors and plain values, running no code from it."""
    try:
        return torch.load(path, "cpu", weights_only=True, mmap=mmap)
    except (OSError, RuntimeError, EOFError, ValueError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} is missing, damaged, or holds more than tensors and plain values ({type(error).__name__})."
        ) from error
