"""Signals on their way into an end: rows that another program is writing, or a recording's, at its pace."""

import itertools
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, TextIO

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.sources.drive import Drive
from genpd.sources.signal_table import MAX_LINE_CHARACTERS, follow_lines, signal_rows

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"
CLOCK_DRIFT = 1e-3  # how much slower than ours the writer's clock may run
RESTART_S = 1.0  # a row that is dated this much before the last is from a clock that was set back
CHUNK_S = 1.0


class Push(Protocol):
    """An end's `push_signals`."""

    def __call__(self, t_s: float, **values: float | None) -> None: ...


class LiveSignals:
    """Follows a table on standard input, in a named pipe or in a growing file.

    The writer's clock may be any. The row that arrived soonest for its time is taken to have had no delay, so a burst
    keeps its spacing. A row without a time is dated when it arrives.

    Args:
        source: A path, or `-`. What a file holds already is the past: it is checked, and not used.
    """

    def __init__(self, source: str) -> None:
        self._path = None if source == STANDARD_INPUT else Path(source).expanduser()
        self._name = str(self._path or "standard input")
        self._bad_rows = 0
        if self._path and (self._path.is_dir() or not os.access(self._path, os.R_OK)):
            raise InputError(f"Cannot read signals from {self._path}. Name a file or a named pipe, or - for input.")
        self._old_lines = _checked_length(self._path) if self._path and self._path.is_file() else 0
        if self._old_lines > 1:
            logger.warning("The rows that %s holds already are past. Only new ones will be used.", self._name)

    def follow(self, push: Push, stop: threading.Event) -> None:
        """Push each row as it comes, until the table ends or `stop` is set. A fault ends the signals and no more."""
        offset_s, last_s = math.inf, -math.inf
        try:
            for t_s, values in signal_rows(self._lines(stop), self._bad_row):
                now_s = time.monotonic()
                if stop.is_set():
                    return
                if self._old_lines >= 0:
                    continue
                if t_s is not None:
                    step_s, last_s = t_s - last_s, t_s
                    drifted_s = offset_s + CLOCK_DRIFT * max(step_s, 0) if step_s > -RESTART_S else math.inf
                    offset_s = min(drifted_s, now_s - t_s)
                push(now_s if t_s is None else t_s + offset_s, **values)
            problem = "They have ended."
        except InputError as error:
            problem = str(error)
        if not stop.is_set():
            logger.warning("No more signals from %s. %s The picture goes on without them.", self._name, problem)

    def _lines(self, stop: threading.Event) -> Iterator[str]:
        for line in follow_lines(self._path, stop) if self._path else _input_lines():
            self._old_lines -= 1
            yield line

    def _bad_row(self, error: InputError) -> None:
        self._bad_rows += 1
        if self._bad_rows.bit_count() == 1:  # at each doubling, so that a flood cannot fill the log
            logger.warning("Passed over a row of %s (%d so far): %s", self._name, self._bad_rows, error)


def replay_signals(drive: Drive, table: Signals | None, started_s: float, push: Push, stop: threading.Event) -> None:
    """Push a recording's signals, or else `table`, in step with a feed that has looped it since `started_s`."""
    first_s, lap_s = float(drive.times_s[0]), float(drive.times_s[-1] - drive.times_s[0]) + 1 / drive.fps
    between = drive.signals_between if table is None else table.between
    for lap in itertools.count():
        shift_s = started_s + lap * lap_s - first_s
        for chunk in range(math.ceil(lap_s / CHUNK_S)):
            after_s, until_s = (first_s + min(edge * CHUNK_S, lap_s) for edge in (chunk, chunk + 1))
            for t_s, values in [*between(after_s, until_s).samples(), (until_s, {})]:
                if stop.wait(max(0.0, t_s + shift_s - time.monotonic())):
                    return
                if values:
                    push(t_s + shift_s, **values)


def _checked_length(path: Path) -> int:
    """Return how many whole lines a file has, and refuse it if they begin with no header of signals."""
    with path.open(encoding="utf-8", errors="replace") as file:
        count = sum(line.endswith("\n") for line in _bounded(file))
        file.seek(0)
        try:
            if count:
                next(signal_rows(_bounded(file)), None)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return count


def _input_lines() -> Iterator[str]:
    """Read standard input through a file of our own: Python cannot exit cleanly while a thread waits on `sys.stdin`."""
    with open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False) as file:
        yield from _bounded(file)


def _bounded(file: TextIO) -> Iterator[str]:
    return iter(lambda: file.readline(MAX_LINE_CHARACTERS), "")
