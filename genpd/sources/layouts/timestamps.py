"""Pictures with a `timestamps.txt` or the like, in their folder or the one above: a line for each."""

from pathlib import Path

import numpy as np

from genpd.core.cells import CLOCK, SECONDS_PER_UNIT, TIME_WORDS, read_numbers, read_times, time_unit_of, unix_unit
from genpd.core.errors import InputError
from genpd.core.table import Cells, Table, reading, words_of
from genpd.sources.clocks import is_frame_step
from genpd.sources.drive import usual_step
from genpd.sources.frames import FramesDrive
from genpd.sources.names import ImageSeries

FILES = ("timestamps.txt", "times.txt", "timestamp.txt", "timestamps.csv")


class TimestampsDrive(FramesDrive):
    """Line N times the picture with the number N or, where there are as many of each, the Nth picture."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        return series.stamps_s is None and find_timestamps(folder) is not None

    def stored_stamps_s(self, series: ImageSeries) -> np.ndarray | None:
        if (path := find_timestamps(self.path)) is None:
            return series.stamps_s
        stamps_s = read_timestamps(path)
        if len(stamps_s) == len(series.names):
            return stamps_s
        numbers = np.array(series.numbers or [0.5])
        if numbers.dtype.kind != "i" or numbers[0] >= len(stamps_s) or numbers[-1] > len(stamps_s):
            raise InputError(f"{path} has {len(stamps_s)} times for {len(series.names)} pictures. Correct it.")
        return np.append(stamps_s, np.nan)[numbers]


def find_timestamps(folder: Path) -> Path | None:
    """Return the file that times a folder's pictures."""
    above = folder.parent if folder.name not in ("", "..") else folder.resolve().parent
    return next((path for place in (folder, above) for name in FILES if (path := place / name).is_file()), None)


def read_timestamps(path: Path) -> np.ndarray:
    """Return a file's times in seconds, with dates as Unix times."""
    with reading(path) as text:
        column = _time_column(text)
        unit = None if CLOCK.fullmatch(column.texts[0]) else time_unit_of(column.heading) or _only_unit(column)
        since_first_s, first_s = read_times(column, "point", unit, "")
    return since_first_s + np.nan_to_num(first_s)


def _time_column(text: str) -> Cells:
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    rows = {line: row for line, row in lines if row.removeprefix("-")[:1].isdecimal()}
    first = next(iter(rows.values()), "a b")
    clock = CLOCK.fullmatch(first)
    if (clock and len(clock["date"].split()) <= 1) or not any(separator in first for separator in " \t,;"):
        return Cells("time", list(rows), list(rows.values()))
    table = Table(text)
    times = [index for index, heading in enumerate(table.header) if TIME_WORDS.intersection(words_of(heading))]
    if len(times) != 1 or not (column := table.columns(times)[0]).texts:
        raise InputError("No one column is plainly the time. Keep one time on a line, or head its column time_s.")
    return column


def _only_unit(column: Cells) -> str:
    """Return the unit in which the steps are a camera's. Units are 1000 apart, so only one can be."""
    values = read_numbers(column, "point")
    step = usual_step(values)
    units = (unit for unit, unit_s in SECONDS_PER_UNIT.items() if is_frame_step(step * unit_s))
    unit = next(units, None)
    if unit is None or (step == 1 and not unix_unit(values[0]) and not (values % 1).any()):
        raise InputError("Its numbers are no camera's times, in any unit. Correct it.")
    return unit
