"""What a trigger has announced, whatever order it came in, and drawing it as layers."""

from collections.abc import Iterable

import numpy as np

from genpd.core.objects import AnnouncedObject
from genpd.display.inbox import SAME_TIME_S

MAX_ANNOUNCEMENTS = 256
LEAD_S = 0.25  # an announcement that is dated further ahead than this does not count yet


class Announcements:
    """The last word on each object."""

    def __init__(self) -> None:
        self._received: list[AnnouncedObject] = []

    def add(self, announced: AnnouncedObject, now: float) -> bool:
        """Take an announcement in, and return whether it is news.

        It replaces its object's earlier ones only once its time has come, so that a wrong date silences nothing.
        """
        own = [known.time_s for known in self._received if known.id == announced.id]
        last_s = max((t_s for t_s in (*own, announced.time_s) if t_s <= now + LEAD_S), default=-np.inf)
        if announced.time_s in own or announced.time_s < last_s:
            return False
        kept = [known for known in self._received if known.id != announced.id or known.time_s >= last_s]
        self._received = [*kept, announced][-MAX_ANNOUNCEMENTS:]
        return True

    def between(self, captured_s: float, now: float) -> list[AnnouncedObject]:
        """Return, oldest first, each object's last announcement by `now`, unless a frame of `captured_s` has it."""
        due = (one for one in self._received if captured_s + SAME_TIME_S < one.time_s <= now + LEAD_S)
        last = {one.id: one for one in sorted(due, key=lambda one: one.time_s)}
        return sorted(last.values(), key=lambda one: one.time_s)


def draw_layers(image: np.ndarray, objects: Iterable[AnnouncedObject], now: float) -> list[AnnouncedObject]:
    """Draw the objects that have a picture and have not expired, the lowest (nearest) last. Returns them."""
    current = [one for one in objects if one.crop is not None and 0 < one.lifetime_s >= now - one.time_s]
    for announced in sorted(current, key=lambda one: one.box[3]):
        announced.draw(image, now)
    return current
