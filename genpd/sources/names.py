"""What the names of pictures say: which belong together, in which order, and when each was taken."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.sources.clocks import MAX_FPS, MAX_STEP_S
from genpd.sources.drive import usual_step

NS = 10**9
DATE_TIME = r"(?:19|20)\d\d[_.-]?[01]\d[_.-]?[0-3]\d(?:[_t -]|--)?[0-2]\d[_:.-]?[0-5]\d[_:.-]?[0-5]\d"
STAMP = re.compile(
    rf"(?P<date>{DATE_TIME})(?:(?P<mark>[_.,-]?)(?P<fraction>\d{{1,9}}))?"
    r"|(?P<whole>1\d{9}(?:\d{3}){1,3})"
    r"|(?P<unix>[1-3]\d{9})(?:(?P<unix_mark>[_.,-])(?P<unix_fraction>\d{1,9}))?"
)
#: A date and time, a Unix time, seconds with a fraction, or a counter. Most numbers are told from the first at once.
NUMBER = re.compile(
    rf"((?=\d)(?:\d{{1,3}}(?![\d.])|0\d*(?![\d.])|{DATE_TIME}(?:[_.,-]?\d{{1,9}})?(?!\d)|[1-3]\d{{9}}[_,-]\d{{1,9}}(?!\d)"
    r"|\d{9,}\.\d+|^\d+\.\d+$|\d+\.\d+(?=_?m?s(?:ec)?(?![a-z]))|\d+))"
)
UNIT = re.compile(r"_?([mun]?s)(?:ec)?(?![a-z])")
NS_PER_UNIT = {"s": NS, "ms": 10**6, "us": 1000, "ns": 1}
MAX_CAMERAS = 8
PAUSE_S = 1.5


@dataclass
class ImageSeries:
    """Pictures of one folder whose names differ only in a frame number or a time.

    Attributes:
        pattern: Their lower-case name, with `#` for what changes.
        names: The files, in the order of recording.
        ticks: Each one's place, from 0, rising by about 1 where none is missing.
        numbers: Each one's frame number, if they have one.
        stamps_s: The time that each one's name states, if they do.
    """

    pattern: str
    names: list[str]
    ticks: np.ndarray
    numbers: Sequence[float] | None = None
    stamps_s: np.ndarray | None = None


def numbered_series(folder: Path, files: Iterable[str]) -> list[ImageSeries]:
    """Group pictures whose names differ only in their frame number or time, and sort each group."""
    alike: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for file in files:
        parts = NUMBER.split(file.rpartition(".")[0].lower())  # text, number, text, ...
        if len(parts) > 1:
            parts.append(file)
            alike[tuple(parts[:-1:2])].append(parts)
    found = [series for rows in alike.values() for series in _series_of(folder, rows)]
    return sorted(found, key=lambda series: series.pattern)


def time_in(name: str) -> float | None:
    """Return the date and time in a name, to the second, as Unix time."""
    match = re.search(rf"(?<!\d){DATE_TIME}", name.lower())
    return _date_s(match[0]) if match else None


def format_1_ends(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the first and last of each run of names that differ in one number, which format 1 took for a drive."""
    rows = [re.split(r"(\d+)", Path(name).stem) for name in names]
    if len(set(map(len, rows))) > 1:
        return []
    counts = {place: len({row[place] for row in rows}) for place in range(len(rows[0]) - 2, 0, -2)}
    place = _frame_number_places(counts, len(rows), is_cityscapes=False)[0]
    runs = defaultdict(list)
    for name, row in zip(names, rows, strict=True):
        runs[Path(name).parent, *row[:place], *row[place + 1 :]].append((int(row[place]), name))
    return [(min(run)[1], max(run)[1]) for run in runs.values() if len(run) > 1]


def _series_of(folder: Path, rows: list[list[str]]) -> Iterable[ImageSeries]:
    """Part names of one shape by the numbers that tell cameras and recordings apart."""
    *columns, _ = zip(*rows, strict=True)
    counts = {place: len(set(columns[place])) for place in range(len(columns) - 2, 0, -2)}
    clock = next((place for place in counts if _is_clock(columns[place], columns[place + 1][0], counts[place])), None)
    if clock is None:
        changing = _frame_number_places(counts, len(rows), is_cityscapes=columns[-1][0] == "bit")
    else:
        changing = [place for place in counts if counts[place] > MAX_CAMERAS and place != clock][::-1]
        changing = [place for place in changing if counts[place] * MAX_CAMERAS >= counts[clock]] + [clock]
    telling = [columns[place] for place in counts if counts[place] > 1 and place not in changing]
    groups = defaultdict(list)
    for key, row in zip(zip(*telling, strict=True) if telling else [()] * len(rows), rows, strict=True):
        groups[key].append(row)
    for group in groups.values():
        pattern = "".join("#" if place in changing else part for place, part in enumerate(group[0][:-1]))
        yield _sorted(folder, pattern, group, changing[0] if changing[0] != clock else None, clock)


def _frame_number_places(counts: dict[int, int], total: int, is_cityscapes: bool) -> list[int]:
    """Return which part of the names is the frame number, then any others that change with every frame.

    Failing such a set, it is the last number that takes more values than a camera's would, or else the most.
    """
    if is_cityscapes and len(counts) > 1:  # leftImg8bit, where the frame may be constant
        return [list(counts)[1]]
    if total > 1 and set(counts.values()) - {1} == {total}:
        return sorted(place for place in counts if counts[place] > 1)
    return [max(counts, key=lambda place: min(counts[place], MAX_CAMERAS + 1))]


