"""Folders of numbered pictures, CARLA's among them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from genpd.core.errors import InputError
from genpd.core.files import fingerprint
from genpd.core.size import Size
from genpd.sources.drive import Drive, to_8_bits

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
DATE_AND_TIME = r"\d{4}[_-]\d\d[_-]\d\d[_t -]\d\d[_:-]\d\d[_:-]\d\d[_.-]\d{3,9}"
NUMBER = re.compile(rf"({DATE_AND_TIME}|\d{{9,}}\.\d+|^\d+\.\d+$|\d+)")  # or seconds with a fraction, or a counter
MAX_CAMERAS = 8


def decode_image(data: np.ndarray, source: object) -> np.ndarray:
    """Decode a compressed picture, grey, RGBA or 16-bit too, to uint8 RGB."""
    image = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None or image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{source} is corrupt, or is not an 8- or 16-bit picture. Replace or delete it.")
    return to_8_bits(image)


class FramesDrive(Drive):
    """Picture files in one folder.

    Args:
        folder: Where they are.
        files: Their names, in order.
        name: What results call the drive.
        ticks: Each one's time, in frames.
        fps: Frames a second.
    """

    kind = "frames"

    def __init__(self, folder: Path, files: Sequence[str], name: str, ticks: np.ndarray, fps: float) -> None:
        super().__init__(name, ticks / fps, fps)
        self.path = self.folder = folder
        self.names = files

    def files(self, indices: Iterable[int]) -> list[Path]:
        return [self.folder / self.names[index] for index in indices]

    def content_id(self) -> str:
        return fingerprint(self.files((0, -1)))

    def frame(self, index: int) -> np.ndarray:
        path = self.folder / self.names[index]
        try:
            with Image.open(path) as header:
                Size(*header.size).checked(path)
                if header.format == "JPEG":  # OpenCV pads a truncated JPEG with grey; at 1/8 size this check is cheap
                    header.draft(None, (1, 1))
                    header.load()
            return decode_image(np.fromfile(path, np.uint8), path)
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} is corrupt or unreadable. Replace or delete it.") from error


def numbered_series(folder: Path, files: Iterable[str]) -> dict[str, tuple[list[str], np.ndarray]]:
    """Group pictures whose names differ only in their frame number, and sort each group by it.

    Returns:
        For each pattern, such as `cam0_#`: the file names, and their numbers counted from the first.
    """
    alike: dict[tuple[str, ...], list[tuple[str, list[str]]]] = defaultdict(list)
    for file in files:
        parts = NUMBER.split(file.rpartition(".")[0].lower())  # text, number, text, ...
        if len(parts) > 1:
            alike[tuple(parts[::2])].append((file, parts))
    groups: dict[str, dict[float, str]] = defaultdict(dict)
    for names in alike.values():
        place, *stamps = _frame_number_places([parts for _, parts in names])
        for file, parts in names:
            group = groups["".join("#" if index in (place, *stamps) else part for index, part in enumerate(parts))]
            number = _value(parts[place])
            if number in group:
                raise InputError(f"{folder / group[number]} and {file} have the same frame number. Move one away.")
            group[number] = file
    series = {}
    for pattern, group in sorted(groups.items()):
        numbers = sorted(group)
        series[pattern] = [group[number] for number in numbers], np.array([n - numbers[0] for n in numbers], float)
    return series


def _frame_number_places(names: list[list[str]]) -> list[int]:
    """Return which part of the names is the frame number, then any others that change with every frame.

    Failing such a set, it is the last number that takes more values than a camera's would, or else the most.
    """
    places = range(len(names[0]) - 2, 0, -2)
    if names[0][-1] == "bit" and len(places) > 1:  # Cityscapes' leftImg8bit, where the frame may be constant
        return [places[1]]
    counts = {place: len({parts[place] for parts in names}) for place in places}
    if len(names) > 1 and set(counts.values()) - {1} == {len(names)}:
        return sorted(place for place in places if counts[place] > 1)
    return [max(places, key=lambda place: min(counts[place], MAX_CAMERAS + 1))]


def _value(number: str) -> float:
    if not re.fullmatch(DATE_AND_TIME, number):
        return float(number) if "." in number else int(number)
    *fields, fraction = re.split(r"\D", number)
    year, month, day, hours, minutes, seconds = map(int, fields)
    try:
        days = date(year, month, day).toordinal()
    except ValueError as error:
        raise InputError(f"{number} in a frame's name is no date. Rename the frames, as 000001.png.") from error
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds + float(f"0.{fraction}")
