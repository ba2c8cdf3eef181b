"""Cityscapes: `leftImg8bit_sequence` and `demoVideo`."""

from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.sources.drive import usual_step
from genpd.sources.frames import FramesDrive

FPS = 17.0
PATTERN_END = "_#_leftimg8bit"
STILLS = "only annotated stills. Download leftImg8bit_sequence or leftImg8bit_demoVideo from Cityscapes."
MAX_STEP = 1.5  # of the usual time between frames


def are_stills(numbers: np.ndarray) -> bool:
    """Whether no two frames follow each other, as in the plain `leftImg8bit` package."""
    return not (np.diff(numbers) == 1).any()


def open_sequence(folder: Path, files: list[str], numbers: np.ndarray, name: str, fps: float | None) -> FramesDrive:
    """Open one `<city>_<sequence>`. Its snippets part wherever a number is missing or the timestamps jump."""
    jumps = np.concatenate([[0], np.cumsum(_time_jumps(folder, files))])
    return FramesDrive(folder, files, name, numbers + jumps, fps or FPS)


def _time_jumps(folder: Path, files: list[str]) -> np.ndarray:
    city = folder.absolute()
    stamps_folder = city.parent.parent.parent / "timestamp_sequence" / city.parent.name / city.name
    if not stamps_folder.is_dir():
        return np.zeros(len(files) - 1)
    stamps_ns = []
    for file in files:
        path = stamps_folder / f"{file.rpartition('_')[0]}_timestamp.txt"
        try:
            stamps_ns.append(int(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(f"{path} is missing or holds no timestamp. Unpack timestamp_sequence again.") from error
    return np.diff(stamps_ns) > MAX_STEP * usual_step(np.array(stamps_ns))
