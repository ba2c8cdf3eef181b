"""Detectors by import path."""

import numpy as np
import pytest

from genpd import InputError
from genpd.agents.detectors import describe_detector, load_detector


class Bright:
    """Calls whatever is bright a person, in a box that is a little too large."""

    def __init__(self, level: int = 200, margin: float = 2.2):
        self.level, self.margin = level, margin

    def detect(self, image):
        rows, columns = np.nonzero(image.min(axis=2) > self.level)
        if not len(rows):
            return []
        low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
        return [{"label": "person", "box": [*(low - self.margin), *(high + self.margin)]}]


class Tracking(Bright):
    def track(self, image):
        return [one | {"id": round(one["box"][0]) + 100} for one in self.detect(image)]


class TrackingWithoutIds(Bright):
    track = Bright.detect


class Wrong:
    def detect(self, image):
        return [(0, 0, 4, 4)]


def picture(left):
    image = np.zeros((32, 64, 3), np.uint8)
    image[:10, left : left + 10] = 220
    return image


def test_a_class_with_only_detect_is_tracked_and_kept_inside_the_picture():
    detector = load_detector(f"{__name__}.Bright")
    (first,), (second,) = (detector.track(picture(left)) for left in (0, 2))
    assert (first.box, first.mask.shape) == ((0, 0, 12, 12), (12, 12))
    assert first.id == second.id > 0


def test_its_options_are_checked_and_recorded():
    assert load_detector(f"{__name__}.Bright", level=250).detect(picture(0)) == []
    assert describe_detector(f"{__name__}.Bright", {"level": "9"})["init_args"] == {"level": 9, "margin": 2.2}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("rcnn", "no detector"), ("pathlib.Path", "not a detector"), (f"{__name__}.Wrong", "Return dictionaries")],
)
def test_what_is_no_detector_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        load_detector(name).detect(picture(0))


def test_a_users_own_tracks_keep_their_ids_so_that_a_second_object_is_new():
    detector = load_detector(f"{__name__}.Tracking")
    assert [one.id for left in (10, 40) for one in detector.track(picture(left))] == [108, 138]


def test_tracks_without_ids_are_refused():
    with pytest.raises(InputError, match="an 'id' if they are tracked"):
        load_detector(f"{__name__}.TrackingWithoutIds").track(picture(10))
