"""Tables of text, as loggers and spreadsheets save them. Traces, signals and catalogues are all read here."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np

from genpd.core.errors import InputError

MAX_FILE_MIB = 256
SEPARATORS = ";\t|, "  # a comma may be a decimal mark, and a space part of a date, so they come last
HEAD_ROWS = 200
NO_SAMPLE = frozenset({"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"})
MAX_QUOTED_CHARACTERS = 40


@dataclass
class Cells:
    """One column's text, and the line that each cell is on."""

    heading: str
    lines: Sequence[int]
    texts: list[str]

    def error(self, index: int, complaint: str) -> InputError:
        text = self.texts[index][:MAX_QUOTED_CHARACTERS]
        return InputError(f"Line {self.lines[index]}: {text!r} under {self.heading!r} {complaint}")

    def require(self, is_valid: np.ndarray, complaint: str) -> None:
        """Refuse the first cell that is not valid."""
        if not is_valid.all():
            raise self.error(int(is_valid.argmin()), complaint)


class Table:
    """A table whose separator and header are found from its first rows.

    Args:
        text: All of it.
        count_known: How many of the wanted headings a row has, which tells the header from a title.

    Attributes:
        header: The headings; `column 1` and so on if it has none.
        head: The first rows below the header.
    """

    def __init__(self, text: str, count_known: Callable[[Sequence[str]], int] = lambda row: 0) -> None:
        self._text = text
        self.separator = max(SEPARATORS, key=self._splits_rows)
        head = list(islice(self._rows(text, self.separator), HEAD_ROWS))
        if not head:
            raise InputError("It is empty. Check the file.")
        self._header_line, header = max(head, key=lambda row: (is_words(row[1]), count_known(row[1]), _width(row[1])))
        if not is_words(header):
            self._header_line, header = 0, [f"column {number}" for number in range(1, len(header) + 1)]
        self.header = headings_of(header, self.separator)
        self.head = [row for line, row in head if line > self._header_line]

    def columns(self, values: Sequence[int], others: Sequence[int] = ()) -> list[Cells]:
        """Return the columns `values`, then `others`, of each row that has a sample under one of `values`."""
        lines: list[int] = []
        indices, header = [*values, *others], self.header
        columns = [Cells(header[index], lines, []) for index in indices]
        for line, row in self._rows(self._text, self.separator):
            if line <= self._header_line or is_comment(row):
                continue
            cells = [row[index].strip() if index < len(row) else "" for index in indices]
            if cells[0] == header[indices[0]] or NO_SAMPLE.issuperset(map(str.lower, cells[: len(values)])):
                continue
            check_width(line, row, len(header))
            lines.append(line)
            for column, cell in zip(columns, cells, strict=True):
                column.texts.append(cell)
        return columns

    def _splits_rows(self, separator: str) -> bool:
        rows = islice(self._rows(self._text[: 1 << 16], separator), HEAD_ROWS)
        widths = [len(row) for _, row in rows if row[0][:1] != "#"]
        return 2 * sum(width > 1 for width in widths) > len(widths)

    @staticmethod
    def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
        return split_rows(io.StringIO(text, newline=""), separator)


def split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with its line number."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    try:
        yield from ((reader.line_num, row) for row in reader if any(row))
    except csv.Error as error:
        raise InputError(f"It is not a table ({error}). Check its quotes, or export it as CSV.") from error


def is_words(row: Sequence[str]) -> bool:
    """Whether a row could be a header: it has several cells, and no number."""
    return _width(row) > 1 and not any(re.fullmatch(r"[-+]?\d[\d.,]*", cell.strip()) for cell in row)


def is_comment(row: Sequence[str]) -> bool:
    """Whether a row starts with a comment's mark, and not with a cell such as `#N/A`."""
    return row[0].partition(" ")[0] == "#"


def headings_of(row: Sequence[str], separator: str) -> list[str]:
    """Return a header's cells without a comment's mark, which is no column."""
    cells = row[1:] if separator == " " and row[0] == "#" else row
    return [" ".join(heading.lstrip("#").split()) for heading in cells]


def check_width(line: int, row: Sequence[str], width: int) -> None:
    """Refuse a row with more cells than there are headings."""
    if len(row) > width and _width(row[width:]):
        raise InputError(
            f"Line {line} has {len(row)} cells under {width} headings. "
            "If its numbers have decimal commas, separate the cells with semicolons."
        )


def words_of(heading: str) -> list[str]:
    """Split `TIME_STAMP`, `Time (s)`, `timeMs` or `DLRate` into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", heading).lower())


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """Yield a file's text, and put its path before any `InputError` of the block."""
    try:
        yield _text_of(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_MIB << 20:
            raise InputError(f"It is over the limit of {MAX_FILE_MIB} MiB. Keep only the columns used, or split it.")
        decoded = charset_normalizer.from_bytes(path.read_bytes()).best()
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}. Check the path.") from error
    if decoded is None:
        raise InputError("It is not text. Unpack it, or export the sheet as CSV.")
    text = str(decoded)
    if text.startswith("version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    return text


def _width(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
