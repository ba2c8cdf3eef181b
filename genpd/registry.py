"""From a preset name, YAML file, import path or trained folder or checkpoint to a predictor."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch

from genpd.core.errors import InputError
from genpd.core.files import read_versioned_json, write_json
from genpd.core.options import import_class, instantiate, is_import_path, option_names, plain_values, resolve_options
from genpd.core.presets import is_preset, preset_names, read_preset
from genpd.predictors import Predictor
from genpd.predictors.trainable import TrainablePredictor
from genpd.predictors.trained import CheckpointWeights

MODEL_FILE = "model.json"
MODEL_FORMAT = 2
CHECKPOINT_SUFFIX = ".ckpt"
WEIGHT_OPTIONS = ("weights", "pipeline")  # options that may name weights on disk


@dataclass(frozen=True)
class ModelSpec:
    """Everything needed to build a predictor, and nothing loaded.

    Attributes:
        name: What results call it.
        class_path: Import path of its class.
        options: Constructor arguments that differ from the class's defaults.
        train: Its preset's training settings.
        trained_folder: The folder that training wrote, if it is one.
        trained_checkpoint: The weights of a Lightning checkpoint, if it is one.
        trained_on: The record of the footage behind either.
        given_class: The class itself, for a predictor that the user constructed. It may have no import path.
    """

    name: str
    class_path: str
    options: Mapping[str, Any] = field(default_factory=dict)
    train: Mapping[str, Any] = field(default_factory=dict)
    trained_folder: Path | None = None
    trained_checkpoint: CheckpointWeights | None = None
    trained_on: frozenset[str] = frozenset()
    given_class: type[Predictor] | None = None

    @classmethod
    def of(cls, predictor: Predictor) -> "ModelSpec":
        """Describe a predictor that exists already, as far as plain values can."""
        if predictor in _BUILT:
            return _BUILT[predictor]
        kind, options = type(predictor), getattr(predictor, "init_args", {})
        plain = {name: value for name, value in options.items() if _is_plain(value)}
        return cls(kind.__name__, f"{kind.__module__}.{kind.__qualname__}", plain_values(plain), given_class=kind)

    @property
    def cls(self) -> type[Predictor]:
        try:
            found = self.given_class or import_class(self.class_path)
        except InputError as error:
            raise InputError(f"{error} {_choices()}") from error
        if not (isinstance(found, type) and issubclass(found, Predictor)):
            raise InputError(
                f"{self.class_path} is not a predictor. Subclass genpd.GridPredictor and write rollout(), "
                "or genpd.Predictor and write forecast()."
            )
        if inspect.isabstract(found):
            missing = " and ".join(sorted(found.__abstractmethods__))
            raise InputError(f"{self.class_path} is not a complete predictor: write {missing}.")
        return found

    @property
    def option_names(self) -> list[str]:
        return option_names(self.cls)

    def has_option(self, name: str) -> bool:
        return name in self.option_names

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return replace(self, options={**self.options, **options})

    def build(self) -> Predictor:
        """Construct the predictor, without its weights."""
        predictor = instantiate(self.cls, self.options, self.name)
        if self.trained_folder or self.trained_checkpoint:
            if not isinstance(predictor, TrainablePredictor):
                raise InputError(f"{self.name} names {self.class_path}, which has no trained weights.")
            predictor.trained_folder, predictor.trained_checkpoint = self.trained_folder, self.trained_checkpoint
            predictor.trained_on |= self.trained_on
        _BUILT[predictor] = self
        return predictor

    def describe(self) -> dict[str, Any]:
        """Return the class, all its options, and where its trained weights are."""
        trained = self.trained_checkpoint.source if self.trained_checkpoint else self.trained_folder
        described = {"class_path": self.class_path, "init_args": self._all_options()}
        return described | ({"trained_weights": str(trained)} if trained else {})

    def card(self, trained_on: Iterable[str]) -> dict[str, Any]:
        """Return the plain values from which a model folder or a checkpoint builds this model again."""
        options = self._all_options()
        options |= {name: str(path.absolute()) for name, path in _local_weights(options).items()}
        card = {"class_path": self.class_path, "init_args": options, "train": plain_values(self.train)}
        return card | {"trained_on": sorted(trained_on)}

    def write_card(self, folder: Path, trained_on: Iterable[str]) -> None:
        """Write the file that makes `folder` a model."""
        write_json(folder / MODEL_FILE, {"format_version": MODEL_FORMAT, **self.card(trained_on)})

    def _all_options(self) -> dict[str, Any]:
        return dict(self.options) if self.given_class else resolve_options(self.cls, self.options, self.name)


_BUILT = WeakKeyDictionary[Predictor, ModelSpec]()


def find_model(model: str | PathLike[str]) -> ModelSpec:
    """Resolve what `--model` takes."""
    name = fspath(model)
    path = Path(name).expanduser()
    if is_preset("model", name):
        return _from_preset(name, path.stem, read_preset("model", name))
    if (path / MODEL_FILE).is_file():
        card = read_versioned_json(path / MODEL_FILE, MODEL_FORMAT)
        return replace(_from_card(name, path.resolve().name, card), trained_folder=path.resolve())
    if path.suffix.lower() == CHECKPOINT_SUFFIX:
        weights = CheckpointWeights.read(path.resolve())
        return replace(_from_card(name, path.stem, weights.card), trained_checkpoint=weights)
    if path.suffix == ".py":
        raise InputError(f"Name the class in {name}, from its folder: {path.stem}.ClassName")
    if path.exists():
        raise InputError(
            f"{name} has no {MODEL_FILE}, so train.py did not write it. To use it as a model's weights, "
            "name that model and give it as `model.weights`."
        )
    if is_import_path(name):
        return ModelSpec(name.replace(":", ".").rpartition(".")[2], name)
    raise InputError(f"Unknown model {name!r}. {_choices()}")


def load_predictor(model: str | PathLike[str], device: str | torch.device | None = None, **options: Any) -> Predictor:
    """Load a predictor, ready to predict.

    Args:
        model: A preset name, a YAML file, the import path of a class, a folder that `train.py` wrote, or a `.ckpt`
            file of `PredictorModule`.
        device: Where it runs; by default CUDA where there is one.
        **options: The model's own options, such as `weights` or `steps`.
    """
    return find_model(model).with_options(options).build().load(device)


def _from_card(source: str, name: str, card: Mapping[str, Any]) -> ModelSpec:
    preset = {key: value for key, value in card.items() if key not in ("format_version", "trained_on")}
    return replace(_from_preset(source, name, preset), trained_on=frozenset(card.get("trained_on", ())))


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | PathLike)


def _from_preset(source: str, name: str, preset: Mapping[str, Any]) -> ModelSpec:
    keys = ("base", "class_path", "init_args", "train")
    if unknown := [key for key in preset if key not in keys]:
        raise InputError(f"{source} has the unknown key {unknown[0]!r}. A model's keys: {', '.join(keys)}.")
    options, train = preset.get("init_args") or {}, preset.get("train") or {}
    if not (isinstance(options, dict) and isinstance(train, dict)):
        raise InputError(f"In {source}, init_args and train must hold indented `key: value` lines.")
    if preset.get("base") in preset_names("model"):
        base = find_model(preset["base"])
        class_path = preset.get("class_path", base.class_path)
        return ModelSpec(name, str(class_path), {**base.options, **options}, {**base.train, **train})
    if "base" in preset or "class_path" not in preset:
        raise InputError(f"{source} needs a class_path, or a base from {', '.join(preset_names('model'))}.")
    return ModelSpec(name, str(preset["class_path"]), options, train)


def _local_weights(options: Mapping[str, Any]) -> dict[str, Path]:
    paths = {name: Path(str(options[name])).expanduser() for name in WEIGHT_OPTIONS if options.get(name)}
    return {name: path for name, path in paths.items() if path.exists()}


def _choices() -> str:
    return (
        f"Choose from {', '.join(preset_names('model'))}; or give a YAML file, a folder that train.py wrote, "
        "a .ckpt file, or the import path of a class."
    )
