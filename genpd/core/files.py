"""Files that genpd keeps: written whole or not at all, versioned, and recognised by their content."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from genpd.core.errors import InputError

FINGERPRINT_BLOCK_BYTES = 1 << 16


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


def cache_folder() -> Path:
    """Return where results that can be recomputed are kept: `GENPD_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("GENPD_CACHE") or user_cache_path("genpd"))


def fingerprint(paths: Iterable[Path]) -> str:
    """Identify files by their sizes and by three blocks of each, so that a moved or renamed copy is recognised."""
    digest = hashlib.sha256()
    for path in paths:
        size_bytes = path.stat().st_size
        digest.update(str(size_bytes).encode())
        with path.open("rb") as stream:
            for offset in sorted({0, size_bytes // 2, max(0, size_bytes - FINGERPRINT_BLOCK_BYTES)}):
                stream.seek(offset)
                digest.update(stream.read(FINGERPRINT_BLOCK_BYTES))
    return digest.hexdigest()[:16]


def digest_of(content: Any) -> str:
    """Return a short hash of plain values."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]
