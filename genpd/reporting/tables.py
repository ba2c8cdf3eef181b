"""Rows of results as CSV files and as tables for people."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from genpd.core.files import replacing

Row = Mapping[str, Any]
FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
LOG_FILE_WIDTH = 200
MAX_FIGURES_ACROSS = 7  # what a printed page holds


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write `columns` of each row. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8", errors="replace") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    return f"'{value}" if isinstance(value, str) and FORMULA_START.match(value) else value


def columns_of(rows: Iterable[Row], first: Sequence[str]) -> list[str]:
    """Return `first`, then every other key that holds a number, text or None in some row."""
    found = (key for row in rows for key, value in row.items() if isinstance(value, int | float | str | None))
    return list(dict.fromkeys([*first, *found]))


def write_rows(path: Path, first: Sequence[str], rows: Sequence[Row]) -> None:
    """Write a CSV file with the columns `first`, then all others."""
    write_csv(path, columns_of(rows, first), rows)


@dataclass(frozen=True)
class Column:
    """A column for people.

    Attributes:
        heading: Its heading.
        text: A format string over a row's keys, or a function of the row.
        is_number: False for names. Those that begin a table are repeated when it is split.
        meaning: What the heading means, which a page says under the table.
        tone: Gives a row's cell a colour on a page: `good`, `bad` or `unsure`.
    """

    heading: str
    text: str | Callable[[Row], str]
    is_number: bool = True
    meaning: str = ""
    tone: Callable[[Row], str] | None = None

    @property
    def term(self) -> tuple[str, str]:
        return self.heading, self.meaning

    def cell(self, row: Row) -> str:
        """Return the text for `row`; empty if the row lacks a value that it needs."""
        known = {key: value for key, value in row.items() if value is not None}
        try:
            return self.text.format_map(known) if isinstance(self.text, str) else self.text(known)
        except KeyError:
            return ""


class Table:
    """Formatted rows, without the columns that no row fills. Pages, papers and the terminal all show these.

    Args:
        columns: All that it may have.
        rows: The results.
        caption: What it shows, and on how much footage.
        name: The stem of its LaTeX file; without one it gets none.
    """

    def __init__(self, columns: Sequence[Column], rows: Sequence[Row], caption: str = "", name: str = "") -> None:
        self.columns = [column for column in columns if any(column.cell(row) for row in rows)]
        self.rows = rows
        self.caption = caption
        self.name = name
        self.cells = [[column.cell(row) for column in self.columns] for row in rows]

    def parts(self) -> list["Table"]:
        """Split it evenly into tables that fit across a printed page."""
        names = list(takewhile(lambda column: not column.is_number, self.columns))
        figures = self.columns[len(names) :]
        if len(figures) <= MAX_FIGURES_ACROSS:
            return [self]
        across = math.ceil(len(figures) / math.ceil(len(figures) / MAX_FIGURES_ACROSS))
        starts = range(0, len(figures), across)
        return [Table([*names, *figures[start : start + across]], self.rows) for start in starts]

    def print(self) -> None:
        if not self.cells:
            return
        console = Console()
        if not console.is_terminal:
            console.width = LOG_FILE_WIDTH
        if self.caption:
            console.print(Text(self.caption))
        widths = [max(map(len, [one.heading, *(row[i] for row in self.cells)])) for i, one in enumerate(self.columns)]
        for part in [self] if sum(widths) + 2 * len(widths) <= console.width else self.parts():
            table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for column in part.columns:
                table.add_column(Text(column.heading), justify="right" if column.is_number else "left", overflow="fold")
            for row in part.cells:
                table.add_row(*map(Text, row))
            console.print(table)
