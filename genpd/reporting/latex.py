"""Tables as LaTeX, for the `booktabs` package. With `graphicx`, a wide one shrinks to fit its column."""

import re
from collections.abc import Iterable

from genpd.reporting.tables import Table

SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
WITHOUT_GRAPHICX = r"\providecommand{\resizebox}[3]{#3}"
SPELLINGS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after a line's end these would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "µ": r"$\mu$",
        "†": r"\dag{}",
        "“": "``",
        "”": "''",
    }
)


def escape(text: str) -> str:
    """Return LaTeX that prints `text` on one line."""
    escaped = re.sub(r"[\x00-\x20\x7f]+", " ", text).translate(SPELLINGS)
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)


def latex_of(table: Table) -> str:
    """Return a `table` float, with a `tabular` for each of its parts."""
    head = [r"% Use \usepackage{booktabs,graphicx}.", r"\begin{table}", r"\centering\small", WITHOUT_GRAPHICX]
    head += [rf"\caption{{{escape(table.caption)}}}", rf"\label{{tab:{table.name}}}"]
    body = "\n\n\\medskip\n".join(map(_tabular, table.parts()))
    return "\n".join([*head, body, r"\end{table}", ""])


def _tabular(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    alignment = "".join("r" if column.is_number else "l" for column in table.columns)
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(column.heading for column in table.columns)]
    rows = "\n".join([*head, r"\midrule", *map(line, table.cells), r"\bottomrule", r"\end{tabular}"])
    return f"{SHRINK_TO_FIT}{{%\n{rows}}}"
