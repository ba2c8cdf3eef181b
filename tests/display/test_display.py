import gc
import math
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import genpd
from genpd.display.executors import ThreadExecutor, VirtualExecutor
from tests import models
from tests.display.doubles import FPS, Counter, Ramp, feed, flat, level, square, virtual
from tests.footage import distance, moving_frames


def test_a_frame_is_live_then_predicted_then_stale_and_still():
    with genpd.PredictiveDisplay(Ramp(), FPS, max_age_ms=500) as display:
        assert display.render(0).image is None
        feed(display, (200, 1.0))
        shown = [display.render(now) for now in (1.0, 1.05, 1.3, 1.5, 1.6, 60)]
    assert [one.state for one in shown] == ["live", "live", "predicted", "predicted", "stale", "stale"]
    assert [level(one) for one in shown] == [200, 200, 13, 15, 15, 15]
    assert [one.age_s for one in shown] == pytest.approx([0, 0.05, 0.3, 0.5, 0.6, 59])


@pytest.mark.parametrize("name", [None, "persistence"])
def test_a_held_frame_is_never_called_a_prediction(name):
    with genpd.PredictiveDisplay(name and genpd.load_predictor(name), FPS) as display:
        feed(display, (200, 1.0))
        assert (display.render(1.3).state, level(display.render(1.3))) == ("stale", 200)


def test_the_first_frame_after_an_outage_is_stale_until_another_shows_motion():
    frames = moving_frames(4, (128, 80))
    display, _ = virtual(genpd.load_predictor("flow"))
    states = []
    for frame, time_s in zip(frames, (0, 0.1, 5, 5.1), strict=True):
        display.push(frame, time_s)
        display.wait()
        states.append(display.render(time_s + 0.3).state)
    assert states == ["stale", "predicted", "stale", "predicted"]


def test_pictures_are_copied_in_and_out():
    display, frame = virtual(None)[0], flat(7)
    display.push(frame, 0)
    frame[:] = 0
    display.render(0).image[:] = 0
    assert level(display.render(0)) == 7


def test_a_slow_predictor_gets_the_newest_context_and_its_result_keeps_its_true_age():
    display, executor = virtual(predictor := Ramp(), cost_s=0.35)
    for step in range(5):
        executor.advance(step / FPS)
        display.push(flat(100 + step), step / FPS)
    executor.advance(0.7)
    assert predictor.seen == [[0], [0.1, 0.2, 0.3], [0.2, 0.3, 0.4]]
    assert (display.render(0.7).state, display.render(0.7).age_s) == ("predicted", pytest.approx(0.4))


@pytest.mark.parametrize("name", ["flow", "warpnet"])
def test_missing_frames_do_not_distort_motion_and_fractional_times_are_drawn(name):
    frames = moving_frames(60, (256, 160))  # at 60 FPS
    with genpd.PredictiveDisplay(genpd.load_predictor(name), 15) as display:
        for index in (0, 4, 12, 8, 8, 20, 24, 36):
            display.push(frames[index], 1.7e9 + index / 60)
        display.wait()
        images = [display.render(1.7e9 + index / 60).image[:, :200] for index in (42, 45, 48)]
    depicted = [np.argmin([distance(image, frame[:, :200]) for frame in frames]) for image in images]
    assert depicted == pytest.approx([42, 45, 48], abs=1)


@pytest.mark.parametrize("how", ["raise", "nan", "shape", "memory"])
def test_a_failing_predictor_leaves_real_frames_showing_until_it_recovers(how):
    with genpd.PredictiveDisplay(predictor := models.Broken(how), FPS) as display:
        feed(display, (5, 0), (6, 0.1))
        shown = display.render(0.4)
        assert (shown.state, level(shown), "predictor failed" in shown.fault) == ("stale", 6, True)
        predictor.how = "well"
        feed(display, (7, 0.2))
        assert (display.render(0.4).state, display.render(0.4).fault) == ("predicted", None)


def test_a_hanging_predictor_blocks_nothing_and_is_reported(monkeypatch):
    release, clock = threading.Event(), [0.0]
    monkeypatch.setattr("genpd.display.executors.ThreadExecutor.now_s", staticmethod(lambda: clock[0]))
    monkeypatch.setattr(Ramp, "forecast", lambda self, history: release.wait())
    with genpd.PredictiveDisplay(Ramp(), FPS) as display:
        display.push(flat(5), 0)
        display.push(flat(6), 0.1)
        assert not display.wait(timeout_s=0.01)
        clock[0] = 3.0
        shown = display.render(0.4)
        release.set()
    assert (shown.state, level(shown), shown.fault) == ("stale", 6, "The predictor has not answered for 3.0 s.")


