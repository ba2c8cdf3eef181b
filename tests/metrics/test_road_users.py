import cv2
import numpy as np
import pytest

from benchmarks.road_user_measure import count
from genpd.agents.detection import Detector, detection_from_mask
from genpd.metrics.road_users import RoadUsers
from genpd.sources.drive import Drive


@pytest.fixture(scope="module")
def shares():
    """The shares erased and placed, under each alteration of the true frames."""
    totals = count(range(7), (384, 240))
    assert totals["true"]["road_users"] >= 8
    return {
        name: (total["road_users_erased"] / total["road_users"], total["road_users_placed"] / total["road_users"])
        for name, total in totals.items()
    }


def test_the_truth_erases_none_and_places_all(shares):
    assert shares["true"] == (0, 1)


def test_the_stale_frame_misplaces_road_users(shares):
    assert shares["held"][1] < 0.8


@pytest.mark.parametrize("alteration", ["held", "shifted and blurred", "sheared"])
def test_misplaced_road_users_are_not_erased(shares, alteration):
    assert shares[alteration][0] == 0


@pytest.mark.parametrize("alteration", ["gone", "faded to 30%", "a quarter as wide"])
def test_hidden_road_users_are_erased(shares, alteration):
    assert shares[alteration][0] >= 0.9


class Recording(Drive):
    content_id = frame = None


class WhiteBoxes(Detector):
    track = reset = None

    def detect(self, image):
        found, labels = cv2.connectedComponents((image[..., 0] > 128).view(np.uint8))
        return [detection_from_mask(labels == index, "person", 1.0) for index in range(1, found)]


def walker_at(left, level=255):
    image = np.zeros((100, 200, 3), np.uint8)
    image[40:70, left : left + 10] = level
    return image


@pytest.mark.parametrize(
    ("draw", "erased", "placed"),
    [
        (lambda step: walker_at(50 + 6 * step), 0, 1),
        (lambda step: walker_at(50), 0, 0),
        (lambda step: walker_at(50 + 3 * step), 0, 0),
        (lambda step: walker_at(50 + 6 * step, 255 - 20 * step), 1, 1),
        (lambda step: walker_at(180), 1, 0),
    ],
    ids=["right", "held", "late", "fades by the last step", "someone else"],
)
def test_a_detector_follows_a_crosser_that_leaves_its_old_box(draw, erased, placed):
    frames, drive = [walker_at(50 + 6 * step) for step in range(9)], Recording("a", np.arange(9) / 15, 15)
    predicted = [draw(step) for step in range(1, 9)]
    row = RoadUsers(WhiteBoxes()).of_clip(predicted, frames[1:], frames[:1], drive=drive, indices=range(9))
    assert (row["road_users"], row["road_users_erased"], row["road_users_placed"]) == (1, erased, placed)
    assert row["erased_area"] == erased * 300 / 20_000


def test_a_recording_without_a_detector_is_not_measured():
    frames, drive = [walker_at(50)] * 9, Recording("a", np.arange(9) / 15, 15)
    assert RoadUsers().of_clip(frames[1:], frames[1:], frames[:1], drive=drive, indices=range(9)) == {}
