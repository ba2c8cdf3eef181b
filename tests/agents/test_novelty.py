from dataclasses import replace

import numpy as np
import pytest

from genpd.agents.detection import detections_from_masks
from genpd.agents.novelty import Novelty
from genpd.agents.trigger import PAPER_TRIGGER, TriggerSettings
from tests.agents.stage import SIZE, boxed


def firings(frames, settings=None):
    """Return (frame, id) of each new object, after an empty first frame."""
    novelty = Novelty(settings or TriggerSettings())
    novelty.update([], SIZE)
    return [(index, one.id) for index, frame in enumerate(frames) for one in novelty.update(frame, SIZE)]


def test_the_literal_rule_is_equation_7():
    rng, history = np.random.default_rng(0), 3
    ids = [set(rng.choice(12, rng.integers(5)).tolist()) for _ in range(200)]
    frames = [[boxed(0, 0, 1, 1, track, score=0.1, label="kite") for track in present] for present in ids]
    expected = {(t, new) for t, present in enumerate(ids) for new in present.difference(*ids[max(0, t - history) : t])}
    assert set(firings(frames, replace(PAPER_TRIGGER, history_frames=history))) == expected


def test_true_masks_fire_at_a_thousandth_of_the_picture():
    frames = []
    for width in (7, 8, 7, 9):  # 64 of 64,000 pixels, and flickering about that
        instances = np.zeros(SIZE[::-1], np.int32)
        instances[100:108, 100 : 100 + width] = 2**31 - 1
        frames.append(detections_from_masks(instances, {2**31 - 1: "person"}))
    assert firings(frames) == firings(frames, PAPER_TRIGGER) == [(1, 2**31 - 1)]


def test_other_classes_and_small_flickering_boxes_never_fire():
    frames = [
        [boxed(50, 20, 80, 80, 1, 1.0, "traffic light"), boxed(150, 90, 14, 10, 2 + index, 0.9)] for index in range(30)
    ]
    assert firings(frames) == []


@pytest.mark.parametrize(
    ("box", "score", "frame"),
    [((100, 60, 90, 60), 0.9, 0), ((0, 90, 16, 30), 0.9, 0), ((150, 90, 16, 30), 0.9, 6), ((150, 90, 16, 30), 0.6, 10)],
    ids=["large", "at the edge", "small", "small and doubtful"],
)
def test_doubt_delays_an_object_that_stays_but_never_hides_it(box, score, frame):
    assert firings([[boxed(*box, 1, score)]] * 40) == [(frame, 1)]


def test_a_part_of_a_known_object_fires_only_when_it_comes_away():
    frames = [[boxed(100, 60, 60, 60, 1, 1.0), boxed(left, 50, 30, 50, 2, 1.0, "person")] for left in (110, 115, 155)]
    assert firings(frames) == [(0, 1), (2, 2)]


def test_a_walker_in_front_of_a_known_bus_is_new():
    bus = boxed(20, 20, 260, 150, 1, 1.0, "bus")
    assert firings([[bus], [bus, boxed(100, 90, 20, 60, 2, 1.0, "person")]]) == [(0, 1), (1, 2)]
