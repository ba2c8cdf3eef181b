"""The operator's page: each camera's picture with its state and age, and the link's health."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from genpd.display.shown import Shown
from genpd.live.view import CutDetector, PageView, Panel, signal_notes
from genpd.teleop.operator import Operator, OperatorStats

ALERT_MS = 200.0
NOTED_CLOCK_ERROR_S = 0.05


class OperatorPage:
    """Shows an `Operator`'s cameras; give it to `server.serve`.

    Args:
        operator: Receives the cameras.
        alert_ms: The age above which the page raises an alert.
        on_shown: Called with the camera, the picture and its time for every picture that is made, on one thread at a
            time, and also while no browser is open. It must be quick, and must not draw on the picture.
    """

    command = "receive"

    def __init__(
        self,
        operator: Operator,
        alert_ms: float = ALERT_MS,
        on_shown: Callable[[int, Shown, float], object] | None = None,
    ) -> None:
        self.operator = operator
        self.alert_ms = alert_ms
        self.on_shown = on_shown
        self._shows_real = False
        self._cuts = defaultdict[int, CutDetector](CutDetector)

    def view(self, now: float) -> PageView:
        stats, displays, shows_real = self.operator.stats(), self.operator.displays, self._shows_real
        panels = []
        for camera in sorted(displays) or [0]:
            shown = self.operator.render(now, camera)
            shown = shown.held() if shows_real else shown
            panels.append(Panel(f"Camera {camera}", shown, self._cuts[camera].is_cut(shown, now, displays.get(camera))))
            if self.on_shown:
                self.on_shown(camera, shown, now)
        status = {"peer": stats.peer, "mbps": stats.rate_bps / 1e6, "alert_ms": self.alert_ms, "shows_real": shows_real}
        return PageView(now, panels, _alerts(stats, panels), [*signal_notes(displays), *_notes(stats)], status)

    def obey(self, control: Any) -> bool:
        match control:
            case {"shows_real": bool(shows_real)}:
                self._shows_real = shows_real
                return True
        return False


def _alerts(stats: OperatorStats, panels: list[Panel]) -> list[str]:
    cut = [panel.name.lower() for panel in panels if panel.is_cut]
    if stats.peer is None:
        return ["No vehicle is connected."]
    if len(cut) == len(panels):
        return ["No new video from the vehicle."]
    return [f"No new video from {name}." for name in cut]


def _notes(stats: OperatorStats) -> list[str]:
    notes = []
    if stats.peer and NOTED_CLOCK_ERROR_S < stats.clock_error_s < math.inf:
        error_ms = 50 * math.ceil(1000 * stats.clock_error_s / 50)
        notes.append(f"If the link is slower one way than the other, ages are out by up to {error_ms} ms.")
    if stats.strangers or stats.malformed:
        notes.append(f"Refused: {stats.strangers} unpaired, {stats.malformed} malformed.")
    return notes
