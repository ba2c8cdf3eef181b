"""What passes between a display and its background work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from genpd.core.frame import Frame
from genpd.core.objects import AnnouncedObject
from genpd.core.signals import Signals

if TYPE_CHECKING:
    from genpd.predictors import Forecast
    from genpd.predictors.egomotion import Calibration


@dataclass(frozen=True)
class ForecastRequest:
    """All that has arrived when a job starts.

    Attributes:
        frames: Real frames, oldest first.
        objects: Announcements newer than the last frame, oldest first.
        signals: The samples up to the last frame, or to the last time shown if that is later.
        needed_s: The time that the display will be showing when the job ends, as well as it can tell.
        calibration: What earlier forecasts have learned about the signals.
    """

    frames: Sequence[Frame]
    objects: Sequence[AnnouncedObject]
    signals: Signals
    needed_s: float
    calibration: "Calibration | None"


@dataclass(frozen=True)
class ReadyForecast:
    """A prediction that is ready to show.

    Attributes:
        forecast: Quick to draw.
        evidence_s: The capture time of the newest real frame behind it.
        until_s: The last time that it depicts.
        is_complete: False if more work would extend it.
        absorbed: Announcements that are part of its pictures, each with the time from which it is.
        painted: Bare masks that the reconditioner has filled in, to be drawn as layers.
        predicted_frames: Frames of a grid rolled out to make it.
        repaired_frames: Frames repaired to make it.
        calibration: What it has learned about the signals, if anything.
    """

    forecast: "Forecast"
    evidence_s: float
    until_s: float
    is_complete: bool = True
    absorbed: Sequence[tuple[AnnouncedObject, float]] = ()
    painted: Sequence[AnnouncedObject] = ()
    predicted_frames: int = 0
    repaired_frames: int = 0
    calibration: "Calibration | None" = None


class Forecaster(Protocol):
    """Turns requests into forecasts. Only background jobs call it, one at a time."""

    def advance(self, request: ForecastRequest) -> ReadyForecast: ...
