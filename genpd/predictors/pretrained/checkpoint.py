"""The parts of a diffusers pipeline: which files they need, and loading them strictly.

Classes are those of diffusers and transformers, and only safetensors are read: a checkpoint cannot run code.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, NamedTuple

import torch

from genpd.core.errors import InputError
from genpd.predictors.pretrained.memory import describe_fit, require_room
from genpd.predictors.pretrained.source import Source

WEIGHTS_NAME = re.compile(r"(diffusion_pytorch_)?model(\.fp16)?(-\d+-of-\d+)?(\.fp16)?\.safetensors")
SETTINGS_SUFFIXES = (".json", ".model", ".txt", ".jinja")
# With none of these, a tokenizer loads and knows no word.
VOCABULARIES = ("tokenizer.json", "spiece.model", "tokenizer.model", "vocab.json", "vocab.txt")
TEXT_PARTS = ("tokenizer", "text_encoder")

logger = logging.getLogger(__name__)


class Part(NamedTuple):
    """One subfolder of a pipeline.

    Attributes:
        class_path: The class that reads it.
        dtype: What it runs in; None for a part without weights, such as a tokenizer.
        in_single_file: Whether the makers' single-file checkpoints hold it.
    """

    class_path: str
    dtype: torch.dtype | None = None
    in_single_file: bool = False


class Checkpoint:
    """A pipeline's parts, taken from `weights`, or from `pipeline` where `weights` is a single file without them."""

    def __init__(self, parts: Mapping[str, Part], weights: Source, pipeline: Source) -> None:
        self.parts, self.weights, self.pipeline = parts, weights, pipeline

    def files(self, names: Iterable[str]) -> dict[Source, set[str]]:
        """Return the files that the named parts need, or refuse a checkpoint that lacks one."""
        files: dict[Source, set[str]] = defaultdict(set)
        for name in names:
            part = self.parts[name]
            settings = {file for file in self._files_in(name) if file.endswith(SETTINGS_SUFFIXES)}
            needed = ("/config.json",) if part.dtype else VOCABULARIES if "tokenizer" in name else SETTINGS_SUFFIXES
            if not any(file.endswith(needed) for file in settings):
                raise InputError(
                    f"{self.pipeline.name} has no {name}/, or only part of it. Give a complete diffusers pipeline, "
                    f"with the folders {', '.join(self.parts)}."
                )
            files[self.pipeline] |= settings
            if part.dtype:
                source, tensors = self._tensor_files(name)
                files[source].update(tensors)
        return files

    def memory_bytes(self, names: Iterable[str]) -> int:
        """Return what the named parts will take once loaded. Only file headers are read."""
        itemsizes = {}
        for name in names:
            if dtype := self.parts[name].dtype:
                source, files = self._tensor_files(name)
                itemsizes.update({(source, file): dtype.itemsize for file in files})
        return sum(source.count_parameters(file) * itemsize for (source, file), itemsize in itemsizes.items())

    def fetch(self, names: list[str], device: torch.device) -> None:
        """Make the named parts local, after saying who published them, how large they are and whether they fit."""
        files = self.files(names)
        resident_bytes = self.memory_bytes(name for name in names if name not in TEXT_PARTS)
        text_bytes = self.memory_bytes(name for name in names if name in TEXT_PARTS)
        downloads = [source.describe_download(wanted) for source, wanted in files.items() if not source.has(wanted)]
        if downloads:
            logger.warning("To download: %s. %s", "; ".join(downloads), describe_fit(resident_bytes, device))
        require_room(max(resident_bytes, text_bytes), device)
        for source, wanted in files.items():
            source.fetch(wanted)

    def load(self, name: str) -> Any:
        """Load a fetched part onto the CPU. No weight may be left at its random initial value."""
        part, folder = self.parts[name], self.pipeline.folder / name
        reader = resolve_name(part.class_path)
        origin = self._tensor_files(name)[0].name if part.dtype else self.pipeline.name
        try:
            if not part.dtype:
                return reader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
            if hasattr(reader, "load_config"):  # diffusers would build any class from any configuration
                found = reader.load_config(folder).get("_class_name")
                if found != reader.__name__:
                    raise ValueError(f"it is a {found}")
            with _no_loading_bar():
                model, missing = self._load_model(name, reader)
            if missing:
                raise ValueError(f"{len(missing)} weights are missing, such as {min(missing)}")
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(
                f"The {name} of {origin} does not load as a {reader.__name__} ({reason}). "
                "Check that `model.weights` is complete and is for this model."
            ) from error
        return model.eval().requires_grad_(False)

    def _load_model(self, name: str, reader: Any) -> tuple[Any, list[str]]:
        source, files = self._tensor_files(name)
        options = {"dtype": self.parts[name].dtype, "local_files_only": True}
        if source.single_file:
            path = source.folder / source.single_file
            model = reader.from_single_file(str(path), config=str(self.pipeline.folder), subfolder=name, **options)
            return model, [key for key, weight in model.named_parameters() if weight.is_meta]
        variant = "fp16" if ".fp16" in files[0] else None
        model, report = reader.from_pretrained(
            source.folder / name, variant=variant, use_safetensors=True, output_loading_info=True, **options
        )
        return model, list(report["missing_keys"])

    def _files_in(self, name: str) -> list[str]:
        return [file for file in self.pipeline.sizes if file.rpartition("/")[0] == name]

    def _tensor_files(self, name: str) -> tuple[Source, list[str]]:
        part, single_file = self.parts[name], self.weights.single_file
        if single_file and part.in_single_file:
            if single_file not in self.weights.sizes:
                raise InputError(f"{self.weights.name} has no file {single_file}. Check `model.weights`.")
            return self.weights, [single_file]
        files = [file for file in self._files_in(name) if WEIGHTS_NAME.fullmatch(file.rpartition("/")[2])]
        if not files:
            raise InputError(
                f"{self.pipeline.name} has no safetensors weights in {name}/. Download them again, or convert them: "
                "other formats can run code, and are not read."
            )
        wants_half = part.dtype != torch.float32
        return self.pipeline, [file for file in files if (".fp16" in file) == wants_half] or files


@contextmanager
def _no_loading_bar() -> Iterator[None]:
    """Keep transformers from drawing over the run's own progress bar."""
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)
