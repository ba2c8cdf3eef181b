import pytest

from genpd.agents.bytetrack import ByteTracker
from genpd.agents.tracking import PromptTracker
from tests.agents.stage import boxed


def ids(tracker, frames):
    return [[detection.id for detection in tracker.update(frame)] for frame in frames]


@pytest.mark.parametrize("widths_per_frame", [0.6, 1.0, 2.0])
def test_a_fast_narrow_crosser_keeps_one_id_where_bytetrack_gives_it_none(widths_per_frame):
    frames = [[], *([boxed(round(20 * widths_per_frame * index), 100, 20, 70)] for index in range(8))]
    assert ids(PromptTracker(), frames) == [[]] + [[1]] * 8
    assert not any(ids(ByteTracker(), frames))


def test_two_that_pass_each_other_keep_their_ids_in_any_order():
    frames = [
        [boxed(15 * index, 100, 30, 60), boxed(200 - 15 * index, 104, 30, 60)][:: (-1) ** index] for index in range(14)
    ]
    assert ids(PromptTracker(), frames) == [[1, 2], [2, 1]] * 7


def test_an_id_survives_a_few_missed_frames():
    frames = [[] if 4 <= index < 7 else [boxed(10 * index, 100, 40, 30)] for index in range(10)]
    assert {track for frame in ids(PromptTracker(), frames) for track in frame} == {1}


def test_a_car_that_enters_where_a_scooter_was_lost_gets_its_own_id():
    frames = [[boxed(0, 180, 45, 90)], *[[]] * 10, [boxed(0, 200, 30, 60)], [boxed(0, 190, 70, 90)]]
    assert ids(PromptTracker(), frames)[-2:] == [[2], [2]]
