from dataclasses import replace

import cv2
import numpy as np
import pytest

from genpd.core.objects import AnnouncedObject
from genpd.display.display import Shown
from genpd.metrics import pixels
from genpd.metrics.clip import StepMean
from genpd.metrics.judges import MaskTruth
from genpd.metrics.recovery import Recovery
from genpd.metrics.screen import PictureMeasures, ScreenScore
from genpd.scenes import StreetScene, View

FPS = 20
EMPTY = np.full((100, 100, 3), 40, np.uint8)


def judge_of(boxes, renders=None):
    """A frame with a white object in each (left, top, right, bottom) box, by id; later ones are in front."""

    def draw(without=()):
        image, instances = EMPTY.copy(), np.zeros((100, 100), np.int32)
        for track, (left, top, right, bottom) in boxes.items():
            if track not in without:
                image[top:bottom, left:right], instances[top:bottom, left:right] = 255 - 10 * track, track
        return image, instances

    def render_without(ids):
        renders is not None and renders.append(ids)
        return draw(ids)[0]

    return MaskTruth(View(*draw(), dict.fromkeys(boxes, "car"), np.zeros((100, 100))), render_without)


def follow(in_view, shown_from, frames=60):
    """Return the events of one object, given its side in each frame and the frame from which each screen has it."""
    recovery, events = Recovery(2 / FPS, (frames - 1) / FPS), []
    for index in range(frames):
        judge = judge_of({1: (0, 0, side, side)} if (side := in_view(index)) else {})
        screens = {name: judge.view.image if index >= start else EMPTY for name, start in shown_from.items()}
        events += recovery.update(judge, index / FPS, screens)
    return events


def test_recovery_runs_from_a_thousandth_of_the_picture_to_the_first_screen_that_shows_it():
    screens = {"at once": 0, "just in time": 15, "late": 16, "never": 99}
    (event,) = follow(lambda index: 0 if index >= 40 else 4 if index >= 10 else 3, screens)
    assert [event.shown_after_s(name) for name in screens] == pytest.approx([0, 0.25, 0.3, None])
    assert [event.is_recovered(name) for name in screens] == [True, True, False, False]
    assert [event.outcome(name) for name in screens] == ["shown", "shown", "shown", "missed"]


@pytest.mark.parametrize(
    ("frames_in_view", "starts"),
    [
        (range(1, 90), []),  # in the frames that were delivered
        (range(95, 100), []),  # too late to judge
        ([*range(5, 10), *range(30, 40)], [5]),
        ([*range(5, 10), *range(60, 70)], [5, 60]),
    ],
)
def test_which_objects_are_new(frames_in_view, starts):
    events = follow(lambda index: 9 * (index in frames_in_view), {"": 999}, frames=100)
    assert [round(event.start_s * FPS) for event in events] == starts


def test_an_object_that_outlasts_the_clip_is_cut_off_and_not_missed():
    (event,) = follow(lambda index: 9 * (index >= 40), {"": 99})
    assert (event.outcome(""), event.shown_after_s("")) == ("cut off", None)


def test_only_objects_that_touch_need_renders_of_their_own():
    renders = []
    judge = judge_of({1: (0, 0, 30, 30), 2: (10, 10, 30, 30), 3: (60, 60, 80, 80)}, renders)
    shown_in = judge.examiner([1, 2, 3])
    assert renders == [[1, 3], [2]]
    assert shown_in(judge_of({1: (0, 0, 30, 30)}).view.image) == {1}


@pytest.mark.parametrize("seed", range(4))
def test_a_grey_blob_does_not_show_an_object_and_a_compressed_picture_does(seed):
    scene, size = StreetScene(seed), (512, 320)
    view = scene.view(3, size)
    judge = MaskTruth(view, lambda ids: scene.render(3, size, without=ids))
    ids = {one.id for one in judge.large()}
    shown_in, blobs = judge.examiner(ids), view.image.copy()
    blobs[judge.road_users] = 128
    assert ids
    assert shown_in(blobs) == shown_in(scene.render(3, size, without=ids)) == set()
    assert shown_in(cv2.imdecode(cv2.imencode(".jpg", view.image)[1], cv2.IMREAD_COLOR)) == ids


def test_frozen_time_the_jump_and_the_error_inside_objects():
    score, mask = ScreenScore(1 / FPS), np.eye(100, dtype=bool)
    pictures = [
        (0, "live", 0),
        (0, "predicted", 1),
        (0, "stale", 2),
        (0, "stale", 3),
        (30, "stale", 1),
        (35, "stale", 1),
    ]
    rows = [
        score.update(
            Shown(EMPTY + np.uint8(level), age / FPS, state),
            EMPTY + 7 * mask[..., None].astype("u1"),
            t / FPS,
            mask,
            {},
        )
        for t, (level, state, age) in enumerate(pictures)
    ]
    assert [row["frozen"] for row in rows] == [0, 0, 1, 1, 0, 0]
    assert [row.get("jump_mad") for row in rows] == [None] * 4 + [30, None]
    assert rows[0]["object_mad"] == pytest.approx(7)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_picture_gets_its_own_measures_on_any_number_of_threads(threads, monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: threads)
    pictures = [EMPTY + np.uint8(level) for level in (2, 5, 2, 0, 9)]
    pictures[2][1, 1] += 100
    rows = PictureMeasures({"ssim": StepMean("ssim", pixels.ssim)}).of([*pictures, pictures[1].copy()], EMPTY)
    assert [row["mad"] for row in rows] == pytest.approx([2, 5, 2 + 100 / EMPTY[..., 0].size, 0, 9, 5])
    assert [row["ssim"] for row in rows[:5]] == pytest.approx([pixels.ssim(one, EMPTY) for one in pictures])


def test_an_object_that_drifts_off_its_road_user_is_one_phantom():
    score, road_users = ScreenScore(1 / FPS), judge_of({1: (0, 0, 20, 20)}).road_users
    still = AnnouncedObject(5, "car", 0, (0, 0, 0.2, 0.2), np.full((4, 4), 255, np.uint8))
    shown = Shown(EMPTY, 0, "predicted", objects=[still, replace(still, id=6, velocity=(1, 0, 1, 0))])
    assert [score.new_phantoms(shown, road_users, t_s) for t_s in (0, 0.1, 0.2, 0.3)] == [0, 0, 1, 0]
