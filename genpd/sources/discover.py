"""Finding the drives in whatever the user names."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.names import printable, unique_names
from genpd.sources.drive import Drive, Skipped
from genpd.sources.footage import Footage
from genpd.sources.frames import IMAGE_SUFFIXES
from genpd.sources.journeys import assign_journeys
from genpd.sources.modality import modality_from_name, not_a_camera
from genpd.sources.pictures import add_pictures, folder_name
from genpd.sources.settings import DataSettings
from genpd.sources.splits import SPLITS, choose_split, split_of
from genpd.sources.synthetic import SceneDrive
from genpd.sources.video import VideoDrive
from genpd.sources.walk import BAG_NAME, UNREAD, Folder, suffix_of, walk

SYNTHETIC = "synthetic"


def find_footage(sources: Sequence[str], settings: DataSettings) -> Footage:
    """Open `synthetic`, and every drive at or under each path, once.

    All splits are returned unless `settings` names one: see `choose_split`.

    Raises:
        InputError: If a source has no drive that can be read, or needs other settings.
    """
    footage = survey(sources, settings)
    if footage.refusals:
        raise InputError(footage.refusals[0])
    return choose_split(footage, settings.split or "all")


def survey(sources: Sequence[str], settings: DataSettings) -> Footage:
    """Find everything, refusing nothing but a path that does not exist."""
    footage, split_at = Footage(), cache(split_of)
    drives: dict[tuple[str, str], Drive] = {}
    for source in dict.fromkeys(sources):
        found = _scenes(settings) if source == SYNTHETIC else _find_under(Path(source).expanduser(), settings)
        footage.skipped += found.skipped
        footage.refusals += found.refusals
        for drive in found.drives:
            drive.split = split_at(drive.path) if drive.path else None
            first = drives.setdefault((drive.recording, drive.camera), drive)
            first.split = max(first.split, drive.split, key=(None, *SPLITS).index)
    footage.drives = list(drives.values())
    distinct = {skip.reason: skip for skip in footage.skipped}.values()
    footage.skipped = [Skipped(printable(skip.name), printable(skip.reason), skip.is_damage) for skip in distinct]
    for drive, name in zip(footage.drives, unique_names(drive.name for drive in footage.drives), strict=True):
        drive.name = name
    assign_journeys(footage.drives)
    return footage


def _scenes(settings: DataSettings) -> Footage:
    seeds = range(settings.first_scene, settings.first_scene + settings.scenes)
    return Footage([SceneDrive(seed, settings.scene_seconds, settings.target_fps) for seed in seeds])


def _find_under(root: Path, settings: DataSettings) -> Footage:
    footage = Footage()
    try:
        root.stat()
    except OSError as error:
        found = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read: {error.strerror}"
        raise InputError(f"{root} {found}. Give a video, a bag, or a folder of either or of frames.") from error
    if root.is_dir():
        _add_tree(footage, root, settings)
    else:
        _add_file(footage, root, settings)
    if not footage.drives and not footage.refusals:
        reasons = [skip.reason for skip in sorted(footage.skipped, key=lambda skip: not skip.is_damage)]
        footage.refusals.append(
            reasons[0] if reasons else f"{root} holds no video, bag or numbered frames. Check the path."
        )
    return footage


def _add_file(footage: Footage, path: Path, settings: DataSettings) -> None:
    suffix = suffix_of(path.name)
    if BAG_NAME.fullmatch(path.name):
        _add_bags(footage, [path], {path: path.stem}, None, settings)
    elif suffix in IMAGE_SUFFIXES:
        footage.refusals.append(f"{path} is a single picture. Give the folder of numbered frames.")
    elif path.name == "metadata.yaml":
        footage.refusals.append(f"{path} describes a bag. Give its folder.")
    elif suffix in UNREAD:
        footage.refusals.append(f"{path}: {suffix} files are not read. {UNREAD[suffix]}")
    else:
        footage.add(path.stem, partial(VideoDrive, path, path.stem, settings.fps, settings.stream))


def _add_tree(footage: Footage, root: Path, settings: DataSettings) -> None:
    is_camera_wanted = not modality_from_name(root.resolve().name, is_whole=True)
    folders = list(walk(root, footage.skipped, is_camera_wanted))
    for folder in folders:
        _add_recordings(footage, root, folder, settings, is_camera_wanted)
    add_pictures(footage, root, [folder for folder in folders if folder.pictures], settings, is_camera_wanted)
    places: dict[Path | None, int] = {folder.path: place for place, folder in enumerate(folders)}
    footage.drives.sort(key=lambda drive: places.get(drive.path, places.get(drive.path and drive.path.parent, 0)))


def _add_recordings(
    footage: Footage, root: Path, folder: Folder, settings: DataSettings, is_camera_wanted: bool
) -> None:
    place = folder.path.relative_to(root)
    stems = Counter(Path(file).stem for file in folder.videos + folder.bags)
    names = {
        folder.path / file: (place / (Path(file).stem if stems[Path(file).stem] == 1 else file)).as_posix()
        for file in folder.videos + folder.bags
    }
    for path in sorted(folder.path / file for file in folder.videos):
        if is_camera_wanted and (what := modality_from_name(path.stem)):
            footage.skipped.append(Skipped(names[path], not_a_camera(path, what)))
        else:
            footage.add(names[path], partial(VideoDrive, path, names[path], settings.fps, settings.stream))
    if folder.bags:
        _add_bags(footage, [folder.path / file for file in folder.bags], names, folder_name(root, place), settings)


def _add_bags(
    footage: Footage, files: list[Path], names: dict[Path, str], of_folder: str | None, settings: DataSettings
) -> None:
    from genpd.sources.bags.opening import add_bags  # building ROS's message types is slow

    add_bags(footage, files, names, of_folder, settings.topic)
