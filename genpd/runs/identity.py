"""A run's identity: its options, and the content of all the code, weights and footage that they name."""

import hashlib
import os
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from genpd.core.digests import file_digest
from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.core.options import import_class, plain_values
from genpd.runs.code import SETTINGS_SUFFIXES, WEIGHTS_SUFFIXES, own_code, users_code
from genpd.sources import Drive
from genpd.sources.synthetic import SceneDrive

CONTENTS = "contents"
UNKNOWN = "unknown"  # weights that could not be had, and so decided no result
LIBRARIES = (
    "genpd",
    "torch",
    "torchvision",
    "torchmetrics",
    "lightning",
    "diffusers",
    "transformers",
    "peft",
    "ultralytics-opencv-headless",
    "opencv-python-headless",
    "av",
    "numpy",
)
MAX_NAMED_CHANGES = 4
MAX_NAMED_DRIVES = 100  # more share one digest, to keep `run.json` small


class Excerpt(Protocol):
    """Some frames of a drive, such as a window."""

    @property
    def drive(self) -> Drive: ...

    @property
    def indices(self) -> np.ndarray: ...


def identify(options: Any, excerpts: Iterable[Excerpt] = ()) -> dict[str, Any]:
    """Return all that decides a run's results: its options as plain values, and `contents`.

    Args:
        options: A config object, or a mapping of them. A mapping in it with a `class_path` stands for that class's
            code, and an option that names a file, or a folder of weights, stands for its bytes.
        excerpts: The footage that is scored or trained on.
    """
    config = plain_values(options)
    contents = own_code() | {f"the library {name}": version for name, version in library_versions().items()}
    for name, value in config.items():
        if name != "sources":
            contents |= dict(_named_contents(name, value))
    return config | {CONTENTS: contents | _footage(excerpts)}


def clip_digest(excerpt: Excerpt) -> str:
    """Identify a clip by its pictures' bytes and times, under any name or path."""
    return _frames_digest(excerpt.drive, excerpt.indices)


def library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that compute results."""
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Say in a line how two identities differ; it is empty if they do not."""
    if CONTENTS in new and CONTENTS not in old:
        return "an earlier version of genpd wrote it"
    before, after = old.get(CONTENTS, {}), new.get(CONTENTS, {})
    # Other options bring other contents with them, so the options are the cause to name.
    found = list(_option_changes({**old, CONTENTS: None}, {**new, CONTENTS: None})) or [
        f"{name} {'is gone' if name not in after else 'has changed' if name in before else 'is new'}"
        for name in before | after
        if before.get(name) != after.get(name) and UNKNOWN not in (before.get(name), after.get(name))
    ]
    more = [f"and {len(found) - MAX_NAMED_CHANGES} more"] * (len(found) > MAX_NAMED_CHANGES)
    return "; ".join(found[:MAX_NAMED_CHANGES] + more)


def _option_changes(old: Any, new: Any, where: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and (old.keys() == new.keys() or not where):
        for key in old | new:
            yield from _option_changes(old.get(key), new.get(key), f"{where}.{key}")
    elif digest_of(old) != digest_of(new) and old != new:  # NaN does not equal itself
        old, new = (str(list(value) if isinstance(value, dict) else value)[:120] for value in (old, new))
        yield f"{where[1:]}: {old} there, {new} now"


def _named_contents(name: str, value: Any, takes_folders: bool = False) -> Iterator[tuple[str, str]]:
    """Yield a label and a digest for all the code and files that an option names."""
    takes_folders = takes_folders or name == "init_args" or name.endswith(("weights", "folder"))
    if isinstance(value, dict):
        if isinstance(value.get("class_path"), str):
            yield from users_code(value["class_path"]).items()
            with suppress(InputError):  # a class inside a function has no import path
                yield from _hub_contents(import_class(value["class_path"]), value.get("init_args") or {})
        for key, inner in value.items():
            yield from _named_contents(key, inner, takes_folders)
    elif isinstance(value, list):
        for inner in value:
            yield from _named_contents(name, inner, takes_folders)
    elif isinstance(value, str) and value:
        path = os.path.expanduser(value)  # noqa: PTH111 (these three take any text, where Path's methods raise)
        if os.path.isfile(path):  # noqa: PTH113
            yield f"the file {value}", file_digest(Path(path))
        elif takes_folders and os.path.isdir(path):  # noqa: PTH112
            yield f"the folder {value}", _weights_digest(Path(path))


def _hub_contents(cls: type, options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a digest of the weights that a class says it takes from the hub. None are downloaded."""
    for name, revision in cls.hub_weights(options).items() if hasattr(cls, "hub_weights") else ():
        from genpd.predictors.pretrained.source import open_source

        if not os.path.exists(os.path.expanduser(name)):  # noqa: PTH110, PTH111
            try:
                yield f"the hub's {name}", open_source(name, revision).content
            except InputError:  # loading will report it
                yield f"the hub's {name}", UNKNOWN


def _weights_digest(root: Path) -> str:
    """Hash the weights and settings under a folder, without what a run keeps beside them."""
    digests, visited = {}, set[str]()
    for folder, children, files in os.walk(root, followlinks=True):
        is_run = "run.json" in files
        if (real := os.path.realpath(folder)) in visited or (is_run and visited):
            children.clear()
            continue
        visited.add(real)
        children[:] = [] if is_run else sorted(child for child in children if not child.startswith("."))
        for file in files:
            if file.endswith((*WEIGHTS_SUFFIXES, *SETTINGS_SUFFIXES, ".model")) and file != "run.json":
                digests[Path(folder, file).relative_to(root).as_posix()] = file_digest(Path(folder, file))
    return digest_of(digests)


def _footage(excerpts: Iterable[Excerpt]) -> dict[str, str]:
    clips = defaultdict(list)
    for excerpt in excerpts:
        clips[excerpt.drive].append(excerpt.indices)
    digests = {}
    for drive, parts in clips.items():
        frames, starts = np.unique(np.concatenate(parts)), sorted(int(part[0]) for part in parts)
        digests[f"the footage {drive.name}"] = digest_of(
            [_frames_digest(drive, frames), starts, _signals_digest(drive)]
        )
    return digests if len(digests) <= MAX_NAMED_DRIVES else {"the footage": digest_of(digests)}


def _frames_digest(drive: Drive, indices: np.ndarray) -> str:
    files = [file_digest(path) for path in drive.files(indices.tolist())] or drive.identity
    times_s = (drive.times_s[indices] - drive.times_s[0]).round(6)
    return digest_of([files, getattr(drive, "topic", None), indices.tolist(), times_s.tolist()], 16)


def _signals_digest(drive: Drive) -> str:
    digest = hashlib.sha256()
    if not isinstance(drive, SceneDrive):  # whose signals follow from its seed
        with suppress(InputError):  # the run reports a log that cannot be read
            for name, series in sorted(drive.signals.items()):
                digest.update(name.encode() + series.times_s.tobytes() + series.values.tobytes())
    return digest.hexdigest()
