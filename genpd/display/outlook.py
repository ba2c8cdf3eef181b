"""What passes between a display and its background work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from genpd.core.objects import AnnouncedObject
from genpd.core.signals import Signals
from genpd.predictors import Forecast, Frame


@dataclass(frozen=True)
class Evidence:
    """All that has arrived when a job starts.

    Attributes:
        frames: Real frames, oldest first.
        objects: Announcements newer than the last frame, oldest first.
        needed_s: The time that the display will be showing when the job ends, as well as it can tell.
    """

    frames: Sequence[Frame]
    objects: Sequence[AnnouncedObject]
    needed_s: float
    signals: Signals


@dataclass(frozen=True)
class Outlook:
    """A prediction that is ready to show.

    Attributes:
        forecast: Quick to draw.
        evidence_s: The capture time of the newest real frame behind it.
        until_s: The last time that it depicts.
        is_complete: False if more work would extend it.
        absorbed: Announcements that are part of its pictures.
        painted: Bare masks that the reconditioner has filled in, to be drawn as layers.
        predicted_frames: Frames of a grid rolled out to make it.
        repaired_frames: Frames repaired to make it.
    """

    forecast: Forecast
    evidence_s: float
    until_s: float
    is_complete: bool = True
    absorbed: Sequence[AnnouncedObject] = ()
    painted: Sequence[AnnouncedObject] = ()
    predicted_frames: int = 0
    repaired_frames: int = 0


class Forecaster(Protocol):
    """Turns evidence into outlooks. Only background jobs call it, one at a time."""

    def advance(self, evidence: Evidence) -> Outlook: ...
