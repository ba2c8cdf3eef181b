"""Recognising the layout of whatever `--data` names."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.names import unique_names
from genpd.sources import cityscapes
from genpd.sources.drive import Drive, Skipped, usual_step
from genpd.sources.footage import Footage
from genpd.sources.frames import IMAGE_SUFFIXES, FramesDrive, numbered_series
from genpd.sources.journeys import assign_journeys
from genpd.sources.settings import DataSettings
from genpd.sources.splits import SPLITS, choose_split, split_of
from genpd.sources.synthetic import SceneDrive
from genpd.sources.video import VIDEO_SUFFIXES, VideoDrive
from genpd.sources.walk import walk

SYNTHETIC = "synthetic"
BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})


def find_footage(sources: Sequence[str], settings: DataSettings) -> Footage:
    """Open `synthetic`, and every drive at or under each path, once.

    All splits are returned unless `settings` names one: see `choose_split`.

    Raises:
        InputError: If a source has no drive that can be read.
    """
    drives: dict[tuple[str, str], Drive] = {}
    skipped: list[Skipped] = []
    for source in dict.fromkeys(sources):
        found = _scenes(settings) if source == SYNTHETIC else _find_under(Path(source).expanduser(), settings)
        skipped += found.skipped
        for drive in found.drives:
            drive.split = split_of(drive.path) if drive.path else None
            first = drives.setdefault((drive.recording, drive.camera), drive)
            first.split = max(first.split, drive.split, key=(None, *SPLITS).index)
    footage = Footage(list(drives.values()), list(dict.fromkeys(skipped)))
    for drive, name in zip(footage.drives, unique_names(drive.name for drive in footage.drives), strict=True):
        drive.name = name
    assign_journeys(footage.drives)
    return choose_split(footage, settings.split or "all")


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
    for folder, files in walk(root, footage.skipped):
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
        if len(series) > 1 and footage.drives and footage.drives[-1].name == name:
            footage.drives[-1].camera = pattern
            footage.drives[-1].recording += f"/{pattern}"
        used += len(files)
    if stills:
        footage.skipped.append(Skipped(folder_name, f"{folder} holds {cityscapes.STILLS}"))
    if strays := len(pictures) - used - stills:
        reason = (
            f"Too few frames: {folder} has {strays} pictures outside any series long enough for a clip. "
            f"That takes {settings.context + settings.horizon} whose names differ only in a number, as 000001.png."
        )
        footage.skipped.append(Skipped(folder_name, reason))
