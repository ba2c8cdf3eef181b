"""Finding the time and rate columns of a table, as loggers and spreadsheets save it."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from genpd.core.errors import InputError
from genpd.simulation.traces.headings import choose_columns, likeness
from genpd.simulation.traces.trace import TraceSettings

SEPARATORS = ";\t|, "  # a comma may be a decimal mark, and a space part of a date, so they come last
HEAD_ROWS = 200
NO_SAMPLE = frozenset({"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"})
MAX_QUOTED_CHARACTERS = 40


@dataclass
class Cells:
    """One column's text, and the line that each cell is on."""

    heading: str
    lines: list[int]
    texts: list[str] = field(default_factory=list)

    def error(self, index: int, complaint: str) -> InputError:
        text = self.texts[index][:MAX_QUOTED_CHARACTERS]
        return InputError(f"Line {self.lines[index]}: {text!r} under {self.heading!r} {complaint}")

    def require(self, is_valid: np.ndarray, complaint: str) -> None:
        """Refuse the first cell that is not valid."""
        if not is_valid.all():
            raise self.error(int(is_valid.argmin()), complaint)


def read_columns(text: str, settings: TraceSettings) -> tuple[Cells, Cells, str]:
    """Return the times and rates of the rows that have a rate, and the separator."""
    try:
        separator = max(SEPARATORS, key=lambda candidate: _splits_rows(text, candidate))
        head = list(islice(_rows(text, separator), HEAD_ROWS))
        if not head:
            raise InputError("It is empty. Give a table with a time and a rate column.")
        header_line, header = max(head, key=lambda row: likeness(row[1], settings))
        if not likeness(header, settings)[0]:
            header_line, header = 0, [f"column {number}" for number in range(1, len(header) + 1)]
        if separator == " " and header[0] == "#":
            del header[0]  # a comment's mark, which is no column
        header = [" ".join(heading.lstrip("#").split()) for heading in header]
        return *_collect(_rows(text, separator), header_line, header, settings), separator
    except csv.Error as error:
        raise InputError(f"It is not a table ({error}). Check its quotes, or export it as CSV.") from error


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with its line number."""
    lines = io.StringIO(text, newline="")
    if separator == " ":
        reader = csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(row))


def _splits_rows(text: str, separator: str) -> bool:
    widths = [len(row) for _, row in islice(_rows(text[: 1 << 16], separator), HEAD_ROWS) if row[0][:1] != "#"]
    return 2 * sum(width > 1 for width in widths) > len(widths)


def _collect(
    rows: Iterator[tuple[int, list[str]]], header_line: int, header: list[str], settings: TraceSettings
) -> tuple[Cells, Cells]:
    time_index, rate_index = choose_columns(header, settings)
    lines: list[int] = []
    times, rates = Cells(header[time_index], lines), Cells(header[rate_index], lines)
    width = len(header)
    for line, row in rows:
        if line <= header_line or len(row) <= rate_index or row[0].partition(" ")[0] == "#":
            continue
        rate = row[rate_index].strip()
        if rate.lower() in NO_SAMPLE or rate == rates.heading:
            continue
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Line {line} has {len(row)} cells under {width} headings. "
                "If its numbers have decimal commas, separate the cells with semicolons."
            )
        lines.append(line)
        rates.texts.append(rate)
        times.texts.append(row[time_index].strip() if time_index < len(row) else "")
    if not lines:
        raise InputError(f"{rates.heading!r} has no values. Choose another column with --trace.rate_column.")
    return times, rates
