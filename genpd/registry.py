"""From a preset name, YAML file, import path or trained folder to a predictor."""

import inspect
import pkgutil
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import torch

from genpd.core.errors import InputError
from genpd.core.files import fingerprint, read_versioned_json, write_json
from genpd.core.options import instantiate, option_names, resolve_options
from genpd.core.presets import is_preset, preset_names, read_preset
from genpd.predictors import Predictor
from genpd.predictors.trainable import TrainablePredictor

MODEL_FILE = "model.json"
MODEL_FORMAT = 1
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
        trained_on: Identities of the drives behind that folder.
    """

    name: str
    class_path: str
    options: Mapping[str, Any] = field(default_factory=dict)
    train: Mapping[str, Any] = field(default_factory=dict)
    trained_folder: Path | None = None
    trained_on: frozenset[str] = frozenset()

    @property
    def cls(self) -> type[Predictor]:
        try:  # without a colon, an import that fails inside the module would be reported as a missing attribute
            found = pkgutil.resolve_name(":".join(self.class_path.replace(":", ".").rsplit(".", 1)))
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import {self.class_path!r}: {error}. {_choices()}") from error
        if not (isinstance(found, type) and issubclass(found, Predictor)) or inspect.isabstract(found):
            raise InputError(
                f"{self.class_path} is not a predictor. Subclass genpd.GridPredictor and write rollout(), "
                "or genpd.Predictor and write forecast()."
            )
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
        if self.trained_folder:
            if not isinstance(predictor, TrainablePredictor):
                raise InputError(f"{self.trained_folder} names {self.class_path}, which has no trained weights.")
            predictor.trained_folder = self.trained_folder
            predictor.trained_on |= self.trained_on
        return predictor

    def describe(self) -> dict[str, Any]:
        """Return the full configuration, with a fingerprint of the user's own weights and code."""
        options = resolve_options(self.cls, self.options, self.name)
        own_files = [*self.trained_folder.glob("*.safetensors")] if self.trained_folder else []
        for weights in _local_weights(options).values():
            own_files += [*weights.rglob("*.safetensors"), *weights.glob("*.pt")] if weights.is_dir() else [weights]
        if not self.cls.__module__.startswith("genpd."):
            own_files.append(Path(inspect.getfile(self.cls)))
        return {"class_path": self.class_path, "init_args": options, "fingerprint": fingerprint(sorted(own_files))}

    def write_card(self, folder: Path, trained_on: Iterable[str]) -> None:
        """Write the file that makes `folder` a model."""
        options = resolve_options(self.cls, self.options, self.name)
        options |= {name: str(path.absolute()) for name, path in _local_weights(options).items()}
        card = {"class_path": self.class_path, "init_args": options, "train": dict(self.train)}
        write_json(folder / MODEL_FILE, {"format_version": MODEL_FORMAT, **card, "trained_on": sorted(trained_on)})


def find_model(model: str | PathLike[str]) -> ModelSpec:
    """Resolve what `--model` takes."""
    name = fspath(model)
    path = Path(name).expanduser()
    if is_preset("model", name):
        return _from_preset(name, path.stem, read_preset("model", name))
    if (path / MODEL_FILE).is_file():
        card = read_versioned_json(path / MODEL_FILE, MODEL_FORMAT)
        del card["format_version"]
        trained_on = frozenset(card.pop("trained_on", ()))
        spec = _from_preset(name, path.resolve().name, card)
        return replace(spec, trained_folder=path.resolve(), trained_on=trained_on)
    if path.suffix == ".py":
        raise InputError(f"Name the class in {name}, from its folder: --model {path.stem}.ClassName")
    if path.exists():
        raise InputError(
            f"{name} has no {MODEL_FILE}, so train.py did not write it. To use it as a model's weights: "
            f"--model NAME --model.weights {name}"
        )
    if re.fullmatch(r"\w+([.:]\w+)+", name):
        return ModelSpec(re.split(r"[.:]", name)[-1], name)
    raise InputError(f"Unknown model {name!r}. {_choices()}")


def load_predictor(model: str | PathLike[str], device: str | torch.device | None = None, **options: Any) -> Predictor:
    """Load a predictor, ready to predict.

    Args:
        model: A preset name, a YAML file, the import path of a class, or a folder that `train.py` wrote.
        device: Where it runs; by default CUDA where there is one.
        **options: The model's own options, such as `weights` or `steps`.
    """
    return find_model(model).with_options(options).build().load(device)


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
        "or the import path of a class."
    )
