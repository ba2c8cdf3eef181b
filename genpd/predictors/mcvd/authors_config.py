"""Reads the `config.yml` that the authors' code keeps beside its checkpoints."""

from pathlib import Path
from typing import Any

import yaml

from genpd.core.errors import InputError
from genpd.core.presets import StrictLoader
from genpd.predictors.mcvd.architecture import COLOURS, MAX_CHANNELS, Architecture
from genpd.predictors.mcvd.schedule import CLEANEST_BETA, LABELS, NOISIEST_BETA

CONFIG_FILE = "config.yml"
MAX_CONFIG_BYTES = 2**20
ADVICE = f"Use the {CONFIG_FILE} that came with the checkpoint."
#: Settings that change the model in ways that no released Cityscapes model uses, with the one value supported.
FIXED_SETTINGS = {
    "data.channels": COLOURS,
    "data.logit_transform": False,
    "data.rescaled": True,
    "model.arch": "unetmore",
    "model.cond_emb": False,
    "model.gamma": False,
    "model.noise_in_cond": False,
    "model.num_classes": LABELS,
    "model.output_all_frames": False,
    "model.sigma_begin": NOISIEST_BETA,
    "model.sigma_dist": "linear",
    "model.sigma_end": CLEANEST_BETA,
    "model.time_conditional": True,
}
DIFFUSION_VERSIONS = ("DDPM", "DDIM", "FPNDM")  # samplers of one training objective, which SMLD does not share
ONE_HEAD = -1


class _Loader(StrictLoader):
    """Also reads the tuples that the authors' command-line overrides leave."""

    def construct_tuple(self, node: Any) -> list[Any]:
        return self.construct_sequence(node)


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_tuple)


def read_architecture(path: Path) -> Architecture:
    """Return the network that the file describes, or refuse a model that cannot be used to predict."""
    settings = _read_settings(path)
    try:
        _check_supported(settings)
        return _architecture(settings)
    except KeyError as error:
        raise InputError(f"{path} has no {error.args[0]}. {ADVICE}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_settings(path: Path) -> dict[str, Any]:
    """Return the file's settings under names such as `model.ngf`."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise yaml.YAMLError(f"it is larger than {MAX_CONFIG_BYTES} bytes")
        content = yaml.load(path.read_bytes(), _Loader)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read ({' '.join(str(error).split())[:200]}). {ADVICE}") from error
    sections = content if isinstance(content, dict) else {}
    return {
        f"{name}.{key}": value
        for name, section in sections.items()
        if isinstance(section, dict)
        for key, value in section.items()
    }


def _check_supported(settings: dict[str, Any]) -> None:
    for name, supported in FIXED_SETTINGS.items():
        if settings.get(name, supported) != supported:
            raise InputError(f"{name} is {settings[name]!r}, not {supported!r}. Correct it, or use another model.")
    version = settings.get("model.version", "DDPM")
    if str(version).upper() not in DIFFUSION_VERSIONS:
        raise InputError(f"model.version is {version!r}, and only DDPM is supported. Use another model.")
    if settings.get("data.num_frames_future") and not settings.get("data.prob_mask_future"):
        raise InputError("this model always saw future frames, so it can only interpolate. Use a prediction model.")


def _architecture(settings: dict[str, Any]) -> Architecture:
    def read(name: str, kind: type, default: Any = None) -> Any:
        value = settings[name] if default is None else settings.get(name, default)
        if type(value) is not kind or (isinstance(value, list) and any(type(item) is not int for item in value)):
            wanted = {int: "a whole number", bool: "true or false", list: "a list of whole numbers"}[kind]
            raise InputError(f"{name} must be {wanted}, not {str(value)[:40]!r}. {ADVICE}")
        return value

    image_size, multipliers = read("data.image_size", int), read("model.ch_mult", list)
    attention_widths, head_channels = read("model.attn_resolutions", list), read("model.n_head_channels", int)
    return Architecture(
        image_size=image_size,
        past_frames=read("data.num_frames_cond", int),
        block_frames=read("data.num_frames", int),
        future_frames=read("data.num_frames_future", int, default=0),
        channels=read("model.ngf", int),
        multipliers=multipliers,
        blocks_per_level=read("model.num_res_blocks", int),
        attention_levels=tuple(level for level in range(len(multipliers)) if image_size >> level in attention_widths),
        head_channels=MAX_CHANNELS if head_channels == ONE_HEAD else head_channels,
        spade_channels=read("model.spade_dim", int) if read("model.spade", bool, default=False) else 0,
    )
