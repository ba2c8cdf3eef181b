"""Where weights are kept: a local folder or file, or a repository on the Hugging Face hub."""

import logging
import math
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants
from safetensors import SafetensorError, safe_open

from genpd.core.cache import read_cache, write_cache
from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.predictors.pretrained.hub import ask_hub, brief

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<file>.+\.safetensors))?")
HUB_SCHEME = "hf://"
HUB_TIMEOUT_S = 10
GB = 1e9
#: What a pipeline or a lone network is read from, unlike its README, its samples or single files beside it.
MODEL_FILE = re.compile(r".+/.+\.(safetensors|json|model|txt)|model_index\.json|config\.json|\w*model\.safetensors")
#: A folder of one of these names holds downloads, and hides none of that publisher's other models.
PUBLISHERS = frozenset(
    {"Wan-AI", "Lightricks", "stabilityai", "engineerA314", "alibaba-pai", "facebook", "lllyasviel", "nvidia"}
    | {"stable-diffusion-v1-5", "THUDM", "zai-org", "tencent", "hunyuanvideo-community"}
)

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
        versions: For each file, a text that changes when it does. On the hub it is the name of its cached blob.
    """

    name: str
    revision: str
    folder: Path
    sizes: dict[str, int]
    single_file: str | None = None
    branch: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def content(self) -> str:
        """A digest of the model's files. Unlike `revision`, it outlasts a commit that leaves them alone."""
        files = [self.single_file] if self.single_file else filter(MODEL_FILE.fullmatch, self.versions)
        return digest_of({file: self.versions.get(file) for file in files})

    def has(self, files: Collection[str]) -> bool:
        """Tell whether all of `files` are on this machine, if only from another commit."""
        return all(self._on_disk(file) for file in files)

    def _on_disk(self, file: str) -> Path | None:
        places = [self.folder / file]
        if self.branch:
            places.append(self.folder.parents[1] / "blobs" / self.versions[file])
        return next((place for place in places if place.exists()), None)

    def missing_bytes(self, files: Collection[str]) -> int:
        """Return how much of `files` has yet to be downloaded, as far as the hub says."""
        return sum(self.sizes[file] for file in files if not self._on_disk(file))

    def describe_download(self, files: Collection[str]) -> str:
        """Say how much would be downloaded, and from whom."""
        amount = f"{size / GB:.1f} GB" if (size := self.missing_bytes(files)) else "files of unreported size"
        return f"{amount} from {self.name} at {self.revision[:12]}, published by {self.name.split('/')[0]}"

    def count_parameters(self, file: str) -> int:
        """Count the numbers in a safetensors file, from its header alone."""
        if not (path := self._on_disk(file)):
            request = partial(hub.HfApi().parse_safetensors_file_metadata, self.name, file, revision=self.revision)
            return sum(ask_hub(self.name, request).parameter_count.values())
        try:
            with safe_open(path, "pt") as tensors:
                return sum(math.prod(tensors.get_slice(key).get_shape()) for key in tensors.offset_keys())
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Download it again.") from error

    def fetch(self, files: Collection[str]) -> None:
        """Download those of `files` that are not in `folder` yet."""
        if all((self.folder / file).exists() for file in files):
            return
        needed = self.missing_bytes(files)
        disk = next(folder for folder in self.folder.parents if folder.exists())
        if needed > (free := shutil.disk_usage(disk).free):
            raise InputError(
                f"{self.name} needs {needed / GB:.1f} GB, and {disk} has {free / GB:.1f} GB free. "
                "Make room, or set HF_HOME to a larger disk."
            )
        # Files that an earlier commit brought are linked too, or the cache would lack them when it is used offline.
        wanted = sorted({*files, *filter(self._on_disk, self.sizes)})
        # Asking by branch makes the cache remember the branch's commit, which is what offline use looks up.
        request = partial(hub.snapshot_download, self.name, revision=self.branch, allow_patterns=wanted)
        if Path(str(ask_hub(self.name, request))).name != self.revision:
            raise InputError(f"{self.name} changed during the download. Run again, or pin `model.revision`.")


