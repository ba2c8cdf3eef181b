"""Rows of results as CSV files and as tables for people."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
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
    """Return `first`, then every other key that holds a number or text in some row."""
    found = (key for row in rows for key, value in row.items() if isinstance(value, int | float | str))
    return list(dict.fromkeys([*first, *found]))


@dataclass(frozen=True)
class Column:
    """A column for people: a heading, and a format string over a row's keys or a function of the row."""

    heading: str
    text: str | Callable[[Row], str]
    is_number: bool = True

    def cell(self, row: Row) -> str:
        """Return the text for `row`; empty if the row lacks a value that it needs."""
        known = {key: value for key, value in row.items() if value is not None}
        try:
            return self.text.format_map(known) if isinstance(self.text, str) else self.text(known)
        except KeyError:
            return ""


class Table:
    """Formatted rows, without the columns that no row fills. Pages and the terminal both show these."""

    def __init__(self, columns: Sequence[Column], rows: Sequence[Row]) -> None:
        self.columns = [column for column in columns if any(column.cell(row) for row in rows)]
        self.cells = [[column.cell(row) for column in self.columns] for row in rows]

    def print(self) -> None:
        if not self.cells:
            return
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column in self.columns:
            table.add_column(column.heading, justify="right" if column.is_number else "left", overflow="fold")
        for row in self.cells:
            table.add_row(*map(Text, row))
        console = Console()
        if not console.is_terminal:
            console.width = LOG_FILE_WIDTH
        console.print(table)