def test_a_frame_from_the_future_is_flagged_and_does_not_hide_later_ones():
    display, _ = virtual(Ramp())
    feed(display, (1, 1.0), (2, 1e9))
    assert (display.render(1.1).state, "one clock" in display.render(1.1).fault) == ("stale", True)
    feed(display, (3, 1.1))
    assert (level(display.render(1.1)), display.render(1.3).state) == (3, "predicted")


def test_grid_slots_hold_real_frames_else_predicted_ones_and_a_late_frame_rewinds():
    display, _ = virtual(predictor := Counter(), max_age_ms=400)
    feed(display, (10, 0), (20, 0.1))
    assert predictor.seen == [[10, 20], [21, 22]]
    assert [level(display.render(now)) for now in (0.2, 0.34, 0.5)] == [21, 22, 24]
    feed(display, (40, 0.3))
    assert predictor.seen[2] == [21, 40]
    feed(display, (30, 0.2))
    assert [30, 40] in predictor.seen[3:]


def test_repaired_frames_condition_a_grid_predictor_and_are_not_shown():
    class White:
        def repair(self, frames, objects):
            return [genpd.Frame(flat(255), frame.time_s) for frame in frames]

    display, _ = virtual(Counter(), reconditioner=White())
    feed(display, (10, 0), (20, 0.1))
    display.add_objects([square(0.4, has_crop=False)])
    display.wait()
    assert [int(display.render(now).image[12, 4, 0]) for now in (0.3, 0.4, 0.5)] == [22, 23, 255]


def test_a_bare_mask_is_filled_by_the_reconditioner():
    class Grey:
        def repair(self, frames, objects):
            return [genpd.Frame(flat(99), frame.time_s) for frame in frames]

    display, _ = virtual(Ramp(), reconditioner=Grey())
    feed(display, (0, 0))
    display.add_objects([square(0.2, has_crop=False)])
    display.wait()
    assert display.render(0.2).image[[0, 12], 4, 0].tolist() == [2, 99]


@pytest.mark.parametrize(
    ("frame", "time_s"), [(flat(0) / 255, 0), (flat(0)[..., 0], 0), (flat(0, 4), 0), (None, 0), (flat(0), math.nan)]
)
def test_a_malformed_push_is_refused(frame, time_s):
    with pytest.raises(genpd.InputError):
        virtual(None)[0].push(frame, time_s)


def test_a_bare_mask_that_nothing_fills_is_not_listed_as_shown():
    display, _ = virtual(Ramp())
    feed(display, (0, 0))
    display.add_objects([square(0.2, has_crop=False)])
    display.wait()
    assert not display.render(0.3).objects


def test_a_grid_predictor_is_never_given_a_doubled_frame():
    display, _ = virtual(predictor := Counter())
    feed(display, (10, 0), (20, 0.1), (90, 5))
    assert display.render(5.3).state == "stale"
    feed(display, (110, 5.2))
    assert display.render(5.4).state == "predicted"
    assert [100, 110] in predictor.seen
    assert [90, 90] not in predictor.seen


def test_two_displays_share_an_executor_and_one_may_close():
    for executor in (ThreadExecutor(), VirtualExecutor(lambda *_: 0.01)):
        first, second = (genpd.PredictiveDisplay(Ramp(), FPS, executor=executor) for _ in range(2))
        for time_s in (0, 0.1):
            for display in (first, second):
                display.push(flat(1), time_s)
        assert first.wait(60)
        assert [display.render(0.4).state for display in (first, second)] == ["predicted"] * 2
        first.close()
        feed(second, (1, 0.2))
        assert second.render(0.4).age_s == pytest.approx(0.2)
        executor.close()


def test_a_display_that_was_never_closed_frees_its_thread_and_weights():
    before = set(threading.enumerate())
    display = genpd.PredictiveDisplay(Ramp(), FPS)
    feed(display, (1, 0))
    (thread,), predictor = set(threading.enumerate()) - before, weakref.ref(display.predictor)
    del display
    thread.join(60)
    gc.collect()
    assert not thread.is_alive()
    assert predictor() is None


def test_holding_a_frame_needs_no_torch():
    program = (
        "import genpd, numpy, sys; display = genpd.PredictiveDisplay(None)\n"
        "display.push(numpy.zeros((64, 64, 3), 'uint8'), 0); display.render(0); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
