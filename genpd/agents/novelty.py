"""Which tracked objects are new: Eq. 7, and the gates that make it usable on real footage."""

from collections import deque
from collections.abc import Sequence

from genpd.agents.detection import MIN_AREA_SHARE, Detection, merged_mask
from genpd.agents.settings import DEFAULT_TRIGGER, TriggerSettings
from genpd.core.size import Size

DOUBT_LEFT_PER_FRAME = 0.7
DOUBT_LEFT_AT_EDGE = 0.1  # that is where road users come in
EDGE_SHARE = 0.03
NEAR_SHARE = 0.035  # of the picture: an object this large is too near to wait for
MAX_COVERED_SHARE = 0.5
MAX_WHOLE_TO_PART = 4  # a known object any larger hides nothing: a walker in front of a bus is no part of it


class Novelty:
    """Remembers the ids of the last K frames. The first frame only seeds that history.

    When gated, an id joins the history only once it has passed the gates, so an object that starts small, doubtful
    or covered is still reported later. It then stays for as long as it is tracked at all.
    """

    def __init__(self, settings: TriggerSettings = DEFAULT_TRIGGER) -> None:
        self.settings = settings
        self._history: deque[set[int]] = deque(maxlen=settings.history_frames)
        self._streaks: dict[int, int] = {}  # in how many frames on end each id was seen before this one

    def update(self, detections: Sequence[Detection], size: Size) -> list[Detection]:
        """Take the next frame's tracked objects, in a picture of `size`, and return the new ones, largest first."""
        is_first, seen = not self._history, set[int]().union(*self._history)
        self._streaks = {detection.id: self._streaks.get(detection.id, -1) + 1 for detection in detections}
        known = [detection for detection in detections if detection.id in seen]
        new: list[Detection] = []
        for detection in sorted(detections, key=lambda detection: -detection.area):
            if detection.id not in seen and self._passes(detection, [*known, *new], size):
                new.append(detection)
        self._history.append({detection.id for detection in (*known, *new)})
        return [] if is_first else new

    def _passes(self, detection: Detection, known: Sequence[Detection], size: Size) -> bool:
        if not self.settings.gated:
            return True
        spare_share = detection.area / (size.width * size.height) - MIN_AREA_SHARE
        if detection.label not in self.settings.classes or spare_share < 0:
            return False
        if not self._history:
            return True
        needed_share = min(NEAR_SHARE, self.settings.doubt_area_share * self._doubt(detection, size))
        return spare_share >= needed_share and not _is_part(detection, known, size)

    def _doubt(self, detection: Detection, size: Size) -> float:
        left, _, right, bottom = detection.fractions(size)
        is_at_edge = min(left, 1 - right, 1 - bottom) <= EDGE_SHARE
        doubt = (1 - detection.score) * DOUBT_LEFT_PER_FRAME ** self._streaks[detection.id]
        return doubt * DOUBT_LEFT_AT_EDGE if is_at_edge else doubt


def _is_part(detection: Detection, known: Sequence[Detection], size: Size) -> bool:
    """Tell a rider on a known scooter, or a second box on a known car. True masks never overlap."""
    wholes = [other for other in known if other.area <= MAX_WHOLE_TO_PART * detection.area]
    return bool(merged_mask(wholes, size)[detection.region][detection.mask].mean() > MAX_COVERED_SHARE)
