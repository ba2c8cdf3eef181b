"""Numbers and times as tables spell them. A spelling with two meanings is refused."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
from dateutil import parser as dates

from genpd.core.errors import InputError
from genpd.simulation.traces.headings import time_unit_of
from genpd.simulation.traces.table import Cells

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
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


def decimal_mark(columns: Sequence[Cells], separator: str) -> str:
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
                doubtful = doubtful or column.error(
                    index, "can be read in two ways. Give --trace.decimal point or comma."
                )
    if doubtful:
        raise doubtful
    return "point"


def read_numbers(column: Cells, decimal: str) -> np.ndarray:
    """Return a column as finite floats."""
    mark = MARKS[decimal]
    grouping = SPACES + ("," if mark == "." else ".")
    grouped = re.compile(GROUPED.format(grouping) + rf"(?:[{mark}]\d*)?")
    values = np.empty(len(column.texts))
    for index, text in enumerate(column.texts):
        if grouping[-1] not in text:
            with suppress(ValueError):
                values[index] = float(text.replace(mark, "."))
                continue
        if not grouped.fullmatch(text):
            raise column.error(index, f"is not a number with a decimal {decimal}. Correct it, or delete the row.")
        values[index] = float(re.sub(f"[{grouping}]", "", text).replace(mark, "."))
    column.require(np.isfinite(values), "is not a finite number. Correct it, or delete the row.")
    return values


def read_times_s(column: Cells, decimal: str, unit: str | None) -> np.ndarray:
    """Return a column of numbers, clock times or dates as seconds from its first row."""
    if CLOCK.fullmatch(column.texts[0]):
        times_s = _read_clock_s(column)
        return times_s - times_s[0]
    if ":" in column.texts[0]:
        raise column.error(0, "is not hours, minutes and seconds. Save times as 2024-12-31 23:59:59.9, or as numbers.")
    values = read_numbers(column, decimal)
    low_s, high_s = UNIX_RANGE_S
    is_unix = (name for name, unit_s in SECONDS_PER_UNIT.items() if low_s <= values[0] * unit_s < high_s)
    unit = unit or time_unit_of(column.heading) or next(is_unix, None)
    if unit is None:
        raise InputError(f"{column.heading!r} states no unit. Give --trace.time_unit s, ms, us or ns.")
    return (values - values[0]) * SECONDS_PER_UNIT[unit]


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
    for is_day_first in (False,) if re.match(r"\d{4}", spellings[0]) else (False, True):
        numbers = []
        for day in spellings:
            try:
                parsed = dates.parse(day.replace(".", "/"), dayfirst=is_day_first, default=datetime(2000, 1, 1))
            except (ValueError, OverflowError) as error:
                raise column.error(days.index(day), "has no date that can be read. Write it as 2024-12-31.") from error
            numbers.append(parsed.toordinal())
        readings.append([number - numbers[0] for number in numbers])
    if readings[0] != readings[-1]:
        raise column.error(days.index(spellings[1]), "could have the day or the month first. Write it as 2024-12-31.")
    return dict(zip(spellings, readings[0], strict=True))
