"""One suite of states and announced objects, for a predictor of any time and for one on a fixed grid."""

import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genpd
from genpd.agents.detection import detections_from_masks
from genpd.agents.reconditioner import Pasting
from genpd.display.cadence import REMEMBERED_FRAMES
from genpd.display.executors import VirtualExecutor
from tests.display.doubles import FPS, Counter, Ramp, feed, flat, level, square, virtual
from tests.footage import moving_frames

pytestmark = pytest.mark.parametrize("kind", [Ramp, Counter], ids=["free_time", "fixed_grid"])
reconditioners = pytest.mark.parametrize("reconditioner", [None, Pasting()], ids=["layers", "pasted"])


def started(kind, **settings):
    display, _ = virtual(kind(), **settings)
    feed(display, (10, 0.9), (20, 1.0))
    return display


def announce(display, *objects):
    display.add_objects(objects)
    display.wait()


def white_columns(shown):
    return np.flatnonzero(shown.image[12, :, 0] == 255).tolist()


def test_live_then_predicted_then_stale(kind):
    display = started(kind, max_age_ms=500)
    shown = [display.render(now) for now in (1.05, 1.3, 1.6, 60)]
    assert [one.label for one in shown] == ["live, 50 ms", "predicted, 300 ms", "stale, 600 ms", "stale, 59.0 s"]
    assert level(shown[2]) == level(shown[3])


def test_every_picture_comes_with_the_newest_real_frame(kind):
    shown = started(kind).render(1.3)
    assert (shown.real[0, 0, 0], shown.real_age_s) == (20, pytest.approx(0.3))
    with pytest.raises(ValueError, match="read-only"):
        shown.real[:] = 0


def test_a_slow_prediction_does_not_hide_newer_real_frames(kind):
    display, executor = virtual(kind(), cost_s=0.5, max_age_ms=2000)
    for tick in range(30):
        executor.advance(tick / FPS + 0.3)
        display.push(flat(100 + tick), tick / FPS)
        shown = display.render(tick / FPS + 0.3)
        assert (shown.state, level(shown), shown.age_s) == ("stale", 100 + tick, pytest.approx(0.3))
    assert "too slow" in shown.fault


def test_an_unknown_delay_is_never_live(kind):
    display, _ = virtual(kind())
    for time_s in (0.9, 1.0):
        display.push(flat(1), time_s, is_delay_known=False)
    assert display.render(1.02).label == "stale, at least 20 ms"
    display.wait()
    assert display.render(1.02).label == "predicted, at least 20 ms"


def test_once_the_delay_is_known_earlier_guesses_hide_nothing(kind):
    display, _ = virtual(kind())
    display.push(flat(1), 5.0, is_delay_known=False)
    feed(display, (2, 4.1))
    shown = display.render(5.1)
    assert (shown.real[0, 0, 0], shown.age_s, shown.is_delay_known) == (2, pytest.approx(1.0), True)


def test_too_low_an_fps_does_not_make_old_frames_live(kind):
    display = genpd.PredictiveDisplay(kind(), fps=2, executor=VirtualExecutor(lambda *_: 0))
    feed(display, (0, 0))
    assert display.render(0.333).state != "live"
    feed(display, *((tick, tick / 30) for tick in range(1, 10)))
    assert [display.render(0.3 + age_s).state == "live" for age_s in (0.02, 0.05)] == [True, False]


def test_a_vehicle_clock_that_is_ahead_is_never_trusted(kind):
    display, _ = virtual(kind())
    shown = []
    for tick in range(10):
        feed(display, (tick, 100.33 + tick / FPS))
        shown += [display.render(100.3 + tick / FPS + wait_s) for wait_s in (0, 0.06)]
    assert min(one.age_s for one in shown) >= 0
    assert shown[0].state == "stale"
    assert not any(one.state == "live" or one.is_delay_known or "one clock" not in one.fault for one in shown[4:])


def test_looking_at_an_earlier_time_loses_no_frame(kind):
    display = started(kind)
    display.render(0.2)
    feed(display, (5, 0.15))
    assert (level(display.render(1.0)), display.render(1.3).label) == (20, "predicted, 300 ms")


def test_a_frame_with_a_wrong_date_is_not_shown_when_that_date_comes(kind):
    display = started(kind)
    feed(display, (255, 2.0))
    display.render(1.1)
    for tick in range(11, 18):
        feed(display, (tick, tick / FPS))
        assert level(display.render(tick / FPS)) == tick
    assert display.render(2.0).age_s == pytest.approx(0.3)


def test_an_object_moves_over_predicted_and_stale_pictures_until_it_expires(kind):
    display = started(kind, max_age_ms=300)
    announce(display, square(1.2))
    assert [white_columns(display.render(now)) for now in (1.2, 1.7, 2.3)] == [[*range(8)], [*range(4, 12)], []]


@reconditioners
@pytest.mark.parametrize("time_s", [1.02, 1.2])
def test_an_object_is_drawn_from_the_moment_that_it_is_listed(kind, reconditioner, time_s):
    display = started(kind, reconditioner=reconditioner)
    announce(display, square(time_s, speed=0))
    for now in time_s + np.arange(0, 0.9, 0.05):
        shown = display.render(now)
        assert (len(shown.objects), white_columns(shown)) == (1, [*range(8)])


