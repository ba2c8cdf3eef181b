"""How a LightningModule holds a predictor's weights: loading them, and checkpoints of the trained ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from genpd.callbacks.averaging import STATES
from genpd.core.errors import InputError
from genpd.core.options import instantiate, plain_values
from genpd.datamodules.drives import DriveDataModule
from genpd.datamodules.loading import training_seed
from genpd.predictors import Predictor
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import TrainablePredictor
from genpd.predictors.trained import CHECKPOINT_FORMAT, CHECKPOINT_KEY, CheckpointWeights
from genpd.registry import ModelSpec, find_model

Model = str | PathLike[str] | Predictor | ModelSpec


class PredictorWeights(LightningModule):
    """The part of `PredictorModule` that loads and saves. The arguments are that class's.

    A predictor loads in one of two forms: for training, with a LoRA apart and float32 weights to update, or for
    sampling, with those merged and cast.
    """

    def __init__(
        self, model: Model, options: Mapping[str, Any] | None, recipe: Mapping[str, Any] | Recipe | None, seed: int
    ) -> None:
        super().__init__()
        self.seed = seed
        self._is_given = isinstance(model, Predictor)
        if isinstance(model, Predictor):
            if options:
                raise InputError("A predictor that is already constructed takes no options. Give them to its class.")
            self.spec, self.predictor = ModelSpec.of(model), model
        else:
            self.spec = (model if isinstance(model, ModelSpec) else find_model(model)).with_options(options or {})
            self.predictor = self._build(self.spec)
        preset = {name: value for name, value in self.spec.train.items() if name != "resolution"}
        self.recipe = instantiate(Recipe, preset | plain_values(recipe or {}), "The recipe")
        self._deployed: list[Predictor] = []  # at most one; in a list, it is no submodule

    @property
    def trained_on(self) -> frozenset[str]:
        """The record of the footage that the weights have seen."""
        return self.predictor.trained_on

    @property
    def trainable(self) -> TrainablePredictor:
        if not isinstance(self.predictor, TrainablePredictor):
            raise InputError(f"{self.spec.name} has nothing to train. Try warpnet, mcvd or a video model.")
        return self.predictor

    @property
    def _is_in_training_form(self) -> bool:
        return self.predictor.is_loaded and getattr(self.predictor, "recipe", None) is not None

    @property
    def _datamodule(self) -> DriveDataModule | None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        return data if isinstance(data, DriveDataModule) else None

    def prepare_training(self) -> None:
        """Make the predictor load in the form that the recipe trains, such as with a LoRA. `fit` does this."""
        if earlier := self.trainable.recipe:
            self.recipe = replace(self.recipe, lora_rank=earlier.lora_rank)
            return
        if self.predictor.is_loaded and (self.trainable.trained or not self._is_given):
            self.predictor = self._build(self.spec)  # its weights have been merged, cast or rewritten for sampling
        predictor = self.trainable
        predictor.recipe, predictor.is_loaded = self.recipe, False
        if self.recipe.from_scratch and not predictor.trained:
            predictor.trained_on = frozenset()

    def configure_model(self) -> None:
        if self._trainer is None:
            return
        if self.trainer.precision not in ("32-true", "16-mixed", "bf16-mixed"):
            raise InputError(f"precision={self.trainer.precision!r} would cast the frames too. Leave it at 32-true.")
        if self.trainer.state.fn == "fit":
            if data := self._datamodule:
                self.recipe = replace(self.recipe, context=data.settings.context, horizon=data.settings.horizon)
            self._load_for_training(self.trainer.strategy.root_device)

    def _load_for_training(self, device: torch.device) -> None:
        self.prepare_training()
        self._load(self.predictor, device)
        _move(self.predictor, device)

    def _load(self, predictor: Predictor, device: torch.device) -> Predictor:
        if not predictor.is_loaded:
            with own_precision(device), _seeded(training_seed(self.seed)):
                predictor.load(device)
        return predictor

    def _build(self, spec: ModelSpec) -> Predictor:
        with torch.inference_mode(False), _seeded(training_seed(self.seed)):
            return spec.build()

    def loaded(self) -> Predictor:
        """Return the predictor that makes rollouts now."""
        return self._deployed[0] if self._deployed else self._load(self.predictor, self.trainer.strategy.root_device)

    def on_test_start(self) -> None:
        """Test trained weights as `--model` would load them: merged, and in their own types. Times need that too."""
        if getattr(self.predictor, "recipe", None) and not self._is_given:
            self.loaded()
            checkpoint = {"state_dict": self.trained_state(), CHECKPOINT_KEY: self._checkpoint_entry()}
            deployed = self._build(replace(self.spec, trained_checkpoint=CheckpointWeights(checkpoint)))
            _move(self.predictor, torch.device("cpu"))
            self._deployed = [self._load(deployed, self.trainer.strategy.root_device)]

    def on_test_end(self) -> None:
        if self._deployed:
            self._deployed = []
            _move(self.predictor, self.trainer.strategy.root_device)

    def setup(self, stage: str) -> None:
        self._deployed = []  # one is left if an exception ended a test

    on_predict_start, on_predict_end = on_test_start, on_test_end

    def trained_state(self) -> dict[str, Tensor]:
        """Return the part of `state_dict` that training changes. These are no copies."""
        prefix = self._network_prefix()
        return {prefix + name: value for name, value in self.trainable.trained_state().items()}

    @property
    def trained_spec(self) -> ModelSpec:
        """The model that the trained weights belong to. Further training keeps their form: in full, or this LoRA."""
        return replace(self.spec, train={**self.spec.train, "from_scratch": False, "lora_rank": self.recipe.lora_rank})

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        state: Any = super().state_dict(*args, **kwargs)
        if self._is_in_training_form and hasattr(state, "_metadata"):
            state._metadata[CHECKPOINT_KEY] = {"trained_on": sorted(self.trained_on)}
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Load another module's state. This is all that a notebook's process gets back from those that trained."""
        if training := getattr(state_dict, "_metadata", {}).get(CHECKPOINT_KEY):
            self._load_for_training(self.device)
            self.predictor.trained_on |= frozenset(training["trained_on"])
        return super().load_state_dict(state_dict, *args, **kwargs)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not isinstance(self.predictor, TrainablePredictor):
            return
        if not self._is_in_training_form:
            self._load_for_training(self.device)
            checkpoint["state_dict"] = self.state_dict()
        names = self.trained_state()
        checkpoint |= {key: {name: checkpoint[key][name] for name in names} for key in STATES if key in checkpoint}
        checkpoint[CHECKPOINT_KEY] = self._checkpoint_entry()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved_on = next((value.device for value in checkpoint["state_dict"].values()), self.device)
        device = self.trainer.strategy.root_device if self._trainer else saved_on
        if not isinstance(self.predictor, TrainablePredictor):
            self._load(self.predictor, device)
            return
        weights = CheckpointWeights(checkpoint)
        if not self._is_in_training_form:  # then what it started from need not exist
            self.recipe = replace(self.recipe, lora_rank=weights.card["train"]["lora_rank"])
            self.spec = replace(self.spec, trained_checkpoint=weights)
            self.predictor.trained_checkpoint = weights
            self._load_for_training(device)
        shapes = [
            {name: value.shape for name, value in state.items()}
            for state in (self.trained_state(), checkpoint["state_dict"])
        ]
        if differing := dict(shapes[0].items() ^ shapes[1].items()):
            raise InputError(
                f"This checkpoint is of another model or LoRA than {self.spec.name}: they differ at {min(differing)}. "
                "Use the model and the recipe that it was trained with, or load_from_checkpoint."
            )
        self.predictor.trained_on |= frozenset(weights.card["trained_on"])
        checkpoint |= {key: self.state_dict() | checkpoint[key] for key in STATES if key in checkpoint}

    def _checkpoint_entry(self) -> dict[str, Any]:
        predictor, adapter = self.trainable, None
        if self.recipe.lora_rank:
            from genpd.predictors.lora import adapter_metadata

            prefix = predictor.adapter_prefix
            adapter = {"prefix": prefix, "metadata": adapter_metadata(predictor.network, prefix)}
        weights = {"network": self._network_prefix(), "adapter": adapter, "base": predictor.adapter_base()}
        return {"format_version": CHECKPOINT_FORMAT, "model": self.trained_spec.card(self.trained_on), **weights}

    def _network_prefix(self) -> str:
        network = self.trainable.network
        return next(f"{name}." for name, module in self.named_modules() if module is network)


@contextmanager
def own_precision(device: torch.device) -> Iterator[None]:
    """Undo a Trainer's autocast, as each predictor owns its types, and its inference mode, which taints caches."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the CPU's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def _move(predictor: Predictor, device: torch.device) -> None:
    """Move a predictor that is being trained. A video model ignores `to` once it is loaded."""
    predictor.is_loaded = False
    with torch.inference_mode(False):
        predictor.to(device)
    predictor.is_loaded = True
