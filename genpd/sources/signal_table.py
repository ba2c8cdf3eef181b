"""Signals in a table: a whole file, or rows as they are written."""

import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from genpd.core.cells import SECONDS_PER_UNIT, TIME_WORDS, decimal_mark, read_numbers, read_times, time_unit_of
from genpd.core.errors import InputError
from genpd.core.signals import SIGNAL_NAMES, Series, Signals
from genpd.core.table import (
    HEAD_ROWS,
    SEPARATORS,
    Cells,
    Table,
    check_width,
    headings_of,
    is_comment,
    reading,
    split_rows,
    words_of,
)

#: SI units in each unit that a heading may state.
SPEED_UNITS = {"mps": 1.0, "ms": 1.0, "kmh": 1 / 3.6, "kph": 1 / 3.6, "kmph": 1 / 3.6, "mph": 0.44704}
RATE_UNITS = dict.fromkeys(("rps", "rads", "radps"), 1.0) | dict.fromkeys(("dps", "degs", "degps"), math.pi / 180)
HEADING = re.compile(
    r"(?P<what>speed|(?:yaw|pitch|roll)rate)(?P<unit>.*)|(?P<command>steering|throttle|brake)(?:wheel)?(?:angle)?"
    r"(?:rad|deg|pct|percent)?"
)
NAME_THE_TIME = "Call it time_s, if it is in seconds."
MAX_LINE_CHARACTERS = 1 << 16
POLL_S = 0.005

Row = tuple[float | None, dict[str, float]]


def read_signals(path: Path) -> Signals:
    """Read a file with `time_s` and any signals, on the file's own clock. A table of other things gives none."""
    with reading(path) as text:
        if not text.strip():
            return Signals()
        table = Table(text, _count_known)
        found = _signal_columns(table.header)
        if not found:
            return Signals()
        time_index = _time_column(table.header)
        if time_index is None:
            raise InputError("It has signals but no times. Add a column time_s.")
        *values, times = table.columns([index for index, _ in found.values()], [time_index])
        if not times.texts:
            return Signals()
        mark = decimal_mark([times, *values], table.separator, "Save it with decimal points, and commas between cells.")
        since_first_s, first_s = read_times(times, mark, None, NAME_THE_TIME)
        if math.isnan(first_s):
            raise times.error(0, "has no date with one reading. Write it as 2024-12-31 23:59:59.9, or give time_s.")
        series: dict[str, Series] = {}
        for (name, (_, scale)), cells in zip(found.items(), values, strict=True):
            numbers = read_numbers(cells, mark) * scale
            is_known = np.isfinite(numbers)  # rows of one time may each hold other signals
            series.update(Signals.from_columns(first_s + since_first_s[is_known], **{name: numbers[is_known]}))
        return Signals(series)


def signal_rows(lines: Iterable[str], on_error: Callable[[InputError], None] | None = None) -> Iterator[Row]:
    """Yield each row's time in seconds and its signals, as soon as its line has come.

    Args:
        lines: A header, then rows, such as `sys.stdin` or `follow_lines`. Without a time column, times are None.
        on_error: Is told of a bad row, which is then passed over. By default it is raised.

    Raises:
        InputError: If no header names a signal.
    """
    numbered = enumerate(lines, 1)
    header, separator = _read_header(numbered)
    found, time_index = _signal_columns(header), _time_column(header)
    unit = "s" if time_index is None else time_unit_of(header[time_index])
    if unit is None:
        raise InputError(f"The time column states no unit. {NAME_THE_TIME}")

    def number(line: int, row: list[str], index: int) -> float:
        text = row[index].strip() if index < len(row) else ""
        is_comma = "," in text and "." not in text and separator != ","
        return float(read_numbers(Cells(header[index], [line], [text]), "comma" if is_comma else "point")[0])

    for line, text in numbered:
        try:
            for _, row in split_rows([text], separator):
                if is_comment(row) or headings_of(row, separator) == header:
                    continue
                check_width(line, row, len(header))
                values = {name: number(line, row, index) * scale for name, (index, scale) in found.items()}
                t_s = None if time_index is None else number(line, row, time_index) * SECONDS_PER_UNIT[unit]
                if t_s is not None and math.isnan(t_s):
                    raise InputError(f"Line {line} has no time. Fill it in.")
                if known := {name: value for name, value in values.items() if not math.isnan(value)}:
                    yield t_s, known
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)


def follow_lines(path: Path, stop: threading.Event) -> Iterator[str]:
    """Yield the whole lines of a file or a named pipe, and wait for more until `stop` is set."""
    try:
        with path.open(encoding="utf-8", errors="replace") as stream:
            line = ""
            while not stop.is_set():
                line += (more := stream.readline(MAX_LINE_CHARACTERS))
                if len(line) >= MAX_LINE_CHARACTERS:
                    raise InputError(f"{path} has a line of over {MAX_LINE_CHARACTERS} characters. Check the path.")
                if line.endswith("\n"):
                    yield line
                    line = ""
                elif not more:
                    stop.wait(POLL_S)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _read_header(lines: Iterator[tuple[int, str]]) -> tuple[list[str], str]:
    for line, text in lines:
        readings = [
            (headings_of(row, separator), separator)
            for separator in sorted(SEPARATORS, key=lambda separator: separator != ",")
            for _, row in split_rows([text.removeprefix("\ufeff")], separator)
        ]
        if named := [reading for reading in readings if any(map(_meaning, reading[0]))]:
            return max(named, key=lambda reading: (reading[1] != " ", _count_known(reading[0])))
        if line >= HEAD_ROWS or re.match(r"\s*[-+]?\d[\d.eE+-]*\s*(?:[,;|\t]|$)", text):
            break
    raise InputError(f"The signals have no header. Start with a line of time_s and any of {', '.join(SIGNAL_NAMES)}.")


def _meaning(heading: str) -> tuple[str, float | None] | None:
    """Return the signal that a heading names, and its unit in SI units if it states one."""
    if not (match := HEADING.fullmatch("".join(words_of(heading.replace("\u00b0", "deg"))))):
        return None
    if match["command"]:
        return match["command"], 1.0
    is_speed = match["what"] == "speed"
    units = SPEED_UNITS if is_speed else RATE_UNITS
    if match["unit"] and match["unit"] not in units:
        return None  # such as speed_limit
    return "speed_mps" if is_speed else match["what"].replace("rate", "_rate_rps"), units.get(match["unit"])


def _count_known(row: Sequence[str]) -> int:
    return sum(bool(_meaning(heading) or TIME_WORDS.intersection(words_of(heading))) for heading in row)


def _signal_columns(header: Sequence[str]) -> dict[str, tuple[int, float]]:
    found: dict[str, tuple[int, float]] = {}
    for index, heading in enumerate(header):
        if meaning := _meaning(heading):
            name, scale = meaning
            if scale is None:
                raise InputError(f"{heading!r} states no unit. Call it {name}, if that is its unit.")
            if name in found:
                raise InputError(f"Both {header[found[name][0]]!r} and {heading!r} could be {name}. Rename one.")
            found[name] = index, scale
    return found


def _time_column(header: Sequence[str]) -> int | None:
    times = [index for index, heading in enumerate(header) if TIME_WORDS.intersection(words_of(heading))]
    times = [index for index in times if words_of(header[index]) == ["time", "s"]] or times
    if len(times) > 1:
        raise InputError(f"Both {header[times[0]]!r} and {header[times[1]]!r} could be the time. Call one time_s.")
    return times[0] if times else None
