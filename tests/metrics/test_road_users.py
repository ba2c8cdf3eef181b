from collections import Counter
from functools import cache

import cv2
import numpy as np
import pytest

from genpd.agents.detection import Detector, detection_from_mask, detections_from_masks
from genpd.metrics.road_users import RoadUsers
from genpd.sources.drive import Drive
from genpd.sources.synthetic import SceneDrive

SIZE, INDICES, SEEDS = (384, 240), range(8, 17), range(7)


@cache
def street(seed):
    """A meter, a drive, its last real frame with the next 8, and those without their road users."""
    drive = SceneDrive(seed, 2, 15)
    views = [drive.scene.view(index / 15, SIZE) for index in INDICES]
    empty = [drive.scene.render(i / 15, SIZE, without=list(v.classes)) for i, v in zip(INDICES, views, strict=True)]
    return RoadUsers(), drive, views, empty


def shares(draw):
    """Return the shares erased and placed, when each step shows `draw(last real view, true view, empty street)`."""
    total = Counter()
    for meter, drive, views, empty in map(street, SEEDS):
        predicted = [draw(views[0], *pair) for pair in zip(views[1:], empty[1:], strict=True)]
        frames = [view.image for view in views]
        row = meter.of_clip(predicted, frames[1:], frames[:1], drive=drive, indices=INDICES)
        total.update({name: value for name, value in row.items() if name.startswith("road_users")})
    assert total["road_users"] >= 8
    return total["road_users_erased"] / total["road_users"], total["road_users_placed"] / total["road_users"]


def squashed(_, view, empty):
    image = empty.copy()
    for one in detections_from_masks(view.instances, view.classes):
        pixels, mask = view.image[one.region][:, ::4], one.mask[:, ::4]
        image[one.region][:, : mask.shape[1]][mask] = pixels[mask]
    return image


def test_the_truth_erases_none_and_places_all():
    assert shares(lambda last, view, empty: view.image) == (0, 1)


def test_the_stale_frame_misplaces_road_users_and_erases_none():
    erased, placed = shares(lambda last, view, empty: last.image)
    assert erased == 0
    assert placed < 0.8


def test_a_shifted_and_slightly_blurred_picture_erases_none():
    erased, _ = shares(lambda last, view, empty: cv2.blur(np.roll(view.image, (2, 5), (0, 1)), (2, 2)))
    assert erased == 0


@pytest.mark.parametrize(
    "draw",
    [
        lambda last, view, empty: empty,
        lambda last, view, empty: cv2.addWeighted(view.image, 0.3, empty, 0.7, 0),
        squashed,
    ],
    ids=["gone", "faded", "squashed"],
)
def test_hidden_road_users_are_erased(draw):
    erased, _ = shares(draw)
    assert erased >= 0.9


class Recording(Drive):
    content_id = frame = None


class WhiteBoxes(Detector):
    track = reset = None

    def detect(self, image):
        count, labels = cv2.connectedComponents((image[..., 0] > 128).view(np.uint8))
        return [detection_from_mask(labels == index, "person", 1.0) for index in range(1, count)]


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
