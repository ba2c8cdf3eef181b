"""What the commands that read footage have in common: models, data and where results go."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from genpd.core.errors import InputError
from genpd.core.options import INCIDENTAL, instantiate, plain_values
from genpd.core.presets import read_preset
from genpd.core.size import Size
from genpd.predictors import Predictor
from genpd.registry import ModelSpec, find_model
from genpd.reporting.wandb_settings import WandbSettings
from genpd.sources import DataSettings
from genpd.sources.discover import SYNTHETIC

SLOW_SIZE, FAST_SIZE = Size(256, 160), Size(512, 320)
RESOLVED = INCIDENTAL  # such a field counts by what it resolves to, so that two spellings are one run


@dataclass(frozen=True)
class Request:
    """A command's arguments.

    Attributes:
        models: What `--model` takes, for each model.
        sources: `synthetic`, or paths.
        sizes: The resolutions; empty for the models' default.
        options: Dotted options by their prefix, such as `{"model": {"steps": "4"}}`.
        out: The run's folder; None for one named by the configuration.
        seed: Decides all sampling.
        devices: GPUs or CPU processes on each node.
        device: `cpu`, `cuda` or `mps`; by default CUDA where there is one.
        wandb: How to log to W&B, if at all.
    """

    models: Sequence[str] = field(metadata=RESOLVED)
    sources: Sequence[str] = (SYNTHETIC,)
    sizes: Sequence[Size] = field(default=(), metadata=RESOLVED)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, metadata=RESOLVED)
    out: Path | None = field(default=None, metadata=INCIDENTAL)
    seed: int = 0
    devices: int | None = field(default=None, metadata=INCIDENTAL)
    wandb: WandbSettings | None = field(default=None, metadata=INCIDENTAL)
    device: str | None = field(default=None, metadata=RESOLVED)

    def resolved(self, **objects: Any) -> dict[str, Any]:
        """Return every field that decides a result, and the `objects` that the models and options resolved to."""
        sources = [one if one == SYNTHETIC else str(Path(one).expanduser().resolve()) for one in self.sources]
        return plain_values(self) | {"sources": sources} | plain_values(objects)

    def data_settings(self, preset: str, **defaults: Any) -> DataSettings:
        """Return the `--data.*` options over `defaults`, over a preset."""
        return instantiate(DataSettings, read_preset("data", preset) | defaults | self.section("data"), "--data")

    def section(self, prefix: str) -> dict[str, Any]:
        return dict(self.options.get(prefix, {}))

    def find_models(self, other_prefixes: Iterable[str]) -> list[ModelSpec]:
        """Resolve the models and give each its options, refusing any option that nothing takes.

        Args:
            other_prefixes: The command's dotted options that are not for models.
        """
        specs: list[ModelSpec] = []
        for model in dict.fromkeys(self.models):
            spec = find_model(model)
            if spec.name in (other.name for other in specs) or (spec.name == "persistence" and model != spec.name):
                spec = replace(spec, name=f"{spec.name} ({len(specs) + 1})")
            specs.append(spec)
        names = [spec.name for spec in specs]
        for prefix, options in self.options.items():
            if prefix not in ("model", *names, *other_prefixes):
                known = ", ".join(f"--{name}.*" for name in ("model", *names, *other_prefixes))
                raise InputError(f"Unknown option --{prefix}.{next(iter(options))}. This run takes {known}.")
        shared = self.section("model")
        for name in shared:
            require_option(specs, name)
        return [
            spec.with_options({key: shared[key] for key in shared if spec.has_option(key)} | self.section(spec.name))
            for spec in specs
        ]

    def sizes_for(self, predictors: Iterable[Predictor]) -> list[Size]:
        """Return the resolutions asked for, or the one that suits these predictors."""
        predictors = list(predictors)
        native = [predictor.native_size for predictor in predictors if predictor.native_size]
        default = SLOW_SIZE if any(predictor.slow for predictor in predictors) else FAST_SIZE
        return list(dict.fromkeys(self.sizes)) or native[:1] or [default]


def require_option(specs: Sequence[ModelSpec], name: str) -> None:
    """Refuse a model option that none of the models has."""
    if not any(spec.has_option(name) for spec in specs):
        known = "; ".join(f"{spec.name} takes {', '.join(spec.option_names) or 'none'}" for spec in specs)
        raise InputError(f"No chosen model has the option {name!r}: {known}.")
