"""Reading and writing the checkpoint from which `train` resumes, and converting the state file of format 1."""

import io
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO
from safetensors import SafetensorError, safe_open
from torch import Tensor

from genpd.callbacks.averaging import TrainedWeightAveraging
from genpd.callbacks.training import Length
from genpd.core.errors import InputError
from genpd.core.files import replacing
from genpd.modules.predictor import PredictorModule
from genpd.modules.schedule import rate_share
from genpd.predictors.trained import Saved, read_checkpoint

CHECKPOINT_FILE = Path("resume", "last.ckpt")
FORMAT_1_FILE = Path("resume", "state.safetensors")


class CheckpointFiles(TorchCheckpointIO):
    """Replaces a checkpoint whole or not at all, and reads it with no code run and no file left open.

    Args:
        module: What a format 1 file is converted for.
    """

    def __init__(self, module: PredictorModule) -> None:
        self.module = module

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # to a file, it reports a full disk as a fault of its own
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        path = Path(path)
        return _converted(path, self.module) if path.name == FORMAT_1_FILE.name else read_checkpoint(path)


def format_1_progress(path: Path) -> dict[str, Any]:
    """Return how far a format 1 run has come, as the entries `reached` and `best` of `run.json`."""
    try:
        with safe_open(path, "pt") as file:
            found = {name: json.loads(value) for name, value in file.metadata().items()}
        reached = {"step": found["step"], "seconds": found["seconds"]}
        return {"reached": reached, "best": {"step": found["best_step"], "mad": found["best_mad"]}}
    except (SafetensorError, AttributeError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged. Train on from the best weights: --model {path.parents[1]}") from error


def _converted(path: Path, module: PredictorModule) -> dict[str, Any]:
    """Return the checkpoint that Lightning would have written in the place of a format 1 file."""
    reached, recipe = format_1_progress(path)["reached"], module.recipe
    step = reached["step"]
    parts = defaultdict[str, dict[str, Tensor]](dict)
    for key, value in Saved.read(path).tensors.items():
        kind, _, name = key.partition("/")
        parts[kind][name if kind == "optimizer" else f"predictor.{name}"] = value.clone()
    weights = {name: value for name, value in module.named_parameters() if value.requires_grad}
    latest, average = (parts[kind] and _as_loaded(parts[kind], module, path) for kind in ("weights", "average"))

    optimizer = module.trainable.make_optimizer(list(weights.values()), recipe).state_dict()
    optimizer["state"] = _moments(parts["optimizer"], list(weights.values()))
    progress = max(step / recipe.steps, reached["seconds"] / (60 * recipe.minutes) if recipe.minutes else 0)
    for group in optimizer["param_groups"]:
        group.update(initial_lr=group["lr"], lr=group["lr"] * rate_share(recipe, step, progress))

    checkpoint: dict[str, Any] = {
        "pytorch-lightning_version": lightning.__version__,
        "state_dict": average or latest,
        "optimizer_states": [optimizer],
        "lr_schedulers": [{"last_epoch": step, "lr_lambdas": []}],
        "loops": {"fit_loop": _fit_loop(module.trainer, step)},
        "callbacks": {
            Length.__name__: {"time_elapsed": {"train": reached["seconds"]}},
            TrainedWeightAveraging.__name__: {"latest_update_step": step},
        },
    }
    if average:
        checkpoint["current_model_state"] = latest
        checkpoint["averaging_state"] = {"n_averaged": torch.tensor(step)}
    module.on_save_checkpoint(checkpoint)
    return checkpoint


def _as_loaded(saved: dict[str, Tensor], module: PredictorModule, path: Path) -> dict[str, Tensor]:
    """Return the trained state that these weights give. A network may rename its older weights as it loads them."""
    advice = f"{path} is of another network. Train on from the best weights: --model {path.parents[1]}"
    try:
        missing = module.load_state_dict(saved, strict=False).missing_keys
    except RuntimeError as error:
        raise InputError(advice) from error
    if any(weight.requires_grad and name in missing for name, weight in module.named_parameters()):
        raise InputError(advice)
    return {name: value.detach().clone() for name, value in module.trained_state().items()}


def _moments(saved: dict[str, Tensor], weights: list[torch.nn.Parameter]) -> dict[int, dict[str, Tensor]]:
    """Return the optimiser's state. That of a weight whose shape has changed starts afresh."""
    moments = defaultdict[int, dict[str, Tensor]](dict)
    for key, value in saved.items():
        index, name = key.split("/")
        moments[int(index)][name] = value
    # A fused optimiser reads a moment in its weight's memory order, which the file did not keep.
    return {
        index: {name: torch.empty_like(weight).copy_(one) if one.ndim else one for name, one in moments[index].items()}
        for index, weight in enumerate(weights)
        if moments[index] and all(one.shape in ((), weight.shape) for one in moments[index].values())
    }


def _fit_loop(trainer: lightning.Trainer, step: int) -> dict[str, Any]:
    """Return the loop's counters after `step` steps of its first epoch."""
    state = trainer.fit_loop.state_dict()
    steps = state["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
    counts = ((state["epoch_loop.batch_progress"], step * trainer.accumulate_grad_batches), (steps, step))
    for span in ("total", "current"):
        state["epoch_progress"][span].update(ready=1, started=1)
        for counters, count in counts:
            counters[span] = dict.fromkeys(counters[span], count)
    state["epoch_loop.state_dict"]["_batches_that_stepped"] = step
    return state
