"""Where weights are kept: a local folder or file, or a repository on the Hugging Face hub."""

import logging
import math
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

import huggingface_hub as hub
from huggingface_hub import constants, errors
from safetensors import SafetensorError, safe_open

from genpd.core.errors import InputError
from genpd.core.files import digest_of

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<file>.+\.safetensors))?")
HUB_TIMEOUT_S = 10
GB = 1e9
LOCAL_ADVICE = "or give a local copy with --model.weights FOLDER"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Source:
    """The files of a pipeline, at one revision.

    Attributes:
        name: A path, or a hub id.
        revision: The commit; for local files, a digest of their names, sizes and times.
        folder: Where the files are, or will be once fetched.
        sizes: Bytes by relative path; 0 where a mirror of the hub does not say.
        single_file: The one file that was named, if it was not a whole pipeline.
        branch: The revision that was asked of the hub; None if nothing can be fetched.
    """

    name: str
    revision: str
    folder: Path
    sizes: dict[str, int]
    single_file: str | None = None
    branch: str | None = None

    def has(self, files: Collection[str]) -> bool:
        """Tell whether all of `files` are in `folder`."""
        return all((self.folder / file).exists() for file in files)

    def missing_bytes(self, files: Collection[str]) -> int:
        """Return how much of `files` has yet to be downloaded, as far as the hub says."""
        return sum(self.sizes[file] for file in files if not (self.folder / file).exists())

    def describe_download(self, files: Collection[str]) -> str:
        """Say how much would be downloaded, and from whom."""
        amount = f"{size / GB:.1f} GB" if (size := self.missing_bytes(files)) else "files of unreported size"
        return f"{amount} from {self.name} at {self.revision[:12]}, published by {self.name.split('/')[0]}"

    def count_parameters(self, file: str) -> int:
        """Count the numbers in a safetensors file, from its header alone."""
        path = self.folder / file
        if not path.exists():
            with _hub_errors(self.name):
                header = hub.HfApi().parse_safetensors_file_metadata(self.name, file, revision=self.revision)
            return sum(header.parameter_count.values())
        try:
            with safe_open(path, "pt") as tensors:
                return sum(math.prod(tensors.get_slice(key).get_shape()) for key in tensors.offset_keys())
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Download it again.") from error

    def fetch(self, files: Collection[str]) -> None:
        """Download those of `files` that are not in `folder` yet."""
        if self.has(files):
            return
        needed = self.missing_bytes(files)
        disk = next(folder for folder in self.folder.parents if folder.exists())
        if needed > (free := shutil.disk_usage(disk).free):
            raise InputError(
                f"{self.name} needs {needed / GB:.1f} GB, and {disk} has {free / GB:.1f} GB free. "
                "Make room, or set HF_HOME to a larger disk."
            )
        with _hub_errors(self.name):
            # Asking by branch makes the cache remember the branch's commit, which is what offline use looks up.
            fetched = hub.snapshot_download(self.name, revision=self.branch, allow_patterns=sorted(files))
        if Path(fetched).name != self.revision:
            raise InputError(f"{self.name} changed during the download. Run again, or pin --model.revision.")


def is_local(name: str) -> bool:
    """Tell a path from a hub id, without the network, and refuse what is neither."""
    path = Path(name).expanduser()
    if name and (path.is_dir() or (path.is_file() and path.suffix == ".safetensors")):
        return True
    if path.is_file():
        raise InputError(f"{name} is not a .safetensors file, and other formats can run code. Convert it first.")
    match = HUB_NAME.fullmatch(name)
    if not match or Path(path.parts[0]).is_dir() or match["repository"].endswith(".safetensors"):
        raise InputError(
            f"There are no weights at {name!r}. "
            "Give a diffusers pipeline folder, a .safetensors file, or a hub id such as owner/name."
        )
    return False


def open_source(name: str, revision: str | None) -> Source:
    """List a folder, a file, `owner/name` or `owner/name/file.safetensors`. Nothing is downloaded."""
    if is_local(name):
        return _open_local(Path(name).expanduser().absolute())  # not resolved: a link's target may have no suffix
    owner, repository, *file = name.split("/")
    return _open_hub(f"{owner}/{repository}", revision or "main", "/".join(file) or None)


def _list(folder: Path, *patterns: str) -> dict[str, int]:
    paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths}


def _open_local(path: Path) -> Source:
    folder, file = (path, None) if path.is_dir() else (path.parent, path.name)
    sizes = {file: path.stat().st_size} if file else _list(folder, "*/*")
    state = {name: (size, (folder / name).stat().st_mtime_ns) for name, size in sizes.items()}
    return Source(str(path), f"local-{digest_of(state)}", folder, sizes, file)


def _open_hub(name: str, branch: str, file: str | None) -> Source:
    cache = Path(constants.HF_HUB_CACHE).absolute() / f"models--{name.replace('/', '--')}"
    try:
        with _hub_errors(name):
            info = hub.HfApi().model_info(name, revision=branch, files_metadata=True, timeout=HUB_TIMEOUT_S)
    except InputError as error:
        pointer = cache / "refs" / branch
        commit = pointer.read_text().strip() if pointer.is_file() else branch
        folder = cache / "snapshots" / commit
        if not folder.is_dir():
            raise
        logger.warning("Using the cached %s at %s, without the hub (%s).", name, commit, _brief(error.__cause__))
        return Source(name, commit, folder, _list(folder, "**/*"), file)
    sizes = {sibling.rfilename: sibling.size or 0 for sibling in info.siblings or ()}
    return Source(name, str(info.sha), cache / "snapshots" / str(info.sha), sizes, file, branch)


def _brief(error: BaseException | None) -> str:
    return shorten((str(error).strip() or type(error).__name__).splitlines()[0].partition(". ")[0], 240)


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(
            f"{name} is gated. Accept its licence at https://huggingface.co/{name}, then run `hf auth login` "
            "or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{name} has no such revision. Check --model.revision.") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"{name} is not on the hub, or is private. Check the name, run `hf auth login`, {LOCAL_ADVICE}."
        ) from error
    except Exception as error:  # the hub's transports have no error class in common
        raise InputError(
            f"{name} could not be fetched from the hub ({_brief(error)}). "
            f"Check the connection and HF_HUB_OFFLINE, {LOCAL_ADVICE}."
        ) from error
