"""Hashes of whole files. A large file is read once, and again only when the file system says that it changed."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

from genpd.core.files import recall, remember

LARGE_FILE_BYTES = 16 << 20
SETTLED_NS = 2 * 10**9  # a file system's clock may be this coarse, so a second write could leave the same times
UNREADABLE = "unreadable"


def file_digest(path: Path) -> str:
    """Return a hash of all of a file's bytes. A file that cannot be read is left for its reader to report."""
    try:
        found = path.stat()
        if any(abs(time.time_ns() - stamp) < SETTLED_NS for stamp in (found.st_mtime_ns, found.st_ctime_ns)):
            return _read_digest(path)
        # Unlike the modification time, the change time cannot be set back by `touch` or `cp -p`.
        return _settled_digest(str(path.absolute()), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
    except OSError:
        return UNREADABLE


@lru_cache(maxsize=1 << 14)
def _settled_digest(path: str, size_bytes: int, *stamps: int) -> str:
    if size_bytes < LARGE_FILE_BYTES:
        return _read_digest(Path(path))
    key = [path, size_bytes, *stamps]
    if not (digest := recall("digests", key)):
        remember("digests", key, digest := _read_digest(Path(path)))
    return digest


def _read_digest(path: Path) -> str:
    with path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
