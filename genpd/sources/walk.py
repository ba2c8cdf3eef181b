"""Going through folders, and listing all that is passed over."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from genpd.sources.drive import Skipped
from genpd.sources.frames import IMAGE_SUFFIXES
from genpd.sources.layouts import LAYOUTS
from genpd.sources.modality import modality_from_name, not_a_camera
from genpd.sources.splits import split_of
from genpd.sources.video import VIDEO_SUFFIXES

BAG_NAME = re.compile(r".*\.(?:bag(?:\.active)?|(?:db3|mcap)(?:\.zstd?)?)", re.IGNORECASE | re.DOTALL)
#: The card in a folder that genpd wrote, and a key that it has besides `format_version`.
GENPD_CARDS = {"run.json": "command", "model.json": "class_path"}
GENPD_FOLDERS = frozenset({"samples", "rollouts", "paper", "resume", "wandb"})
OWN_RESULTS = "holds genpd's own results. Name it to read the footage in it."
#: What lies beside footage, and could not be taken for any.
SIDECARS = re.compile(
    r"\.(?:txt|[ct]sv|jsonl?|ya?ml|xml|md|rst|pdf|html|log|ini|cfg|py|sh|ipynb|db|pkl|bin|pcd|ply|timestamps|srt|gpx"
    r"|catalog(?:_manifest)?|nmea|wav|thm|lrv|db3-shm|db3-wal|md5|sha256|safetensors|lock)"
)
#: Why a kind of file that may hold footage is not read.
UNREAD = {
    suffix: reason
    for suffixes, reason in {
        ".zip .tar .gz .tgz .bz2 .xz .7z .rar .zst .zstd": "Unpack it.",
        ".h5 .hdf5 .npy .npz .tfrecord .svo .svo2 .parquet": "Export its frames as PNG or JPEG, or as a video.",
        ".exr .dng .heic .avif .jxl .pfm .raw": "Convert such pictures to PNG or JPEG.",
        ".m3u8 .m3u": "It only lists a stream's parts. Join them with `ffmpeg -i FILE -c copy drive.mkv`.",
        ".sdp": "Relay its stream with `ffmpeg -protocol_whitelist file,udp,rtp -i FILE -c copy -f mpegts "
        "udp://127.0.0.1:5600`, and give that address.",
    }.items()
    for suffix in suffixes.split()
}


class Folder(NamedTuple):
    """A folder, and the names of its visible files by what they hold."""

    path: Path
    pictures: list[str]
    videos: list[str]
    bags: list[str]


def walk(root: Path, skipped: list[Skipped], is_camera_wanted: bool) -> Iterator[Folder]:
    """Yield each folder that may hold footage, following links, and add the rest to `skipped`."""

    def pass_over(path: Path, reason: str, is_damage: bool = False) -> None:
        skipped.append(Skipped(path.relative_to(root).as_posix(), reason, is_damage))

    def unreadable(error: OSError) -> None:
        path = Path(error.filename)
        pass_over(path, f"{path} cannot be read: {error.strerror}. Check its permissions.", is_damage=True)

    seen: set[tuple[str, str | None]] = set()
    for place, children, files in os.walk(root, onerror=unreadable, followlinks=True):
        folder = Path(place)
        visit = os.path.realpath(folder), split_of(folder)  # a link may give a folder its split
        has_results = any(_is_card(folder / name) for name in GENPD_CARDS if name in files)
        if is_output := has_results and folder != root:
            pass_over(folder, f"{folder} {OWN_RESULTS}")
        if visit in seen or is_output:
            children.clear()
            continue
        seen.add(visit)
        reasons = _unwanted(folder, children, is_camera_wanted)
        if has_results:  # which were written among the footage
            reasons |= {child: f"{folder / child} {OWN_RESULTS}" for child in GENPD_FOLDERS.intersection(children)}
        children[:] = sorted(set(children) - reasons.keys())
        by_suffix = defaultdict(list)
        for file in sorted(files):
            if file[0] != ".":
                by_suffix[suffix_of(file)].append(file)
        found = Folder(folder, [], [], [])
        for suffix, names in by_suffix.items():
            if suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
                (found.pictures if suffix in IMAGE_SUFFIXES else found.videos).extend(names)
            elif not SIDECARS.fullmatch(suffix):
                found.bags.extend(filter(BAG_NAME.fullmatch, names))
                reasons |= _unread(folder, suffix, [name for name in names if not BAG_NAME.fullmatch(name)])
        for name, reason in sorted(reasons.items()):
            if reason:
                pass_over(folder / name, reason)
        yield found


def suffix_of(file: str) -> str:
    """Return a name's lower-case suffix, or nothing."""
    _, dot, suffix = file.rpartition(".")
    return dot and f".{suffix.lower()}"


def _unwanted(folder: Path, children: list[str], is_camera_wanted: bool) -> dict[str, str | None]:
    reasons: dict[str, str | None] = {}
    for child in children:
        if child.startswith((".", "__MACOSX", "__pycache__")):
            is_listed = child[0] == "." and _holds_footage(folder / child)
            reasons[child] = f"{folder / child} is hidden. Name it to read it." if is_listed else None
        elif is_camera_wanted and (what := modality_from_name(child, is_whole=True)):
            reasons[child] = not_a_camera(folder / child, what)
    for layout in LAYOUTS:
        for child, reason in layout.passes_over(children).items():
            reasons[child] = reason and f"{folder / child} {reason}. Name it alone to read it all the same."
    return reasons


def _holds_footage(folder: Path) -> bool:
    return any(suffix_of(name) in IMAGE_SUFFIXES | VIDEO_SUFFIXES for name in next(os.walk(folder), ("", [], []))[2])


def _unread(folder: Path, suffix: str, names: list[str]) -> dict[str, str | None]:
    names = [name for name in names if not name.upper().startswith(("README", "LICEN", "MAKEFILE"))]
    if not names:
        return {}
    first = folder / names[0]
    if first.is_symlink() and not first.exists():
        return {names[0]: f"{first} is a link to nothing. Mount or restore what it led to."}
    others = f", nor are {len(names) - 1} more like it" if len(names) > 1 else ""
    return {names[0]: f"{first} is not read{others}. {UNREAD.get(suffix, 'If it is a video, name it to read it.')}"}


def _is_card(path: Path) -> bool:
    try:
        card = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(card, dict) and {"format_version", GENPD_CARDS[path.name]} <= card.keys()
