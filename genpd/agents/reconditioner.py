"""The third agent: putting announced objects into the frames that condition a predictor (Eq. 8)."""

from collections.abc import Sequence
from typing import Protocol

from genpd.core.frame import Frame
from genpd.core.objects import AnnouncedObject


class Reconditioner(Protocol):
    """Repairs conditioning frames."""

    def repair(self, frames: Sequence[Frame], objects: Sequence[AnnouncedObject]) -> list[Frame]:
        """Return new frames, at the same times, that contain the objects."""


class Pasting:
    """Pastes each object's own crop where the object is at each frame's time, so the predictor sees it move."""

    def repair(self, frames: Sequence[Frame], objects: Sequence[AnnouncedObject]) -> list[Frame]:
        repaired = [Frame(frame.pixels.copy(), frame.time_s) for frame in frames]
        for frame in repaired:
            for announced in objects:
                announced.draw(frame.pixels, frame.time_s)
        return repaired
