"""Telling which drives are cameras, or parts, of one recording."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePath

from genpd.core.names import unique_names
from genpd.sources.drive import Drive

CAMERA = re.compile(
    r"(?<![a-z])(?:(?:cam|omni)[_-][flrb]\d?(?!\d)|[lr]?cam(?:era)?[_-]?\d{0,2}(?!\d)|front|rear|back|cent(?:er|re)"
    r"|(?<!turn.)(?:left|right)(?!.?turn))(?![a-z])|^image_0?[0-3]$|^data_(?:rect|rgb)$|^rgb(?:_augmented)?$"
)
#: What else stands in a camera's name, such as `stereo_front_left` or `rgb_rear`.
QUALIFIER = re.compile(
    r"(?<![a-z])(?:rgb|colou?r|gr[ae]y|mono|stereo|ring|side|wide|narrow|fisheye|pillar|repeater|raw|rect|images?)"
    r"(?![a-z])"
)
PART = re.compile(
    r"(?<![a-z])part[_ -]?\d+"
    r"|(?<=^g[hx])\d\d(?=\d{4}\.)"  # a GoPro's chapter
    r"|(?<=\d{6})[_-]?[nep]?[fr](?=\.\w+$)"  # a dashcam's front and rear
)
MAX_SEAM_S = 2.0  # between the end of one part and the start of the next


def assign_journeys(drives: Sequence[Drive]) -> None:
    """Set each drive's `journey`, to a name that no unrelated drive has.

    Drives share one if their paths differ only in a camera or a part, or if they lie in one folder and the clock of
    one takes over where the other's stops.
    """
    journeys = {drive: _without_cameras(drive.recording) for drive in drives}
    renamed: dict[str, str] = {}
    for earlier, later in _consecutive(drives):
        if (kept := _root(renamed, journeys[earlier])) != (merged := _root(renamed, journeys[later])):
            renamed[merged] = kept
    members = defaultdict(list)
    for drive, journey in journeys.items():
        members[_root(renamed, journey)].append(drive)
    for group, name in zip(members.values(), unique_names(map(_name, members.values())), strict=True):
        for drive in group:
            drive.journey = name


def follows(end_s: float, start_s: float) -> bool:
    """Whether a part that starts at `start_s` continues one that ended at `end_s`."""
    return abs(start_s - end_s) <= MAX_SEAM_S


def _root(renamed: dict[str, str], journey: str) -> str:
    while journey in renamed:
        journey = renamed[journey]
    return journey


def _without_cameras(path: str) -> str:
    return "/".join(filter(None, map(_without_camera, path.replace(os.sep, "/").split("/"))))


@lru_cache(1024)
def _without_camera(name: str) -> str:
    rest, cameras = CAMERA.subn("", name.lower())
    rest, parts = PART.subn("", QUALIFIER.sub("", rest) if cameras else rest)
    return re.sub(r"[_\W]+", "_", rest).strip("_") if cameras or parts else name


def _consecutive(drives: Iterable[Drive]) -> Iterable[tuple[Drive, Drive]]:
    """Yield neighbours in a folder, of which the second starts when the first ends."""
    folders = defaultdict(list)
    for drive in drives:
        if drive.path and drive.origin_s and drive.origin_s > 1e9:  # a wall clock
            folders[drive.path.parent].append((drive.origin_s, drive))
    for neighbours in folders.values():
        for (start_s, earlier), (next_s, later) in pairwise(sorted(neighbours, key=lambda pair: pair[0])):
            length_s = earlier.times_s[-1] - earlier.times_s[0]
            if next_s - start_s > length_s / 2 and follows(start_s + length_s, next_s):
                yield earlier, later


def _name(group: list[Drive]) -> str:
    first = group[0]
    if len(group) == 1 or not first.path:
        return first.name
    shared = _without_cameras(first.name).removesuffix("data").strip("/#_")
    return shared or PurePath(os.path.commonpath([drive.recording for drive in group])).name
