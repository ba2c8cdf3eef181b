"""Self-contained HTML pages, and the plots on them."""

import base64
import io
import mimetypes
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genpd.core.files import replacing

PANEL_INCHES = (5.2, 3.5)
MAX_PANELS_ACROSS = 2
BASELINE_COLOUR = "#555555"
STYLE: Any = {"text.parse_math": False, "font.size": 9.5, "axes.spines.top": False, "axes.spines.right": False}


def write_page(path: Path, template: str, **content: Any) -> None:
    """Render a template. All text in `content` is escaped."""
    environment = Environment(
        loader=PackageLoader("genpd.reporting", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["embedded"] = _embedded
    with replacing(path) as scratch:
        scratch.write_text(environment.get_template(template).render(content), encoding="utf-8", errors="replace")


def _embedded(source: "Path | Plot") -> str:
    """Return a file or a plot as a data URL."""
    if isinstance(source, Plot):
        kind, data = "image/svg+xml", source.svg()
    else:
        kind, data = str(mimetypes.guess_type(source)[0]), source.read_bytes()
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def colours_of(names: Iterable[str], baseline: str) -> dict[str, Any]:
    """Give each name one colour for a whole page, and the baseline grey."""
    others = [name for name in dict.fromkeys(names) if name != baseline]
    palette = [colormaps["tab10"](index) for index in range(10) if index != 7]  # that one is grey
    return {baseline: BASELINE_COLOUR} | {name: palette[index % len(palette)] for index, name in enumerate(others)}


class Plot:
    """A figure with a panel per title, and one legend for all of them."""

    def __init__(self, titles: Iterable[str], x_label: str, y_label: str, is_wide: bool = False) -> None:
        titles = list(dict.fromkeys(titles))
        across = 1 if is_wide else min(len(titles), MAX_PANELS_ACROSS)
        down = -(-len(titles) // across)
        width, height = PANEL_INCHES
        size = (2 * width + 1.5, 0.7 * height * down) if is_wide else (width * across + 1.5, height * down)
        self.figure = Figure(figsize=size, layout="constrained")
        self.panels: dict[str, Axes] = {}
        with rc_context(STYLE):
            for index, title in enumerate(titles, start=1):
                panel = self.panels[title] = self.figure.add_subplot(
                    down, across, index, xlabel=x_label, ylabel=y_label
                )
                panel.set_title(title)
                panel.grid(alpha=0.25)

    def svg(self) -> bytes:
        lines = {str(line.get_label()): line for panel in self.panels.values() for line in panel.get_lines()}
        named = {label: line for label, line in lines.items() if not label.startswith("_child")}
        stream = io.BytesIO()
        with rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
            if named:
                self.figure.legend(named.values(), named.keys(), loc="outside right upper", frameon=False)
            self.figure.savefig(stream, format="svg", metadata={"Date": None})
        return stream.getvalue()
