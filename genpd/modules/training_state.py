"""All that training needs to continue after a kill, in one safetensors file without the frozen weights."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from genpd.core.errors import InputError
from genpd.core.files import replacing

SCALARS = ("step", "seconds", "best_step", "best_mad")


class TrainingState:
    """The trained weights, their moving average, the optimiser's moments, and how far training has come.

    Args:
        path: The file; it is read if it exists.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.step = 0
        self.seconds = 0.0
        self.best_step = 0
        self.best_mad = float("inf")
        self._weights: dict[str, nn.Parameter] = {}
        self._average: dict[str, Tensor] = {}
        self._is_swapped = False
        self._saved: dict[str, Tensor] = {}
        if path.exists():
            try:
                with safe_open(path, "pt") as file:
                    vars(self).update({name: json.loads(file.metadata()[name]) for name in SCALARS})
                self._saved = load_file(path)
            except (SafetensorError, KeyError, TypeError) as error:
                raise InputError(f"{path} is damaged. Delete it to train again from the start.") from error

    @torch.no_grad()
    def attach(self, weights: dict[str, nn.Parameter], keeps_average: bool) -> None:
        """Take charge of the trainable weights, and restore them if there is a file."""
        self._weights = weights
        self._average = {name: value.detach().clone() for name, value in weights.items()} if keeps_average else {}
        for key, value in self._tensors().items() if self._saved else ():
            value.copy_(self._saved.pop(key))

    def attach_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        """Take charge of the optimiser, and restore its moments."""
        self._optimizer = optimizer
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        while self._saved:
            key, value = self._saved.popitem()
            _, index, name = key.split("/")
            weight = optimizer.param_groups[0]["params"][int(index)]
            # A fused optimiser reads a moment in its weight's memory order, which a file does not keep.
            moments[int(index)][name] = torch.empty_like(weight).copy_(value) if value.shape == weight.shape else value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(moments)})

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        """Move the average towards the weights. Early on it forgets faster, or it would stay at the start."""
        if self._average:
            share = 1 - min(decay, self.step / (self.step + 9))
            torch._foreach_lerp_(list(self._average.values()), list[Tensor](self._weights.values()), share)

    @torch.no_grad()
    def swap_average(self) -> None:
        """Put the average in the network's place, or back."""
        for name, average in self._average.items():
            weight = self._weights[name]
            self._average[name] = weight.detach().clone()
            weight.copy_(average)
        self._is_swapped = bool(self._average) and not self._is_swapped

    def save(self) -> None:
        tensors = self._tensors()
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
        scalars = {name: json.dumps(getattr(self, name)) for name in SCALARS}
        with replacing(self.path) as scratch:
            save_file({key: value.detach().contiguous() for key, value in tensors.items()}, scratch, scalars)

    def _tensors(self) -> dict[str, Tensor]:
        kinds = ("average", "weights") if self._is_swapped else ("weights", "average")
        groups: dict[str, Mapping[str, Tensor]] = {kinds[0]: self._weights, kinds[1]: self._average}
        return {f"{kind}/{name}": value for kind, group in groups.items() for name, value in group.items()}
