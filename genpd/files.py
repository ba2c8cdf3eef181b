"""Writing files so that a kill or a full disk leaves the old version or the new one, never half of one."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from genpd.errors import InputError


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