def is_local(name: str) -> bool:
    """Tell a path from a hub id, without the network, and refuse what is neither."""
    path = Path(name).expanduser()
    if name and (path.is_dir() or (path.is_file() and path.suffix == ".safetensors")):
        return True
    if path.is_file():
        raise InputError(f"{name} is not a .safetensors file, and other formats can run code. Convert it first.")
    match = HUB_NAME.fullmatch(name.removeprefix(HUB_SCHEME))
    if not match or match["repository"].endswith(".safetensors"):
        raise InputError(
            f"There are no weights at {name!r}. "
            "Give a diffusers pipeline folder, a .safetensors file, or a hub id such as owner/name."
        )
    owner = name.partition("/")[0]
    is_publisher = owner in PUBLISHERS or any(Path(constants.HF_HUB_CACHE).glob(f"models--{owner}--*"))
    if not is_publisher and Path(owner).is_dir():  # most likely a mistyped path, which is not for the hub to see
        raise InputError(f"There are no weights at {name!r}. Check the path; for the hub's, write {HUB_SCHEME}{name}.")
    return False


def open_source(name: str, revision: str | None) -> Source:
    """List a folder, a file, `owner/name` or `owner/name/file.safetensors`. Nothing is downloaded."""
    if is_local(name):
        return _open_local(Path(name).expanduser().absolute())  # not resolved: a link's target may have no suffix
    owner, repository, *file = name.removeprefix(HUB_SCHEME).split("/")
    return _open_hub(f"{owner}/{repository}", revision or "main", "/".join(file) or None)


def weights_option(options: Mapping[str, Any], name: str = "weights", pin: str = "revision") -> dict[str, str | None]:
    """Return what the option `name` holds, if anything, with the revision that the option `pin` holds."""
    return {options[name]: options.get(pin)} if options.get(name) else {}


def _list(folder: Path, *patterns: str) -> dict[str, int]:
    paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths}


def _open_local(path: Path) -> Source:
    folder, file = (path, None) if path.is_dir() else (path.parent, path.name)
    sizes = {file: path.stat().st_size} if file else _list(folder, "*/*")
    stats = {name: (folder / name).stat() for name in sizes}
    state = digest_of({name: (found.st_size, found.st_mtime_ns, found.st_ctime_ns) for name, found in stats.items()})
    return Source(str(path), f"local-{state}", folder, sizes, file, versions=dict.fromkeys(sizes, state))


def _open_hub(name: str, branch: str, file: str | None) -> Source:
    cache = Path(constants.HF_HUB_CACHE).absolute() / f"models--{name.replace('/', '--')}"
    request = partial(hub.HfApi().model_info, name, revision=branch, files_metadata=True, timeout=HUB_TIMEOUT_S)
    try:
        info = ask_hub(name, request)
    except InputError as error:
        pointer = cache / "refs" / branch
        commit = pointer.read_text().strip() if pointer.is_file() else branch
        folder = cache / "snapshots" / commit
        if not folder.is_dir():
            raise
        logger.warning("Using the cached %s at %s, without the hub (%s).", name, commit, brief(error.__cause__))
        sizes = _list(folder, "**/*")
        versions = read_cache("hub", [name, commit]) or dict.fromkeys(sizes, commit)
        return Source(name, commit, folder, sizes, file, versions=versions)
    commit, siblings = str(info.sha), info.siblings or ()
    sizes = {sibling.rfilename: sibling.size or 0 for sibling in siblings}
    versions = {one.rfilename: (one.lfs.sha256 if one.lfs else one.blob_id) or commit for one in siblings}
    write_cache("hub", [name, commit], versions)
    return Source(name, commit, cache / "snapshots" / commit, sizes, file, branch, versions)
