"""Cityscapes: `leftImg8bit_sequence` and `demoVideo`, with `timestamp_sequence` and `vehicle_sequence` beside them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.sources.drive import usual_step
from genpd.sources.frames import FramesDrive
from genpd.sources.names import ImageSeries

FPS = 17.0
PATTERN_END = "_#_leftimg8bit"
MAX_STEP = 1.5  # of the usual time between frames
OTHER_PACKAGES = {
    "gtfine": "holds labels",
    "gtcoarse": "holds labels",
    "disparity": "holds depth",
    "rightimg8bit": "holds the right camera, which sees what the left does",
    "timestamp": None,
    "vehicle": None,
}


class CityscapesDrive(FramesDrive):
    """One `<city>_<sequence>`. Its snippets part wherever a number is missing or the timestamps jump."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        return series.pattern.endswith(PATTERN_END)

    @classmethod
    def complete(cls, folder: Path, series: ImageSeries) -> tuple[Path, ImageSeries]:
        if not (np.diff(series.numbers or ()) == 1).any():
            raise InputError(
                f"{folder} holds only annotated stills. "
                "Download leftImg8bit_sequence or leftImg8bit_demoVideo from Cityscapes."
            )
        return folder, series

    @classmethod
    def name_for(cls, place: Path, series: ImageSeries) -> str:
        return (place / series.pattern.removesuffix(PATTERN_END)).as_posix()

    @classmethod
    def passes_over(cls, children: Sequence[str]) -> dict[str, str | None]:
        if not any(child.startswith("leftImg8bit") for child in children):
            return {}
        packages = OTHER_PACKAGES.items()
        return {child: reason for child in children for start, reason in packages if child.lower().startswith(start)}

    def logged_signals(self) -> Signals:
        paths = self._beside("vehicle")
        rows = []
        for path in paths:
            try:
                record = json.loads(path.read_bytes())
                rows.append((float(record["speed"]), float(record["yawRate"])))
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise InputError(f"{path} is missing or has no speed and yawRate. Unpack its package again.") from error
        if not rows:
            return Signals()
        speed_mps, yaw_rate_rps = np.array(rows).T
        return Signals.from_columns(self.times_s, speed_mps=speed_mps, yaw_rate_rps=yaw_rate_rps)

    def _timing(self, series: ImageSeries, fps: float | None) -> tuple[np.ndarray, float]:
        numbers = np.array(series.numbers)
        if paths := self._beside("timestamp"):
            stamps_ns = np.array([_read_stamp_ns(path) for path in paths])
            numbers[1:] += np.cumsum(np.diff(stamps_ns) > MAX_STEP * usual_step(stamps_ns))
        return (numbers - numbers[0]) / (fps or FPS), fps or FPS

    def _beside(self, package: str) -> list[Path]:
        """Return each frame's file in another package, if that is there."""
        city = self.path.absolute()
        folder = city.parent.parent.parent / f"{package}_sequence" / city.parent.name / city.name
        ending = "vehicle.json" if package == "vehicle" else "timestamp.txt"
        return [folder / f"{name.rpartition('_')[0]}_{ending}" for name in self.names] if folder.is_dir() else []


def _read_stamp_ns(path: Path) -> int:
    try:
        return int(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or holds no timestamp. Unpack timestamp_sequence again.") from error