@reconditioners
def test_an_object_goes_when_it_is_withdrawn(kind, reconditioner):
    display = started(kind, reconditioner=reconditioner)
    announce(display, square(1.1))
    announce(display, square(1.4, lifetime_s=0))
    for shown in map(display.render, (1.4, 1.7, 2.05)):
        assert (list(shown.objects), white_columns(shown)) == ([], [])


@reconditioners
def test_an_object_is_refreshed_on_a_stale_picture(kind, reconditioner):
    display = started(kind, reconditioner=reconditioner, max_age_ms=500)
    announce(display, square(1.1, speed=0))
    display.render(3)
    announce(display, replace(square(3, speed=0), box=(0.5, 0.5, 1, 1)))
    assert white_columns(display.render(3.1)) == [*range(8, 16)]


@reconditioners
def test_an_object_goes_when_a_real_frame_has_it(kind, reconditioner):
    display = started(kind, reconditioner=reconditioner)
    announce(display, square(1.1))
    feed(display, (30, 1.1))
    assert white_columns(display.render(1.4)) == []


def test_a_message_with_a_wrong_date_silences_nothing(kind):
    display = started(kind)
    announce(display, square(1e6))
    assert not display.render(1.1).objects
    announce(display, square(1.2))
    assert white_columns(display.render(1.2)) == [*range(8)]


def test_an_obstacle_stays_through_an_outage_for_as_long_as_the_trigger_sees_it(kind):
    display, trigger, listed = started(kind), genpd.Trigger(), []
    for tick in range(-30, 70):
        image, instances = moving_frames(1, (128, 128))[0], np.zeros((128, 128), np.int32)
        image[64:96, 40:80], instances[64:96, 40:80] = (255, 1) if 11 <= tick < 60 else (0, 0)
        for message in trigger.observe(image, tick / FPS, detections_from_masks(instances, {1: "car"})):
            display.announce(message)
        display.wait()
        listed += [tick] * len(display.render(tick / FPS).objects if tick > 10 else ())
    assert listed[:49] == [*range(11, 60)]
    assert listed[-1] < 65


START_S = 102.4  # from which Ramp draws 0
TICKS = st.integers(0, 30)
STEPS = st.one_of(
    st.tuples(st.just("push"), TICKS, st.sampled_from([16, 16, 16, 32])),
    st.tuples(st.just("announce"), TICKS, st.sampled_from([0.0, 0.5, 60.0])),
    st.tuples(st.just("render"), st.integers(0, 12), st.none()),
)


@settings(max_examples=150)
@given(steps=st.lists(STEPS, min_size=1, max_size=25), cost_s=st.sampled_from([0.0, 0.15, 0.4]))
def test_labels_are_true_in_any_order_of_push_announce_and_render(kind, steps, cost_s):
    display, executor = virtual(kind(), cost_s)
    sides, words = {}, {}
    for count, (action, tick, detail) in enumerate(steps):
        executor.advance(count / FPS)
        if action == "push":
            display.push(flat(tick, sides.setdefault(tick, detail)), START_S + tick / FPS)
        elif action == "announce":
            announce_s = START_S + tick / FPS
            display.add_objects([square(announce_s, words.setdefault(tick, detail), speed=0)])
        elif sides:
            newest, said = max(sides), max(words, default=-1)
            now = START_S + (max(newest, said) + tick) / FPS
            shown, real_age_s = display.render(now), now - START_S - newest / FPS
            assert display.last_error is None
            assert (shown.real[0, 0, 0], shown.image.shape[0]) == (newest, sides[newest])
            assert real_age_s - 1e-9 <= shown.age_s <= real_age_s + 0.15
            assert (shown.state == "live") == (real_age_s < 0.05)
            assert shown.state != "predicted" or shown.age_s <= 1.001
            assert shown.state != "live" or level(shown) == newest
            assert bool(shown.objects) == (shown.image[-2, 2, 0] == 255)
            if said > newest and abs(words[said] - (now - START_S - said / FPS)) > 1e-6:
                assert bool(shown.objects) == (words[said] > now - START_S - said / FPS)


def test_labels_are_true_with_real_threads(kind):
    pushed_s, shown, done = {}, [], threading.Event()

    def push():
        for number in range(200):
            pushed_s[number] = time.monotonic()
            display.push(flat(number), pushed_s[number])
            display.push_signals(pushed_s[number], speed_mps=number)
            display.add_objects([square(pushed_s[number] + 0.001)])
            time.sleep(0.002)
        done.set()

    def render():
        while not done.wait(0.001):
            shown.append((now := time.monotonic(), display.render(now)))

    switch_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with genpd.PredictiveDisplay(kind(), fps=500) as display:
        threads = [threading.Thread(target=work) for work in (render, render, push)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        sys.setswitchinterval(switch_s)
        for number in range(REMEMBERED_FRAMES):  # a busy machine's stamps may be too far apart to fill a grid
            display.push(flat(number), last_s := pushed_s[199] + 60 + number / 500)
        assert display.wait(60)
        assert display.last_error is None
        assert display.render(last_s + 0.1).label == "predicted, 100 ms"
    pictures = [(now, one) for now, one in shown if one.image is not None]
    assert pictures
    for now, one in pictures:
        assert one.real_age_s == pytest.approx(max(0, now - pushed_s[one.real[0, 0, 0]]))
        assert one.real_age_s <= one.age_s <= one.real_age_s + 0.15
