"""Making drives of the pictures that were found."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path

from genpd.core.errors import InputError
from genpd.sources.drive import Skipped
from genpd.sources.footage import Footage
from genpd.sources.frames import FramesDrive
from genpd.sources.layouts import LAYOUTS
from genpd.sources.modality import modality_from_name, modality_from_pixels, modality_from_twins, not_a_camera
from genpd.sources.names import ImageSeries, numbered_series
from genpd.sources.settings import DataSettings
from genpd.sources.walk import Folder, suffix_of

MAX_TWINS = 100  # that a series is compared with


@dataclass
class FoundSeries:
    """A series that is long enough for a drive.

    Attributes:
        place: The folder that it was found in, below the root.
        folder: The folder that its names are relative to.
        name: What its layout calls it, which shows that it is a camera's.
        modality: What it is, if not a camera's.
    """

    place: Path
    folder: Path
    series: ImageSeries
    layout: type[FramesDrive]
    name: str | None
    modality: str | None = None


def add_pictures(
    footage: Footage, root: Path, folders: Sequence[Folder], settings: DataSettings, is_camera_wanted: bool
) -> None:
    """Add a drive for each camera's series of pictures, and list the other pictures."""
    found = [one for folder in folders for one in _candidates(footage, root, folder, settings)]
    found = _chosen(found, settings.topic)
    if is_camera_wanted:
        _mark_non_cameras(found, has_other_cameras=bool(footage.drives))
    neighbours = Counter(one.place for one in found)
    cameras = Counter(one.place for one in found if not one.modality)
    real = cache(Path.resolve)
    for one in found:
        has_company = (neighbours if one.modality else cameras)[one.place] > 1
        name = one.name or folder_name(root, one.place) + f"/{one.series.pattern}" * has_company
        if not one.modality:
            if drive := footage.add(name, partial(one.layout, one.folder, one.series, name, settings.fps)):
                drive.recording = one.layout.recording_for(real(one.folder), one.series, has_company)
        elif has_company:
            advice = "To read it all the same, name its folder alone, and part of its name with `data.topic`."
            footage.skipped.append(Skipped(name, not_a_camera(one.folder / one.series.pattern, one.modality, advice)))
        else:
            footage.skipped.append(Skipped(name, not_a_camera(one.folder, one.modality)))


def folder_name(root: Path, place: Path) -> str:
    """Name a folder by its place below the root. A MILE run is named without its `image`."""
    place = place.parent if place.name == "image" else place
    return place.as_posix() if place.parts else root.resolve().name


def _chosen(found: list[FoundSeries], topic: str | None) -> list[FoundSeries]:
    """Keep, of a folder's several series, those with `topic` in their names, if it has any."""
    if topic is None or topic == "all":
        return found
    places = {one.place for one in found if topic.lower() in one.series.pattern}
    return [one for one in found if one.place not in places or topic.lower() in one.series.pattern]


def _candidates(footage: Footage, root: Path, folder: Folder, settings: DataSettings) -> Iterator[FoundSeries]:
    place, strays = folder.path.relative_to(root), len(folder.pictures)
    name = folder_name(root, place)
    try:
        all_series = _series_in(folder)
    except InputError as error:
        footage.skipped.append(Skipped(name, str(error), is_damage=True))
        return
    for series in all_series:
        layout = next(layout for layout in LAYOUTS if layout.fits(folder.path, series))
        try:
            home, whole = layout.complete(folder.path, series)
        except InputError as error:
            footage.skipped.append(Skipped(name, str(error)))
        else:
            if len(whole.names) <= settings.context:
                continue
            yield FoundSeries(place, home, whole, layout, layout.name_for(place, whole))
        strays -= len(series.names)
    if strays:
        reason = (
            f"Too few frames: {folder.path} has {strays} pictures outside any series long enough for a clip. "
            f"That takes {settings.context + settings.horizon} whose names differ only in a number, as 000001.png."
        )
        footage.skipped.append(Skipped(name, reason))


def _series_in(folder: Folder) -> list[ImageSeries]:
    """Return a folder's series. Formats are kept apart only where they share numbers, as `1.jpg` and its `1.png`."""
    try:
        return numbered_series(folder.path, folder.pictures)
    except InputError:
        by_suffix, found = defaultdict(list), []
        for name in folder.pictures:
            by_suffix[suffix_of(name)].append(name)
        for suffix, names in by_suffix.items():
            for series in numbered_series(folder.path, names):
                series.pattern += suffix
                found.append(series)
        return found


def _mark_non_cameras(found: list[FoundSeries], has_other_cameras: bool) -> None:
    """Go by names, and by a sample where a camera stands beside it: a drawing, or a 16-bit camera, may be alone."""
    general = [one for one in found if not one.name]
    for one in general:
        one.modality = modality_from_name(one.place.name) or modality_from_name(one.series.pattern)
    _mark_twins(general)
    unknown = [one for one in general if not one.modality]
    if len(unknown) + has_other_cameras > 1:
        looks = [modality_from_pixels(one.folder / one.series.names[len(one.series.names) // 2]) for one in unknown]
        lengths = {len(one.series.names) for one, look in zip(unknown, looks, strict=True) if look is None}
        for one, look in zip(unknown, looks, strict=True):
            has_camera = len(one.series.names) in lengths or (look == "labels" and bool(lengths or has_other_cameras))
            one.modality = look if has_camera else None
    if not has_other_cameras and all(one.modality and not one.place.parts for one in found):
        for one in found:  # the user pointed straight at them
            one.modality = None


def _mark_twins(found: list[FoundSeries]) -> None:
    """Compare series of one length whose paths differ in one name."""
    alike: dict[tuple, dict[str, FoundSeries]] = defaultdict(dict)
    for one in found:
        path = (*one.place.parts, one.series.pattern)
        for at, name in enumerate(path):
            alike[len(one.series.names), path[:at], path[at + 1 :]][name] = one
    for (_, _, below), twins in alike.items():
        for name, one in twins.items() if len(twins) > 1 else ():
            one.modality = one.modality or modality_from_twins(name, islice(twins, MAX_TWINS), is_inner=len(below) > 1)
