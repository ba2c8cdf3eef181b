"""Hashes of files. A large file is read once, and again only when the file system says that it changed."""

import hashlib
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from genpd.core.cache import read_cache, write_cache

LARGE_FILE_BYTES = 16 << 20
SETTLED_NS = 2 * 10**9  # a file system's clock may be this coarse, so a second write could leave the same times
UNREADABLE = "unreadable"
FINGERPRINT_BLOCK_BYTES = 1 << 16


def fingerprint(paths: Iterable[Path]) -> str:
    """Recognise files by their sizes and three blocks of each. It is quick, and misses a change elsewhere."""
    digest = hashlib.sha256()
    for path in paths:
        size_bytes = path.stat().st_size
        digest.update(str(size_bytes).encode())
        with path.open("rb") as stream:
            for offset in sorted({0, size_bytes // 2, max(0, size_bytes - FINGERPRINT_BLOCK_BYTES)}):
                stream.seek(offset)
                digest.update(stream.read(FINGERPRINT_BLOCK_BYTES))
    return digest.hexdigest()[:16]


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
    if not (digest := read_cache("digests", key)):
        write_cache("digests", key, digest := _read_digest(Path(path)))
    return digest


def _read_digest(path: Path) -> str:
    with path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
