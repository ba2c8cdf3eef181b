"""Plots that read on a phone, in dark mode and in a paper."""

import colorsys
import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from genpd.core.files import replacing

WIDTH_IN, HEIGHT_IN = 3.5, 2.6  # one column of a paper, and about a phone's width
LEFT_IN, BOTTOM_IN, PAD_IN = 0.64, 0.58, 0.1
LEGEND_LINE_IN, LEGEND_CHARACTERS = 0.16, 46
INK = "#010101"  # a page swaps it for the colour of its text
BASELINE_COLOUR, LIMIT_COLOUR = "#858585", "#d1493f"
MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "P": "✚", "*": "★"}
STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.alpha": 0.12,
    "grid.color": INK,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "genpd",
    "text.parse_math": False,
}

Style = dict[str, Any]


def styles_of(names: Iterable[str], baseline: str) -> dict[str, Style]:
    """Give each name its own colour and marker for a whole page, as arguments of `Axes.plot`. The baseline is grey."""
    others = [name for name in dict.fromkeys(names) if name != baseline]
    styles: dict[str, Style] = {baseline: {"label": baseline, "color": BASELINE_COLOUR, "linestyle": "--"}}
    for name, colour, marker in zip(others, _colours(), cycle(MARKERS)):
        styles[name] = {"label": name, "color": colour, "marker": marker}
    return styles


def _colours() -> Iterator[str]:
    yield from (to_hex(colour) for name, colour in TABLEAU_COLORS.items() if name != "tab:gray")
    for index in count():
        yield to_hex(colorsys.hls_to_rgb((0.45 + 0.382 * index) % 1, (0.36, 0.66)[index % 2], 0.75))


@dataclass(frozen=True)
class Bar:
    """One bar of a page's opening picture: who, how long, what is written beside it, and its colour."""

    name: str
    value: float
    text: str
    colour: str


@dataclass(frozen=True)
class LegendEntry:
    """How a page draws the key of one line: `stroke` is a CSS border style, and `glyph` its marker."""

    label: str
    colour: str
    stroke: str
    glyph: str


class Plot:
    """One panel. Its caption and legend are not in the drawing, so long names cannot squeeze it.

    Args:
        caption: What it shows, and on how much footage.
        x_label: The horizontal axis.
        y_label: The vertical axis.
        name: The stem of its PDF file; without one it gets none.

    Attributes:
        axes: Where to draw. Each line with a label is in the legend.
    """

    def __init__(self, caption: str, x_label: str, y_label: str, name: str = "") -> None:
        self.caption = caption
        self.name = name
        with _styled():
            self._figure = Figure()
            self.axes: Axes = self._figure.add_subplot(xlabel=x_label, ylabel=y_label)

    def use_log_scale(self, linear_below: float, top: float) -> None:
        """Make the vertical axis logarithmic from `linear_below` to `top`, with room for zero."""
        self.axes.set_yscale("symlog", linthresh=linear_below, linscale=0.5)
        self.axes.set_ylim(0, top)
        self.axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        self.axes.yaxis.set_minor_locator(NullLocator())

    @property
    def legend(self) -> list[LegendEntry]:
        strokes = {"-": "solid", "--": "dashed", ":": "dotted"}
        return [
            LegendEntry(
                label,
                to_hex(line.get_color()),
                strokes.get(str(line.get_linestyle()), "none"),
                MARKERS.get(str(line.get_marker()), ""),
            )
            for label, line in self._labelled_lines().items()
        ]

    def svg(self) -> str:
        """Return an `svg` element, without the legend, whose ink is the colour of the text around it."""
        stream = io.StringIO()
        self._save(stream, "svg", 0, dict.fromkeys(("Date", "Creator", "Format", "Type")))
        text = stream.getvalue()
        return text[text.index("<svg") :].replace(INK, "currentColor")

    def save_pdf(self, path: Path) -> None:
        """Write it with the legend beneath, one column wide."""
        lines = self._labelled_lines()
        labels = [textwrap.fill(label, LEGEND_CHARACTERS) for label in lines]
        across = 2 if max(map(len, labels), default=0) < LEGEND_CHARACTERS * 0.4 else 1
        rows = -(-sum(1 + label.count("\n") for label in labels) // across)
        with _styled():
            layout: Any = {"loc": "lower center", "ncols": across, "labelspacing": 0.35, "borderaxespad": 0}
            legend = self._figure.legend(list(lines.values()), labels, fontsize=8, frameon=False, **layout)
        with replacing(path) as scratch:
            self._save(scratch, "pdf", rows * LEGEND_LINE_IN + PAD_IN * bool(rows), {"CreationDate": None})
        legend.remove()

    def _labelled_lines(self) -> dict[str, Line2D]:
        lines = {str(line.get_label()): line for line in self.axes.get_lines()}
        return {label: line for label, line in lines.items() if not label.startswith("_child")}

    def _save(self, target: Any, kind: str, legend_in: float, metadata: dict[str, Any]) -> None:
        """Margins are fixed, because measuring them takes as long as drawing."""
        height_in = HEIGHT_IN + legend_in
        self._figure.set_size_inches(WIDTH_IN, height_in)
        left, bottom = LEFT_IN / WIDTH_IN, (BOTTOM_IN + legend_in) / height_in
        self.axes.set_position((left, bottom, 1 - left - 1.5 * PAD_IN / WIDTH_IN, 1 - bottom - PAD_IN / height_in))
        with _styled():
            self._figure.savefig(target, format=kind, metadata=metadata, transparent=True)


@contextmanager
def _styled() -> Iterator[None]:
    with rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        yield
