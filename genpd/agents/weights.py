"""The agents' weights are found as the video models' are, but under options of their own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from genpd.core.digests import file_digest
from genpd.core.errors import InputError
from genpd.predictors.pretrained.source import Source, is_local, open_source

logger = logging.getLogger(__name__)


@contextmanager
def options_of(owner: str) -> Iterator[None]:
    """On the command line, make advice about a model's options name those of `owner` instead."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace("--model.", f"--{owner}.")) from error


def fetch_files(source: Source, files: Sequence[str]) -> None:
    """Make `files` local, saying so if that takes a download, or refuse a source that lacks one."""
    missing = [file for file in files if not (source.folder / file).is_file()]
    if absent := [file for file in missing if file not in source.sizes]:
        raise InputError(f"{source.name} has no {absent[0]}. Give a folder or a hub id that holds the whole model.")
    if not source.has(missing):
        logger.warning("Downloading %s from %s at %s.", ", ".join(missing), source.name, source.revision[:12])
    source.fetch(missing)


def load_network(reader: Any, name: str, revision: str | None, file: str, dtype: torch.dtype) -> tuple[Any, str]:
    """Load a model that is a config.json and one safetensors `file`. Returns it and the revision of its weights.

    Args:
        reader: Its class in transformers or diffusers.
        name: A folder or a hub id.
        revision: The hub's branch, tag or commit.
        file: The name of its weights.
        dtype: What it runs in.
    """
    source = open_source(name, revision)
    fetch_files(source, ["config.json", file])
    try:
        with _quiet_transformers():
            network, report = reader.from_pretrained(
                source.folder, dtype=dtype, local_files_only=True, use_safetensors=True, output_loading_info=True
            )
        if report["missing_keys"]:
            raise ValueError(f"{len(report['missing_keys'])} weights are missing")
    except Exception as error:  # these libraries have no error class in common
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{name} does not load as a {reader.__name__} ({reason}). Give one that is.") from error
    return network.eval(), file_digest(source.folder / file) if is_local(name) else source.revision


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide its table of unused weights, which is alarming and harmless. Missing ones are an error here."""
    from transformers.utils import logging as transformers_logging

    level = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(level)
