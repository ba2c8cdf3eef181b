"""Results that can be recomputed, kept between runs."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from genpd.core.files import digest_of, write_json


def cache_folder() -> Path:
    """Return `GENPD_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("GENPD_CACHE") or user_cache_path("genpd"))


def read_cache(kind: str, key: Any) -> Any:
    """Return what `write_cache` kept under plain values `key`, or None."""
    with suppress(OSError, ValueError):
        return json.loads(_cache_file(kind, key).read_bytes())
    return None


def write_cache(kind: str, key: Any, content: Any) -> None:
    """Keep plain values in the cache, if it can be written."""
    with suppress(OSError):
        write_json(_cache_file(kind, key), content)


def _cache_file(kind: str, key: Any) -> Path:
    return cache_folder() / kind / f"{digest_of(key, 32)}.json"
