"""What a page shows at one moment, and its form on the wire."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from genpd.display.display import PredictiveDisplay
from genpd.display.inbox import SAME_TIME_S
from genpd.display.shown import Shown
from genpd.link.codecs import encode_jpeg
from genpd.reporting.labels import mark_unseen

JPEG_QUALITY = 85
LENGTH_BYTES = 4
CUT_S, CUT_INTERVALS = 0.4, 3  # video has stopped when no new picture has come for both


@dataclass(frozen=True)
class Panel:
    """One picture on a page.

    Attributes:
        name: Its caption.
        shown: The picture and its label.
        is_cut: Whether new real frames have stopped coming.
    """

    name: str
    shown: Shown
    is_cut: bool = False

    @cached_property
    def jpeg(self) -> bytes:
        """The picture with its unseen pixels marked, if there is one. Encoded only if a page asks, and once for all."""
        image = self.shown.image
        if image is None:
            return b""
        return encode_jpeg(
            mark_unseen(image.copy(), self.shown.unseen) if self.shown.is_prediction else image, JPEG_QUALITY
        )

    def header(self) -> dict[str, Any]:
        shown = self.shown
        return {
            "name": self.name,
            "state": shown.state,
            "age_ms": 1000 * shown.age_s if self.jpeg else None,
            "is_delay_known": shown.is_delay_known,
            "is_prediction": shown.is_prediction,
            "is_cut": self.is_cut,
            "fault": shown.fault,
            "bytes": len(self.jpeg),
        }


@dataclass(frozen=True)
class PageView:
    """All that a page shows.

    Attributes:
        time_s: The time that the pictures were rendered for, on the clock of `time.monotonic`.
        panels: The pictures.
        alerts: What is wrong, beside the panels' own faults, the gravest first.
        notes: What is worth knowing, and not urgent.
        status: Whatever else the page's own script reads. It must be JSON.
    """

    time_s: float
    panels: Sequence[Panel]
    alerts: Sequence[str] = ()
    notes: Sequence[str] = ()
    status: Mapping[str, Any] = field(default_factory=dict)

    def message(self, asked_s: float) -> bytes:
        """Return the length of a JSON header, the header, and the pictures: a label never travels without its picture.

        Args:
            asked_s: When the page's request came. Told how long it was held, the page knows the time in transit.
        """
        content = {"panels": [panel.header() for panel in self.panels], "alerts": self.alerts, "notes": self.notes}
        now = time.monotonic()
        times = {"time_s": self.time_s, "lag_ms": 1000 * (now - self.time_s), "held_ms": 1000 * (now - asked_s)}
        header = json.dumps({**self.status, **content, **times}).encode()
        return b"".join([len(header).to_bytes(LENGTH_BYTES), header, *(panel.jpeg for panel in self.panels)])


class CutDetector:
    """Tells video that has stopped from video that is merely late, from one camera's successive pictures."""

    def __init__(self) -> None:
        self._captured_s = self._advanced_s = -math.inf

    def is_cut(self, shown: Shown, now: float, display: PredictiveDisplay | None) -> bool:
        if shown.image is None or display is None:
            return True
        if abs(now - shown.real_age_s - self._captured_s) > SAME_TIME_S:
            self._captured_s, self._advanced_s = now - shown.real_age_s, now
        return now - self._advanced_s > max(CUT_S, CUT_INTERVALS * display.interval_s)


def signal_notes(displays: Mapping[int, PredictiveDisplay]) -> list[str]:
    """Return a sentence on the signals that every camera's predictor ignores, if there are any."""
    ignored = [display.ignored_signals for display in displays.values()]
    first = ignored[0].items() if ignored else ()
    common = [f"{name} ({why})" for name, why in first if all(name in one for one in ignored)]
    return [f"Signals not used: {', '.join(common)}."] if common else []
