"""Udacity's simulators (`IMG/` beside a log) and its car (`center/`, `left/` and `right/` beside a table)."""

from pathlib import Path, PureWindowsPath

import numpy as np

from genpd.core.cells import read_numbers
from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.core.table import Table, reading
from genpd.sources.frames import FramesDrive
from genpd.sources.names import ImageSeries
from genpd.sources.signal_table import SPEED_UNITS

#: For each log: its number of columns, those that name pictures, and each signal's column and factor.
SIMULATOR_LOGS = {
    "driving_log.csv": (
        7,
        (0, 1, 2),
        {"steering": (3, -1.0), "throttle": (4, 1.0), "brake": (5, 1.0), "speed_mps": (6, SPEED_UNITS["mph"])},
    ),
    "robot_log.csv": (10, (0,), {"steering": (1, 1.0), "throttle": (2, 1.0), "brake": (3, 1.0), "speed_mps": (4, 1.0)}),
}
CAR_LOGS = ("steering.csv", "interpolated.csv", "final_evaluation.csv", "CH2_final_evaluation.csv")
CAR_HEADINGS = {"time": ("timestamp", "frame_id"), "steering": ("angle", "steering_angle"), "speed_mps": ("speed",)}


class UdacitySimulatorDrive(FramesDrive):
    """The names hold the times. The car's log steers right-positive and counts miles an hour."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        return folder.absolute().name == "IMG" and _log_beside(folder, tuple(SIMULATOR_LOGS)) is not None

    def logged_signals(self) -> Signals:
        if (path := _log_beside(self.path, tuple(SIMULATOR_LOGS))) is None:
            return Signals()
        width, cameras, signals = SIMULATOR_LOGS[path.name]
        with reading(path) as text:
            table = Table(text)
            if len(table.header) != width:
                raise InputError(f"It has {len(table.header)} columns, not {width}. Save it with decimal points.")
            columns = table.columns([index for index, _ in signals.values()], cameras)
            values = {
                name: np.tile(read_numbers(column, "point") * factor, len(cameras))
                for (name, (_, factor)), column in zip(signals.items(), columns, strict=False)
            }
        names = [PureWindowsPath(text).name for column in columns[len(signals) :] for text in column.texts]
        return self.signals_by_name(names, **values)


class UdacityCarDrive(FramesDrive):
    """The names, and the table's times, are nanoseconds. The wheel's angle is left-positive."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        is_camera = series.stamps_s is not None and folder.absolute().name in ("center", "left", "right")
        return is_camera and _log_beside(folder, CAR_LOGS) is not None

    def logged_signals(self) -> Signals:
        if self.origin_s is None or (path := _log_beside(self.path, CAR_LOGS)) is None:
            return Signals()
        with reading(path) as text:
            table = Table(text)
            found = {
                name: table.header.index(heading)
                for name, headings in CAR_HEADINGS.items()
                for heading in reversed(headings)
                if heading in table.header
            }
            if not {"time", "steering"} <= found.keys():
                raise InputError("It lacks Udacity's timestamp or angle column. Restore it, or move it away.")
            columns = zip(found, table.columns(list(found.values())), strict=True)
            values = {name: read_numbers(column, "point") for name, column in columns}
        return Signals.from_columns(values.pop("time") / 1e9 - self.origin_s, **values)


def _log_beside(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((path for name in names if (path := folder.absolute().parent / name).is_file()), None)
