"""Recognising the layout of whatever `--data` names."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.names import unique_names
from genpd.sources import cityscapes
from genpd.sources.drive import Drive, Skipped, usual_step
from genpd.sources.frames import IMAGE_SUFFIXES, FramesDrive, numbered_series
from genpd.sources.settings import DataSettings
from genpd.sources.synthetic import SceneDrive
from genpd.sources.video import VIDEO_SUFFIXES, VideoDrive

SYNTHETIC = "synthetic"
BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})
MILE_MAPS = frozenset({"birdview", "routemap"})  # beside the camera's `image`, and numbered like it
CITYSCAPES_EXTRAS = ("gtfine", "gtcoarse", "disparity", "rightimg8bit", "timestamp", "vehicle")
GENPD_OUTPUT = frozenset({"run.json", "model.json"})


@dataclass
class Footage:
    """The drives that were found, and what was passed over."""

    drives: list[Drive] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, name: str, open_drive: Callable[[], Drive]) -> None:
        """Add a drive, or the reason why it cannot be opened."""
        try:
            self.drives.append(open_drive())
        except InputError as error:
            self.skipped.append(Skipped(name, str(error), is_damage=True))


def find_footage(sources: Sequence[str], settings: DataSettings) -> Footage:
    """Open `synthetic`, and every drive at or under each path. No frame is decoded.

    Raises:
        InputError: If a source has no drive that can be read.
    """
    footage = Footage()
    for source in dict.fromkeys(sources):
        found = _scenes(settings) if source == SYNTHETIC else _find_under(Path(source).expanduser(), settings)
        footage.drives += found.drives
        footage.skipped += found.skipped
    for drive, name in zip(footage.drives, unique_names(drive.name for drive in footage.drives), strict=True):
        drive.name = name
    return footage


def _scenes(settings: DataSettings) -> Footage:
    seeds = range(settings.first_scene, settings.first_scene + settings.scenes)
    return Footage([SceneDrive(seed, settings.scene_seconds, settings.target_fps) for seed in seeds])


def _find_under(root: Path, settings: DataSettings) -> Footage:
    footage = Footage()
    if not root.exists():
        raise InputError(f"{root} does not exist. Give --data a video, a bag, a folder of either or of frames.")
    if root.is_file():
        if root.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f"{root} is a single picture. Give --data the folder of numbered frames.")
        _add_recording(footage, root, root.stem, settings)
    for folder, files in _walk(root):
        place = folder.relative_to(root)
        recordings = [file for file in files if _suffix(file) in VIDEO_SUFFIXES | BAG_SUFFIXES]
        if "metadata.yaml" in files and any(".db3" in file or ".mcap" in file for file in files):
            _add_recording(footage, folder, _folder_name(root, place), settings)
            continue
        stems = Counter(Path(file).stem for file in recordings)
        for file in recordings:
            name = place / (Path(file).stem if stems[Path(file).stem] == 1 else file)
            _add_recording(footage, folder / file, name.as_posix(), settings)
        _add_frames(footage, root, place, [file for file in files if _suffix(file) in IMAGE_SUFFIXES], settings)
    if not footage.drives:
        reasons = [skip.reason for skip in sorted(footage.skipped, key=lambda skip: not skip.is_damage)]
        raise InputError(reasons[0] if reasons else f"{root} holds no video, bag or numbered frames. Check the path.")
    return footage


def _suffix(file: str) -> str:
    return file[file.rfind(".") :].lower()


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder that may hold footage, once, with its visible files. Links are followed."""
    seen: set[str] = set()
    for folder, children, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or (seen and GENPD_OUTPUT.intersection(files)):
            children.clear()
            continue
        seen.add(real)
        is_mile = "image" in children
        is_cityscapes = any(child.startswith("leftImg8bit") for child in children)
        children[:] = sorted(
            child
            for child in children
            if not child.startswith((".", "__MACOSX"))
            and not (is_mile and child in MILE_MAPS)
            and not (is_cityscapes and child.lower().startswith(CITYSCAPES_EXTRAS))
        )
        yield Path(folder), sorted(file for file in files if not file.startswith("."))


def _folder_name(root: Path, place: Path) -> str:
    place = place.parent if place.name == "image" else place
    return place.as_posix() if place.parts else root.resolve().name


def _add_recording(footage: Footage, path: Path, name: str, settings: DataSettings) -> None:
    if path.is_dir() or path.suffix.lower() in BAG_SUFFIXES:
        from genpd.sources.bag import BagDrive  # building ROS's message types is slow

        footage.add(name, partial(BagDrive, path, name, settings.topic))
    else:
        footage.add(name, partial(VideoDrive, path, name, settings.fps))


def _add_frames(footage: Footage, root: Path, place: Path, pictures: list[str], settings: DataSettings) -> None:
    folder, folder_name = root / place, _folder_name(root, place)
    series = numbered_series(folder, pictures)
    used = stills = 0
    for pattern, (files, numbers) in series.items():
        if pattern.endswith(cityscapes.PATTERN_END):
            if cityscapes.are_stills(numbers):
                stills += len(files)
                continue
            name = (place / pattern.removesuffix(cityscapes.PATTERN_END)).as_posix()
            footage.add(name, partial(cityscapes.open_sequence, folder, files, numbers, name, settings.fps))
        elif len(files) > settings.context:
            if settings.fps is None:
                raise InputError(
                    f"The frames in {folder} store no frame rate. Give it with --data.fps "
                    "(for CARLA: MILE records at 25, and the benchmark paper recorded at 15)."
                )
            is_alone = sum(len(others) > settings.context for others, _ in series.values()) == 1
            name = folder_name if is_alone else f"{folder_name}/{pattern}"
            ticks = numbers / usual_step(numbers)
            footage.drives.append(FramesDrive(folder, files, name, ticks, settings.fps))
        else:
            continue
        used += len(files)
    if stills:
        footage.skipped.append(Skipped(folder_name, f"{folder} holds {cityscapes.STILLS}"))
    if strays := len(pictures) - used - stills:
        reason = (
            f"Too few frames: {folder} has {strays} pictures outside any series long enough for a clip. "
            f"That takes {settings.context + settings.horizon} whose names differ only in a number, as 000001.png."
        )
        footage.skipped.append(Skipped(folder_name, reason))
