"""Files that genpd keeps: written whole or not at all, never over what the user has, and versioned."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from genpd.core.errors import InputError, OutputExistsError


def check_output(path: Path, inputs: Iterable[str | Path] = (), overwrite: bool = False) -> None:
    """Refuse to write a file where that would lose something, or cannot work. Call it before the work.

    Args:
        path: The file to be written.
        inputs: The files that the work reads. None is ever replaced, under any name or link.
        overwrite: Whether the user asked to replace an existing file.
    """
    try:
        found = path.stat()
    except FileNotFoundError:
        folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to {path}: {folder} is not writable. Choose another path.") from None
        return
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another path.") from error
    for source in inputs:
        try:
            is_input = os.path.samestat(found, Path(source).expanduser().stat())
        except OSError:  # a camera's address, or the built-in scenes
            continue
        if is_input:
            raise InputError(f"{path} is an input, and writing it would destroy it. Choose another path.")
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file.")
    if not overwrite:
        raise OutputExistsError(f"{path} already exists. Choose another path.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Replace `path` with `content` as indented JSON."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_versioned_json(path: Path, newest_version: int) -> dict[str, Any]:
    """Read a file that genpd wrote, refusing one from a later format than `newest_version`."""
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > newest_version
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or was not written by genpd ({error!r}). Restore it.") from error
    if is_newer:
        raise InputError(f"{path} has format {content['format_version']}, from a newer genpd. Upgrade genpd.")
    return content


def digest_of(content: Any, length: int = 10) -> str:
    """Return a short hash of plain values."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:length]
