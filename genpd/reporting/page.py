"""Self-contained HTML pages that run no script, and beside each its tables as LaTeX and its plots as PDF."""

import base64
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from genpd.core.files import replacing
from genpd.reporting.latex import latex_of
from genpd.reporting.plots import Bar, Plot
from genpd.reporting.tables import Table
from genpd.reporting.wording import counted, listed

PAPER_FOLDER = "paper"


@dataclass(frozen=True)
class Answer:
    """What a page opens with, for one set of like rivals.

    Attributes:
        scope: Who was compared, and on how much footage.
        headline: The answer, in a few words.
        reasons: A sentence or two of evidence.
        measure: What the bars show.
        bars: The picture.
    """

    scope: str
    headline: str
    reasons: str
    measure: str
    bars: Sequence[Bar]

    def __str__(self) -> str:
        return f"{self.scope}: {self.headline} {self.reasons}".strip()


def write_page(path: Path, template: str, **content: Any) -> None:
    """Render a template that extends `page.html.jinja`, and export each named table and plot that it shows.

    All text in `content` is escaped. `parts.html.jinja` has the macros that show answers, tables and plots.
    """
    shown: list[Table | Plot] = []
    environment = Environment(
        loader=PackageLoader("genpd.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(shown=shown)
    environment.filters.update(embedded=_embedded, prose=_prose, counted=counted, listed=listed)
    with replacing(path) as scratch:
        scratch.write_text(environment.get_template(template).render(content), encoding="utf-8", errors="replace")
    for exhibit in shown:
        if exhibit.name:
            _export(exhibit, path.parent / PAPER_FOLDER)


def _export(exhibit: Table | Plot, folder: Path) -> None:
    if isinstance(exhibit, Plot):
        exhibit.save_pdf(folder / f"{exhibit.name}.pdf")
        return
    with replacing(folder / f"{exhibit.name}.tex") as scratch:
        scratch.write_text(latex_of(exhibit), encoding="utf-8", errors="replace")


def _embedded(source: Path | bytes) -> str:
    """Return a file, or the bytes of a JPEG, as a data URL."""
    kind, data = (
        ("image/jpeg", source) if isinstance(source, bytes) else (mimetypes.guess_type(source)[0], source.read_bytes())
    )
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _prose(text: object) -> Markup:
    """Escape a message, and set what it has in backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
