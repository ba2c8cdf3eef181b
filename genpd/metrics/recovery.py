"""Scene Recovery Time: from an object's first appearance to the first displayed picture that shows it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from genpd.metrics.judges import GroundTruth

RECOVERED_S = 0.25
NEW_FOR_S = 1.0  # how long an object counts as new, for the error inside it
FORGET_S = 2.0  # an object that returns after this long is new again
CERTAIN_SCORE = 0.7  # a detector must reach this at some time, or there was no object
ROUNDING_S = 1e-6


@dataclass
class Event:
    """A new object.

    Attributes:
        id: Its track.
        label: Its class.
        start_s: When it first covered 0.1% of the picture.
        last_seen_s: When it was last in view.
        is_certain: Whether the judge has been sure of it.
        shown_s: When each screen first showed it.
        is_cut_off: Whether it was still in view when the clip ended.
    """

    id: int
    label: str
    start_s: float
    last_seen_s: float
    is_certain: bool = False
    shown_s: dict[Hashable, float] = field(default_factory=dict)
    is_cut_off: bool = False

    def shown_after_s(self, screen: Hashable) -> float | None:
        """Return its recovery time on a screen; None if it was never shown there."""
        return self.shown_s[screen] - self.start_s if screen in self.shown_s else None

    def is_recovered(self, screen: Hashable) -> bool:
        return self.shown_s.get(screen, np.inf) - self.start_s <= RECOVERED_S + ROUNDING_S

    def outcome(self, screen: Hashable) -> str:
        return "shown" if screen in self.shown_s else "cut off" if self.is_cut_off else "missed"


class Recovery:
    """Follows the new objects of one clip on several screens.

    Args:
        first_s: Objects that are there before this time are not new.
        last_s: The time of the clip's last frame. Objects that come within 250 ms of it are too late to judge.
    """

    def __init__(self, first_s: float, last_s: float) -> None:
        self.first_s = first_s
        self.last_s = last_s
        self._large_s: dict[int, float] = {}
        self._events: dict[int, Event] = {}
        self._in_view: set[int] = set()

    def update(self, judge: GroundTruth, t_s: float, screens: Mapping[Hashable, np.ndarray]) -> list[Event]:
        """Take the next frame and what each screen showed at its time. Returns the events that it settles."""
        self._open_events(judge, t_s)
        self._in_view = judge.in_view(self._events)
        for track in self._in_view:
            self._events[track].last_seen_s = t_s
        pending = {screen: ids for screen in screens if (ids := self.missing(screen))}
        if pending:
            shown_in = judge.examiner(set[int]().union(*pending.values()))
            for screen, ids in pending.items():
                for track in shown_in(screens[screen]) & ids:
                    self._events[track].shown_s[screen] = t_s
        settled = []
        for event in list(self._events.values()):
            is_done = event.is_certain and len(event.shown_s) == len(screens) and t_s - event.start_s >= NEW_FOR_S
            has_left = t_s - event.last_seen_s > judge.patience_s
            if is_done or has_left or t_s >= self.last_s:
                event.is_cut_off = not has_left
                settled.append(self._events.pop(event.id))
        self._in_view &= self._events.keys()
        return [event for event in settled if event.is_certain]

    def missing(self, screen: Hashable) -> set[int]:
        """Return the new objects in view that a screen has not shown yet."""
        return {track for track in self._in_view if screen not in self._events[track].shown_s}

    def young(self, t_s: float) -> set[int]:
        """Return the objects in view that appeared within the last second."""
        return {track for track in self._in_view if t_s - self._events[track].start_s < NEW_FOR_S}

    def _open_events(self, judge: GroundTruth, t_s: float) -> None:
        self._large_s = {track: seen_s for track, seen_s in self._large_s.items() if t_s - seen_s <= FORGET_S}
        for one in judge.large():
            is_new = one.id not in self._large_s and one.id not in self._events
            if is_new and self.first_s <= t_s <= self.last_s - RECOVERED_S + ROUNDING_S:
                self._events[one.id] = Event(one.id, one.label, t_s, t_s)
            if one.id in self._events and one.score >= CERTAIN_SCORE:
                self._events[one.id].is_certain = True
            self._large_s[one.id] = t_s
