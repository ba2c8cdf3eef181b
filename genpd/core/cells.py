"""Numbers and times as tables spell them. A spelling with two meanings is refused."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
from dateutil import parser as dates

from genpd.core.errors import InputError
from genpd.core.table import NO_SAMPLE, Cells, words_of

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
TIME_UNITS = {
    "s": {"s", "sec", "secs", "second", "seconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "us": {"us", "\u00b5s", "\u03bcs", "usec", "usecs", "microseconds"},
    "ns": {"ns", "nsec", "nsecs", "nanosec", "nanoseconds"},
}
TIME_WORDS = frozenset({"time", "timestamp", "datetime", "t", "ts", "elapsed", "epoch", "seconds", "sec", "secs"})
MAX_UNIX_STEP_S = 5.0  # rows further apart may as well be an uptime in a smaller unit
UNIX_RANGE_S = (1e9, 4e9)  # the years 2001 to 2096
DAY_S = 86_400
MARKS = {"point": ".", "comma": ","}
SPACES = "' \u00a0\u202f\u2019"  # which only ever group digits
GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
CLOCK = re.compile(
    r"(?P<date>.*?)[\sT_,]*(?<!\d)(?P<hour>\d\d?)[:.](?P<minute>\d\d)[:.](?P<second>\d\d(?:[.,]\d+)?)"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE,
)


class Times(NamedTuple):
    """A column of times.

    Attributes:
        since_first_s: Each one, counted from the first row's.
        first_s: The first row's, with a date as Unix time; NaN if its day is missing or has two readings.
    """

    since_first_s: np.ndarray
    first_s: float


def decimal_mark(columns: Sequence[Cells], separator: str, advice: str) -> str:
    """Return `point` or `comma`, from the first number that can be read in only one way."""
    doubtful = None
    for column in columns:
        for index, text in enumerate(column.texts):
            if not (match := re.fullmatch(rf"[-+]?[\d.,{SPACES}]*([.,])\d+(?:[eE][-+]?\d+)?", text)):
                continue
            mark = match[1]
            if text.count(mark) > 1:
                continue  # a date, or groups of digits
            if not re.fullmatch(GROUPED.format(mark), text):
                return "point" if mark == "." else "comma"
            if mark == "," or separator == ";":
                doubtful = doubtful or column.error(index, f"can be read in two ways. {advice}")
    if doubtful:
        raise doubtful
    return "point"


def read_numbers(column: Cells, decimal: str) -> np.ndarray:
    """Return a column as finite floats, and NaN where a cell holds no sample."""
    mark = MARKS[decimal]
    grouping = SPACES + ("," if mark == "." else ".")
    grouped = re.compile(GROUPED.format(grouping) + rf"(?:[{mark}]\d*)?")
    values = np.empty(len(column.texts))
    for index, cell in enumerate(column.texts):
        text = cell.replace("\N{MINUS SIGN}", "-")
        if grouping[-1] not in text:
            with suppress(ValueError):
                values[index] = float(text.replace(mark, "."))
                continue
        if text.lower() in NO_SAMPLE:
            values[index] = np.nan
            continue
        if not grouped.fullmatch(text):
            raise column.error(index, f"is not a number with a decimal {decimal}. Correct it, or delete the row.")
        values[index] = float(re.sub(f"[{grouping}]", "", text).replace(mark, "."))
    column.require(~np.isinf(values), "is not a finite number. Correct it, or delete the row.")
    return values


def time_unit_of(heading: str) -> str | None:
    """Return `s`, `ms`, `us` or `ns` if the heading names one."""
    units = [unit for unit, spellings in TIME_UNITS.items() if spellings & set(words_of(heading))]
    return units[0] if len(units) == 1 else None


def unix_unit(value: float) -> str | None:
    """Return the unit in which a number is a Unix time of this century, if there is one."""
    low_s, high_s = UNIX_RANGE_S
    return next((unit for unit, unit_s in SECONDS_PER_UNIT.items() if low_s <= value * unit_s < high_s), None)


def read_times(column: Cells, decimal: str, unit: str | None, advice: str) -> Times:
    """Read numbers, clock times or dates. `advice` says how to state the unit, where that is needed."""
    if match := CLOCK.fullmatch(column.texts[0]):
        times_s = _read_clock_s(column)
        return Times(times_s - times_s[0], _midnight_s(match["date"]) + times_s[0])
    if ":" in column.texts[0]:
        raise column.error(0, "is not hours, minutes and seconds. Save times as 2024-12-31 23:59:59.9, or as numbers.")
    values = read_numbers(column, decimal)
    column.require(~np.isnan(values), "is no time. Fill it in, or delete the row.")
    unit = unit or time_unit_of(column.heading) or _unit_if_unix(values)
    if unit is None:
        raise InputError(f"{column.heading!r} states no unit. {advice}")
    return Times((values - values[0]) * SECONDS_PER_UNIT[unit], values[0] * SECONDS_PER_UNIT[unit])


def _unit_if_unix(values: np.ndarray) -> str | None:
    unit, steps = unix_unit(values[0]), np.diff(np.unique(values))
    is_sparse = (
        unit and len(steps) and np.quantile(steps, 0.5, method="lower") * SECONDS_PER_UNIT[unit] > MAX_UNIX_STEP_S
    )
    return None if is_sparse else unit


def _midnight_s(day: str) -> float:
    try:
        readings = {_parse_day(day, is_day_first) for is_day_first in _orders(day)}
    except (ValueError, OverflowError):
        return np.nan
    return (readings.pop() - date(1970, 1, 1).toordinal()) * DAY_S if len(readings) == 1 else np.nan


def _orders(day: str) -> tuple[bool, ...]:
    return (False,) if re.match(r"\d{4}", day) else (False, True)


def _parse_day(day: str, is_day_first: bool) -> int:
    return dates.parse(day.replace(".", "/"), dayfirst=is_day_first, default=datetime(2000, 1, 1)).toordinal()


def _read_clock_s(column: Cells) -> np.ndarray:
    times_s, days = np.empty(len(column.texts)), []
    for index, text in enumerate(column.texts):
        if not (match := CLOCK.fullmatch(text)):
            raise column.error(index, "is not a time like the first row's. Correct it, or delete the row.")
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"][0] in "pP")
        minutes = 60 * hour + int(match["minute"])
        if match["sign"]:
            minutes -= int(match["sign"] + "1") * (60 * int(match["zone_hours"]) + int(match["zone_minutes"] or 0))
        times_s[index] = 60 * minutes + float(match["second"].replace(",", "."))
        days.append(match["date"])
    if not any(days):
        return np.unwrap(times_s, period=DAY_S)  # past midnight
    number = _day_numbers(column, days)
    return times_s + DAY_S * np.array([number[day] for day in days])


def _day_numbers(column: Cells, days: list[str]) -> dict[str, int]:
    """Count days from the first. Only differences matter, so one date needs no reading at all."""
    spellings = list(dict.fromkeys(days))
    if len(spellings) == 1:
        return {spellings[0]: 0}
    readings = []
    for is_day_first in _orders(spellings[0]):
        numbers = []
        for day in spellings:
            try:
                numbers.append(_parse_day(day, is_day_first))
            except (ValueError, OverflowError) as error:
                raise column.error(days.index(day), "has no date that can be read. Write it as 2024-12-31.") from error
        readings.append([number - numbers[0] for number in numbers])
    if readings[0] != readings[-1]:
        raise column.error(days.index(spellings[1]), "could have the day or the month first. Write it as 2024-12-31.")
    return dict(zip(spellings, readings[0], strict=True))
