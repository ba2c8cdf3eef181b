"""KITTI's raw drives: `image_0N/data` with `timestamps.txt` above it, beside `oxts`."""

import re
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.sources.layouts.timestamps import TimestampsDrive, read_timestamps
from genpd.sources.names import ImageSeries

#: The places of vf, wx, wy and wz in an oxts record, which are already in ROS's axes.
FIELDS = {"speed_mps": 8, "roll_rate_rps": 17, "pitch_rate_rps": 18, "yaw_rate_rps": 19}


class KittiDrive(TimestampsDrive):
    """One of a drive's four cameras."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        return folder.absolute().name.startswith("data") and bool(
            re.fullmatch(r"image_\d\d", folder.absolute().parent.name)
        )

    def logged_signals(self) -> Signals:
        oxts = self.path.absolute().parents[1] / "oxts"
        paths = sorted(path for path in oxts.glob("data/*.txt") if path.stem.isdecimal())
        if not paths:
            return Signals()
        columns = dict(zip(FIELDS, np.array([_read_record(path) for path in paths]).T, strict=True))
        if self.origin_s is None or not (oxts / "timestamps.txt").is_file():  # a synced record belongs to its frame
            suffix = Path(self.names[0]).suffix
            return self.signals_by_name([path.stem + suffix for path in paths], **columns)
        stamps_s = np.append(read_timestamps(oxts / "timestamps.txt"), np.nan)
        rows = np.minimum([int(path.stem) for path in paths], len(stamps_s) - 1)
        return Signals.from_columns(stamps_s[rows] - self.origin_s, **columns)


def _read_record(path: Path) -> list[float]:
    try:
        fields = path.read_bytes().split()
        return [float(fields[place]) for place in FIELDS.values()]
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{path} is not an oxts record of 30 numbers. Unpack the drive again.") from error
