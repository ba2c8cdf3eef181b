"""What the vehicle measured and what the operator did, over time.

Axes are ROS's: x forward, y left, z up. Steering is left-positive, in any unit.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genpd.core.errors import InputError
from genpd.core.frame import checked_time

MEASUREMENTS = ("speed_mps", "yaw_rate_rps", "pitch_rate_rps", "roll_rate_rps")
COMMANDS = ("steering", "throttle", "brake")
SIGNAL_NAMES = (*MEASUREMENTS, *COMMANDS)
LOG_SECONDS, MAX_LOG_SAMPLES = 4.0, 16_384  # of each signal


class Series(NamedTuple):
    """One signal's samples: float64 (N,), finite, with rising times."""

    times_s: np.ndarray
    values: np.ndarray


class Signals(Mapping[str, Series]):
    """Series by name, each with its own times. A signal with no sample is absent, and nothing changes afterwards."""

    def __init__(self, series: Mapping[str, Series] | None = None) -> None:
        self._series = {name: one for name, one in (series or {}).items() if len(one.times_s)}

    @classmethod
    def from_columns(cls, times_s: ArrayLike, **columns: ArrayLike) -> "Signals":
        """Build from a table's columns, with rows in any order. NaN is a missing sample."""
        rising, rows = np.unique(np.asarray(times_s, float), return_index=True)
        series = {}
        for name, column in columns.items():
            values = np.asarray(column, float)[rows]
            known = np.isfinite(values) & np.isfinite(rising)
            series[_checked_name(name)] = Series(rising[known], values[known])
        return cls(series)

    def __getitem__(self, name: str) -> Series:
        return self._series[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._series)

    def __len__(self) -> int:
        return len(self._series)

    def between(self, after_s: float, until_s: float, late_s: float = 0.0) -> "Signals":
        """Return the samples of (`after_s`, `until_s`] that are known by `until_s`, if measurements take `late_s`."""
        series = {}
        for name, (times_s, values) in self._series.items():
            last_s = until_s - late_s * (name in MEASUREMENTS)
            part = slice(*times_s.searchsorted((after_s, last_s), "right"))
            series[name] = Series(times_s[part], values[part])
        return Signals(series)

    def until(self, t_s: float) -> "Signals":
        """Return the samples that are dated `t_s` or earlier."""
        is_whole = all(series.times_s[-1] <= t_s for series in self._series.values())
        return self if is_whole else self.between(-math.inf, t_s)

    def shifted(self, by_s: float) -> "Signals":
        """Return the same samples on a clock that reads `by_s` more."""
        return Signals({name: Series(times_s + by_s, values) for name, (times_s, values) in self._series.items()})

    def samples(self) -> list[tuple[float, dict[str, float]]]:
        """Return each time with its values, in order, as `push_signals` takes them."""
        rows: dict[float, dict[str, float]] = {}
        for name, (times_s, values) in self._series.items():
            for t_s, value in zip(times_s.tolist(), values.tolist(), strict=True):
                rows.setdefault(t_s, {})[name] = value
        return sorted(rows.items())


class SignalLog:
    """The last seconds of a stream's signals, pushed in any order. Its owner does the locking."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[array[float], array[float]]] = {}

    def push(self, t_s: float, values: Mapping[str, float | None]) -> None:
        """Add samples. None and NaN, which sensors send for no reading, are passed over."""
        t_s = checked_time(t_s)
        for name, value in values.items():
            if name not in self._columns:
                self._columns[_checked_name(name)] = array("d"), array("d")
            if value is None or not math.isfinite(value):
                continue
            times_s, column = self._columns[name]
            index = bisect_left(times_s, t_s)
            if index < len(times_s) and times_s[index] == t_s:
                column[index] = value
                continue
            times_s.insert(index, t_s)
            column.insert(index, value)
            # Age is judged from this sample and not from the latest, so that one wrong time evicts the others once.
            # One older sample stays: a command stands until the next.
            expired = max(0, bisect_left(times_s, t_s - LOG_SECONDS) - 1, len(times_s) - MAX_LOG_SAMPLES)
            del times_s[:expired], column[:expired]

    def wholly_after(self, t_s: float) -> list[str]:
        """Return the signals whose every sample is dated after `t_s`, as those on a clock that runs ahead are."""
        return [name for name, (times_s, _) in self._columns.items() if times_s and times_s[0] > t_s]

    def until(self, t_s: float) -> Signals:
        """Return a copy of the samples that are dated `t_s` or earlier."""
        series = {
            name: Series(np.array(times_s), np.array(column)) for name, (times_s, column) in self._columns.items()
        }
        return Signals(series).until(t_s)


def _checked_name(name: str) -> str:
    if name not in SIGNAL_NAMES:
        raise InputError(f"There is no signal {name!r}. The signals: {', '.join(SIGNAL_NAMES)}.")
    return name
