"""The `train`, `val` and `test` that the user's folders state."""

import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from genpd.core.errors import InputError
from genpd.sources.drive import Drive, Skipped
from genpd.sources.footage import Footage

SPLITS = ("train", "val", "test")
FOLDERS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
NAMES = FOLDERS | {"training": "train", "testing": "test"}
#: `test_track` and `test.mp4` may be no split, so they count only beside a twin: `train_track`, `train.mp4`.
SPLIT_WORD = re.compile(rf"(?<![a-z])(?:{'|'.join(NAMES)})(?![a-z])")


def split_of(path: Path) -> str | None:
    """Return the split that a path names, as the user spelled it. The innermost counts."""
    path = Path(os.path.normpath(path))
    if path.name in ("", ".."):
        path = path.resolve()
        return FOLDERS.get(path.name.lower())
    for place in (path, *path.parents):
        name = place.name.lower()
        if (word := SPLIT_WORD.search(name)) and (name in FOLDERS or _has_twin(place)):
            return NAMES[word[0]]
    return None


def _has_twin(path: Path) -> bool:
    try:
        return len(_splits_in(path.parent.absolute(), path.parent.stat().st_mtime_ns)[_shape(path.name)]) > 1
    except OSError:
        return False


@lru_cache(64)
def _splits_in(folder: Path, _changed_ns: int) -> dict[str, set[str]]:
    """Return the splits that a folder's names state, by what else they say."""
    splits = defaultdict(set)
    for entry in folder.iterdir():
        if word := SPLIT_WORD.search(entry.name.lower()):
            splits[_shape(entry.name)].add(NAMES[word[0]])
    return splits


def _shape(name: str) -> str:
    return re.sub(r"\d+", "", SPLIT_WORD.sub("", name.lower()))


def choose_split(footage: Footage, split: str | None) -> Footage:
    """Return the footage to score, listing what is left out.

    Args:
        footage: Every drive.
        split: `train`, `val`, `test` or `all`. None takes `test`, or else `val`, where there are several splits, and
            keeps the drives that are in none.

    Raises:
        InputError: If no drive is in that split.
    """
    found = [name for name in SPLITS if any(drive.split == name for drive in footage.drives)]
    if split == "all" or (split is None and len(found) < 2):
        return footage
    chosen = split or found[-1]
    if chosen not in found:
        advice = f"Give `data.split` {' or '.join(found)}" if found else "Leave out `data.split`"
        raise InputError(f"No footage is in a folder named {chosen}. {advice}.")
    kept: list[Drive] = []
    others = dict.fromkeys([*found, None], 0)
    for drive in footage.drives:
        if drive.split == chosen or (drive.split is None and (split is None or drive.path is None)):
            kept.append(drive)
        else:
            others[drive.split] += 1
    return Footage(kept, [_left_out(name, count, chosen) for name, count in others.items() if count] + footage.skipped)


def _left_out(split: str | None, count: int, chosen: str) -> Skipped:
    drives = "1 drive is" if count == 1 else f"{count} drives are"
    advice = f"`data.split` {split} chooses it, and all" if split else "`data.split` all"
    return Skipped(split or "no split", f"{drives} left out, since only {chosen} is used. {advice} pools everything.")
