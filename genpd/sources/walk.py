"""Going through folders, and listing each one that is passed over."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from genpd.sources.drive import Skipped
from genpd.sources.splits import split_of

MILE_MAPS = frozenset({"birdview", "routemap"})  # beside the camera's `image`, and numbered like it
CITYSCAPES_EXTRAS = ("gtfine", "gtcoarse", "disparity", "rightimg8bit", "timestamp", "vehicle")
#: The card in a folder that genpd wrote, and a key that it has besides `format_version`.
GENPD_CARDS = {"run.json": "command", "model.json": "class_path"}


def walk(root: Path, skipped: list[Skipped]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder that may hold footage, with its visible files. Links are followed."""

    def pass_over(folder: Path, reason: str, is_damage: bool = False) -> None:
        skipped.append(Skipped(folder.relative_to(root).as_posix(), f"{folder} {reason}", is_damage))

    def unreadable(error: OSError) -> None:
        pass_over(Path(error.filename), f"cannot be read: {error.strerror}. Check its permissions.", True)

    seen: set[tuple[str, str | None]] = set()
    for place, children, files in os.walk(root, onerror=unreadable, followlinks=True) if root.is_dir() else ():
        folder = Path(place)
        visit = os.path.realpath(folder), split_of(folder)  # a link may give a folder its split
        is_output = folder != root and any(_is_card(folder / name) for name in GENPD_CARDS if name in files)
        if is_output:
            pass_over(folder, "holds genpd's own results. Name it to read the footage in it.")
        if visit in seen or is_output:
            children.clear()
            continue
        seen.add(visit)
        is_mile = "image" in children
        is_cityscapes = any(child.startswith("leftImg8bit") for child in children)
        children[:] = sorted(
            child
            for child in children
            if not child.startswith((".", "__MACOSX"))
            and not (is_mile and child in MILE_MAPS)
            and not (is_cityscapes and child.lower().startswith(CITYSCAPES_EXTRAS))
        )
        yield folder, sorted(file for file in files if not file.startswith("."))


def _is_card(path: Path) -> bool:
    try:
        card = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(card, dict) and {"format_version", GENPD_CARDS[path.name]} <= card.keys()
