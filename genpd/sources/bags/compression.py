"""Files and messages that the recorder compressed with Zstandard."""

import os
import shutil
import sys
import tempfile
import weakref
from functools import lru_cache
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.files import replacing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = b"\x28\xb5\x2f\xfd"
KEPT_FILES = 16
ZstdError = zstd.ZstdError


def unpacked_message(data: bytes | memoryview) -> bytes | memoryview:
    """Return a ROS 2 message's plain bytes, which never start as Zstandard's do."""
    return zstd.decompress(data) if data[:4] == MAGIC else data


def unpacked_file(path: Path) -> Path:
    """Return `path` or, if it is compressed, a plain copy. The latest copies last until the process ends."""
    if path.suffix.lower() not in (".zstd", ".zst"):
        return path
    try:
        copy = _copy_of(path.absolute(), path.stat().st_mtime_ns)
        return copy.path if copy.path.exists() else copy.write()
    except (ZstdError, EOFError) as error:
        advice = f"Copy it again. `zstd -dc {path.name} > {path.stem}` unpacks what is left."
        raise InputError(f"{path} is not a readable bag: it is cut short or damaged. {advice}") from error
    except OSError as error:
        advice = f"Unpack it with `zstd -d {path.name}`, or set TMPDIR to a disk with room."
        raise InputError(f"{path} cannot be unpacked: {error.strerror}. {advice}") from error


class _Copy:
    def __init__(self, source: Path) -> None:
        self._source = source
        self.path = Path(tempfile.mkdtemp(prefix="genpd-")) / source.stem
        weakref.finalize(self, _remove, self.path.parent, os.getpid())

    def write(self) -> Path:
        with zstd.open(self._source) as packed, replacing(self.path) as scratch, scratch.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
        return self.path


@lru_cache(KEPT_FILES)
def _copy_of(path: Path, _changed_ns: int) -> _Copy:
    return _Copy(path)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a loader's worker, which shares it
        shutil.rmtree(folder, ignore_errors=True)