def _is_clock(texts: Sequence[str], following: str, count: int) -> bool:
    """Whether a part of the names is each frame's time, and not the start of its recording."""
    if count == 1 or not (STAMP.fullmatch(texts[0]) or UNIT.match(following)):
        return False
    stamps_ns = _stamps_ns(list(set(texts)), following)
    return stamps_ns is not None and (
        count * MAX_CAMERAS >= len(texts) or usual_step(np.sort(stamps_ns)) <= PAUSE_S * NS
    )


def _sorted(folder: Path, pattern: str, rows: list[list[str]], counter: int | None, clock: int | None) -> ImageSeries:
    files = [row[-1] for row in rows]
    numbers = None if counter is None else [_number(row[counter]) for row in rows]
    stamps_ns = None if clock is None else _stamps_ns([row[clock] for row in rows], rows[0][clock + 1])
    if numbers is not None and (stamps_ns is None or len(set(numbers)) == len(numbers)):
        keys: Sequence = numbers
    else:
        assert stamps_ns is not None
        keys, numbers = list(zip(stamps_ns.tolist(), numbers or [0] * len(rows), strict=True)), None
    order = sorted(range(len(rows)), key=keys.__getitem__)
    if len(set(keys)) < len(keys):
        first, second = next(pair for pair in pairwise(order) if keys[pair[0]] == keys[pair[1]])
        raise InputError(f"{folder / files[first]} and {files[second]} have the same frame number. Move one away.")
    if numbers is not None:
        numbers = [numbers[row] for row in order]
        ticks = np.array([number - numbers[0] for number in numbers], float)
        ticks /= usual_step(ticks)
    else:
        assert stamps_ns is not None
        ticks = _ticks(stamps_ns[order])
    stamps_s = stamps_ns[order] / NS if stamps_ns is not None and _are_times(stamps_ns) else None
    return ImageSeries(pattern, [files[row] for row in order], ticks, numbers, stamps_s)


def _number(text: str) -> float:
    if text.isdecimal():
        return int(text)
    return float(text) if re.fullmatch(r"\d+\.\d+", text) else int(re.sub(r"\D", "", text))


def _are_times(stamps_ns: np.ndarray) -> bool:
    """Whether stamps time each frame, and are not a counter or a clock of whole seconds."""
    steps_s = np.diff(np.sort(stamps_ns)) / NS
    usual_s = usual_step(np.cumsum(np.append(0, steps_s)))
    if not len(steps_s) or usual_s < 1 / MAX_FPS or np.mean(steps_s == 0) > 0.1 or not (stamps_ns % NS).any():
        return False
    # A count within each second fills only its start.
    return bool(usual_s * len(steps_s) >= 0.5 * steps_s[steps_s < PAUSE_S].sum())


def _ticks(stamps_ns: np.ndarray) -> np.ndarray:
    """Space frames whose names hold whole seconds and a count, or a counter that looks like a time."""
    steps, seconds = np.diff(stamps_ns), np.diff(stamps_ns // NS)
    within = steps[(seconds == 0) & (steps > 0)]
    steps = np.maximum(steps / (np.quantile(within, 0.5, method="lower") if len(within) else NS), 1)
    steps[seconds == 1] = 1
    steps[seconds > 1] = np.maximum(steps[seconds > 1], MAX_FPS)
    return np.append(0, np.cumsum(steps))


def _stamps_ns(texts: Sequence[str], following: str) -> np.ndarray | None:
    """Read a part of the names as times, if all of them are."""
    if (unit := UNIT.match(following)) and all(re.fullmatch(r"\d{1,19}(\.\d+)?", text) for text in texts):
        stamps = [round(_number(text) * NS_PER_UNIT[unit[1]]) for text in texts]
        return np.array(stamps) if max(stamps) < 2**63 else None
    if texts[0].isdecimal() and len(texts[0]) in (13, 16, 19) and texts[0][0] == "1":
        return _whole_unix_ns(texts)
    seconds, fractions, is_decimal = [], [], False
    for text in texts:
        match = STAMP.fullmatch(text)
        if not match or match["whole"]:
            return None
        if (second := _date_s(match["date"]) if match["date"] else int(match["unix"])) is None:
            return None
        seconds.append(second)
        fractions.append(match["fraction"] or match["unix_fraction"] or "")
        is_decimal |= match["mark"] == "." or match["unix_mark"] in (".", ",")
    if is_decimal:
        fractions_ns = [int(fraction.ljust(9, "0")) for fraction in fractions]
    else:  # a whole number of some unit, perhaps unpadded; under three digits it is a count
        width = max(map(len, fractions))
        fractions_ns = [int(fraction or 0) * 10 ** (9 - width if width > 2 else 0) for fraction in fractions]
    return np.array(seconds, np.int64) * NS + fractions_ns


def _whole_unix_ns(texts: Sequence[str]) -> np.ndarray | None:
    """Read Unix times in ms, us or ns. A smaller unit since power-on looks alike, but gives no camera's rate."""
    if len(set(map(len, texts))) > 1 or not "".join(texts).isdecimal() or not min(texts)[0] == max(texts)[0] == "1":
        return None
    stamps_ns = np.array(texts, np.int64) * 10 ** (19 - len(texts[0]))
    return stamps_ns if usual_step(np.sort(stamps_ns)) < MAX_STEP_S * NS else None


@lru_cache(64)
def _date_s(text: str) -> int | None:
    try:
        return int(datetime.strptime(re.sub(r"\D", "", text), "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None
