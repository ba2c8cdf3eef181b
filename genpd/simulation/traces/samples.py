"""The uplink's samples in a table: which rows they are, and in which order."""

from functools import partial
from itertools import pairwise

import numpy as np

from genpd.core.cells import SECONDS_PER_UNIT, decimal_mark, read_numbers, read_times, time_unit_of
from genpd.core.errors import InputError
from genpd.core.table import Cells, Table, words_of
from genpd.simulation.traces.headings import (
    choose_columns,
    count_known,
    direction_of,
    fraction_column,
    named_columns,
    rate_scale,
)
from genpd.simulation.traces.trace import TraceSettings

MAX_RATE_MBPS = 1e9
MAX_STEPS_BACK = 2.0  # usual steps; a row that is further out of order belongs to another recording
MAX_FLOWS = 4  # that take turns in one file
WAY_HEADINGS = frozenset({"direction", "dir", "way"})
DIRECTION_HEADINGS = WAY_HEADINGS | {"link", "test", "type", "mode"}
FLOW_HEADINGS = DIRECTION_HEADINGS | {
    "interface",
    "iface",
    "modem",
    "sim",
    "device",
    "ue",
    "imsi",
    "rnti",
    "stream",
    "flow",
}


def read_samples(text: str, settings: TraceSettings) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return rising times in seconds, the Mbps at each, and notes on how they were read."""
    table, notes = Table(text, partial(count_known, settings=settings)), list[str]()
    time_index, rate_index = choose_columns(table.header, settings)
    fraction = fraction_column(table.header, time_index)
    timing = [time_index] if fraction is None else [time_index, fraction]
    labelling = _labelling_columns(table, settings, {rate_index, *timing})
    rates, *others = table.columns([rate_index], timing + labelling)
    if not rates.texts:
        raise InputError(f"{rates.heading!r} has no values. Choose another column with `trace.rate_column`.")
    is_kept = _uplink_rows(rates, others[len(timing) :], settings, notes)
    rates, times, *fractions = (_only(column, is_kept) for column in (rates, *others[: len(timing)]))

    scale = rate_scale(rates.heading, settings.rate_unit)
    mark = settings.decimal or decimal_mark([times, rates], table.separator, "Give `trace.decimal` point or comma.")
    times_s = read_times(times, mark, settings.time_unit, "Give `trace.time_unit` s, ms, us or ns.").since_first_s
    for column in fractions:
        times_s = times_s + read_numbers(column, mark) * SECONDS_PER_UNIT[str(time_unit_of(column.heading))]
        column.require(np.isfinite(times_s), "is no time. Fill it in, or delete the row.")
    rates_mbps = read_numbers(rates, mark) * scale
    rates.require((rates_mbps >= 0) & (rates_mbps <= MAX_RATE_MBPS), "is not a possible rate. Correct or empty it.")
    if np.ptp(times_s) == 0:
        raise InputError(f"{rates.heading!r} has a rate at only one time, and a trace needs two. Use a longer log.")
    order = _order(times, times_s, notes)
    labels = [_only(column, is_kept) for column in others[len(timing) :]]
    return *_one_at_a_time(times_s[order], rates_mbps[order], labels, settings, notes), notes


def _labelling_columns(table: Table, settings: TraceSettings, used: set[int]) -> list[int]:
    """Return the columns that may tell one flow's rows from another's. That of `settings.rows` comes first."""
    if settings.rows == "all":
        return []
    asked = named_columns(table.header, settings.rows.partition("=")[0])[:1] if settings.rows else []
    if settings.rows and not (asked and "=" in settings.rows):
        raise InputError(f"`trace.rows` {settings.rows} names no column. Write HEADING=VALUE, as direction=UL.")
    directed = {index for row in table.head for index, cell in enumerate(row) if _direction_in(cell)}
    return asked + [
        index
        for index, heading in enumerate(table.header)
        if index not in used
        and (index in directed or FLOW_HEADINGS.intersection(words_of(heading)) or _states_way(heading))
    ]


def _uplink_rows(rates: Cells, labels: list[Cells], settings: TraceSettings, notes: list[str]) -> np.ndarray:
    if settings.rows and labels:
        value = settings.rows.partition("=")[2].strip().lower()
        is_kept = np.array([text.lower() == value for text in labels[0].texts])
        if not is_kept.any():
            raise InputError(f"No row has {settings.rows}. Give `trace.rows` a value such as {labels[0].texts[0]!r}.")
        return is_kept
    for column in labels:
        directions = {text: _direction_in(text) for text in dict.fromkeys(column.texts)}
        if "down" not in directions.values() or not _tells_direction(column, rates):
            continue
        if "up" not in directions.values() or any(text and not way for text, way in directions.items()):
            raise InputError(
                f"{column.heading!r} marks rows as {', '.join(map(repr, list(directions)[:4]))}, which may be a "
                f"downlink. Choose the uplink's with `trace.rows` '{column.heading}=VALUE', or give `trace.rows` all."
            )
        notes.append(f"Only the rows that {column.heading!r} marks as the uplink were read.")
        return np.array([directions[text] == "up" for text in column.texts])
    for column in labels if settings.repeats is None else ():
        if _holds_several_flows(column):
            raise InputError(
                f"{column.heading!r} marks rows of several kinds, which may be several links or directions. Choose the "
                f"uplink's, as with `trace.rows` '{column.heading}={column.texts[0]}', or give `trace.rows` all."
            )
    return np.ones(len(rates.texts), bool)


def _holds_several_flows(column: Cells) -> bool:
    """Whether a column has two directions, however it spells them, or a few kinds of row that take turns."""
    kinds = len({text.lower() for text in column.texts if text})
    turns = sum(earlier != later for earlier, later in pairwise(filter(None, column.texts)))
    take_turns = 1 < kinds <= MAX_FLOWS and turns > max(kinds, len(column.texts) / 2)
    return take_turns or (kinds == 2 and _states_way(column.heading))


def _states_way(heading: str) -> bool:
    """Whether a heading is such as `direction` or `is_uplink`."""
    words = words_of(heading)
    is_flag = words[:1] == ["is"] and any(word.endswith(("link", "load")) and direction_of(word) for word in words)
    return is_flag or not WAY_HEADINGS.isdisjoint(words)


def _direction_in(cell: str) -> str | None:
    return direction_of(cell) if cell[:1].isalpha() and len(words_of(cell)) <= 2 else None  # as `TCP DL`, and no remark


def _tells_direction(column: Cells, rates: Cells) -> bool:
    """Whether a column that mentions a downlink says which way each rate went."""
    words = set(words_of(column.heading))
    if all("down" in words_of(text) for text in set(column.texts) if _direction_in(text) == "down"):
        return bool(words & WAY_HEADINGS)  # or else it is the link's state
    return bool(words & DIRECTION_HEADINGS) or direction_of(rates.heading) != "up"


def _only(column: Cells, is_kept: np.ndarray) -> Cells:
    if is_kept.all():
        return column
    rows = np.flatnonzero(is_kept).tolist()
    return Cells(column.heading, [column.lines[row] for row in rows], [column.texts[row] for row in rows])


def _order(times: Cells, times_s: np.ndarray, notes: list[str]) -> np.ndarray:
    if not (np.diff(times_s) > 0).any():  # the newest row comes first
        return np.arange(len(times_s))[::-1]
    behind_s = np.maximum.accumulate(times_s) - times_s
    usual_s = np.quantile(np.diff(np.unique(times_s)), 0.5, method="lower")
    complaint = "is earlier than the row above. Sort the rows, or keep one recording in a file."
    times.require(behind_s <= MAX_STEPS_BACK * usual_s, complaint)
    if behind_s.any():
        notes.append(
            f"Rows are a little out of order, first on line {times.lines[behind_s.argmax()]}, and were sorted."
        )
    return np.argsort(times_s, kind="stable")


def _one_at_a_time(
    times_s: np.ndarray, rates_mbps: np.ndarray, labels: list[Cells], settings: TraceSettings, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Settle rows that share a time. A few are a coarse clock's; if most do, they could be anything."""
    moments_s, firsts, moment, repeats = np.unique(times_s, True, True, True)
    if settings.repeats in ("sum", "mean"):
        return moments_s, np.bincount(moment, rates_mbps) / (repeats if settings.repeats == "mean" else 1)
    if settings.repeats is None and np.mean(repeats > 1) >= 0.5:
        choices = [f"`trace.rows` '{one.heading}={one.texts[0]}'" for one in labels if len(set(one.texts)) > 1][:1]
        raise InputError(
            "Its rows share their times. Give `trace.repeats` spread if the clock is coarse, sum if they are parallel "
            f"streams, or mean. Or keep one kind, with {choices[0] if choices else '`trace.rows` HEADING=VALUE'}."
        )
    if settings.repeats is None and repeats.max() > 1:
        notes.append(f"{repeats[repeats > 1].sum()} rows share a time, and last for equal parts of its step.")
    steps_s = np.diff(moments_s)
    usual_s = np.quantile(steps_s, 0.5, method="lower")
    share = (np.arange(len(times_s)) - firsts[moment]) / repeats[moment]
    return times_s + share * np.minimum(np.append(steps_s, usual_s), usual_s)[moment], rates_mbps
