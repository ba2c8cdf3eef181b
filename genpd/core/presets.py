"""Finding and reading YAML presets, genpd's own and users'."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from genpd.core.errors import InputError

MAX_PRESET_BYTES = 1 << 20
MAX_EXPANDED_SIZE = 200_000  # values and their characters


class StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would silently keep the last, and aliases that multiply without bound."""

    def construct_document(self, node: yaml.Node) -> Any:
        pending, size = [node], 0
        while pending:  # this walks the document as its aliases spell it out, and so ends on a circular one too
            value = pending.pop().value
            size += 1 + len(value)
            if size > MAX_EXPANDED_SIZE:
                raise yaml.YAMLError("With its aliases written out it is too large for a preset.")
            if isinstance(value, list):
                pending += chain.from_iterable(item if isinstance(item, tuple) else (item,) for item in value)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a word", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} stands twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def preset_names(kind: str) -> list[str]:
    """List the presets of a kind: `model`, `data` or `experiment`."""
    entries = (files("genpd.configs") / kind).iterdir()
    return sorted(entry.name.removesuffix(".yaml") for entry in entries if entry.name.endswith(".yaml"))


def is_preset(kind: str, name: str) -> bool:
    """Whether `name` is a built-in preset, or is spelled like a YAML file."""
    return name in preset_names(kind) or name.lower().endswith((".yaml", ".yml"))


def read_preset(kind: str, name: str) -> dict[str, Any]:
    """Read a built-in preset by its name, or a YAML file by its path."""
    if not is_preset(kind, name):
        raise InputError(f"Unknown {kind} {name!r}. Choose from {', '.join(preset_names(kind))}, or give a YAML file.")
    return read_yaml(files("genpd.configs") / kind / f"{name}.yaml" if name in preset_names(kind) else name)


def read_yaml(name: str | Traversable) -> dict[str, Any]:
    """Read a small YAML file of `key: value` lines."""
    try:
        with (Path(name).expanduser() if isinstance(name, str) else name).open("rb") as stream:
            text = stream.read(MAX_PRESET_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    if len(text) > MAX_PRESET_BYTES:
        raise InputError(f"{name} is over 1 MiB, too large for a preset. Check the path.")
    try:
        content = yaml.load(text, StrictLoader)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply for a preset. Check the path.") from error
    except (yaml.YAMLError, ValueError) as error:  # such as a date that does not exist
        raise InputError(f"{name} is not valid YAML. Correct it and save it as UTF-8.\n{error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{name} must hold `key: value` lines, as the built-in presets do.")
    return content
