"""Which tracked objects are new: Eq. 7, and the gates that make it usable on real footage."""

from collections import deque
from collections.abc import Sequence

from genpd.agents.detection import MIN_AREA_SHARE, Detection
from genpd.agents.settings import TriggerSettings
from genpd.size import Size


class Novelty:
    """Remembers the ids of the last K frames. The first frame only seeds that history.

    When gated, an id joins the history only once it has passed the gates, so an object that starts small or
    doubtful is still reported later. It then stays for as long as it is tracked at all.
    """

    def __init__(self, settings: TriggerSettings = TriggerSettings()) -> None:  # noqa: B008  (it is frozen)
        self.settings = settings
        self._history: deque[set[int]] = deque(maxlen=settings.history_frames)

    def update(self, detections: Sequence[Detection], size: Size) -> list[Detection]:
        """Take the next frame's tracked objects, in a picture of `size`, and return the new ones, largest first."""
        seen = set[int]().union(*self._history)
        known = [detection for detection in detections if detection.id in seen]
        new = [detection for detection in detections if detection.id not in seen and self._passes(detection, size)]
        is_first = not self._history
        self._history.append({detection.id for detection in (*known, *new)})
        return [] if is_first else sorted(new, key=lambda detection: -detection.area)

    def _passes(self, detection: Detection, size: Size) -> bool:
        return not self.settings.gated or (
            detection.label in self.settings.classes
            and detection.score >= self.settings.min_score
            and detection.area >= MIN_AREA_SHARE * size.width * size.height
        )
