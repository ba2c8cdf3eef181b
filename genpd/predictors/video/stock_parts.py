"""The parts of any diffusers pipeline, from its `model_index.json`. It may name only classes of those libraries."""

import json
from collections.abc import Collection
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import nn

from genpd.core.errors import InputError
from genpd.predictors.pretrained.checkpoint import Part
from genpd.predictors.pretrained.source import Source

INDEX_FILE = "model_index.json"
FLOAT32_CLASSES = ("AutoencoderKLWan",)  # its makers run it so, and its pipelines cast around it


class Layout(NamedTuple):
    """A pipeline's class, the parts to load for it, and its constructor's other arguments."""

    pipeline_class: Any
    parts: dict[str, Part]
    settings: dict[str, Any]


def read_layout(
    source: Source, class_name: str | None, dtype: torch.dtype, float32_parts: Collection[str] | None
) -> Layout:
    """Read what a pipeline is made of.

    Args:
        source: Its files.
        class_name: The class in diffusers, instead of the one that it was saved as.
        dtype: What its networks run in.
        float32_parts: The parts that stay in float32; None for those known to need it.
    """
    import diffusers

    if INDEX_FILE in source.sizes:
        source.fetch([INDEX_FILE])
    try:
        index = dict(json.loads((source.folder / INDEX_FILE).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{source.name} has no sound {INDEX_FILE}. Give a whole diffusers pipeline.") from error
    class_name = str(class_name or index.get("_class_name")).removeprefix("diffusers.")
    pipeline_class = getattr(diffusers, class_name, None)
    if not (isinstance(pipeline_class, type) and issubclass(pipeline_class, diffusers.DiffusionPipeline)):
        raise InputError(
            f"diffusers {diffusers.__version__} has no pipeline {class_name}. Upgrade it, or correct that."
        )
    layout = Layout(pipeline_class, {}, {})
    for name, entry in index.items():
        if name.startswith("_"):
            continue
        if not (isinstance(entry, list) and len(entry) == 2 and all(isinstance(word, str) for word in entry)):
            layout.settings[name] = None if entry == [None, None] else entry
            continue
        path, found = _library_class(source, *entry)
        is_exact = found.__name__ in FLOAT32_CLASSES if float32_parts is None else name in float32_parts
        runs_in = torch.float32 if is_exact else dtype
        layout.parts[name] = Part(path, runs_in if issubclass(found, nn.Module) else None)
    return layout


def _library_class(source: Source, library: str, name: str) -> tuple[str, type]:
    module = library if library in ("diffusers", "transformers") else f"diffusers.pipelines.{library}"
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError):
        found = None
    if not (isinstance(found, type) and hasattr(found, "from_pretrained")) or name.startswith("AutoModel"):
        raise InputError(
            f"{source.name} needs {library}.{name}, which is in neither diffusers nor transformers. "
            "Upgrade them: genpd runs no code from a checkpoint."
        )
    return f"{module}.{name}", found
