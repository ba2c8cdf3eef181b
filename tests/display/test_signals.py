from types import SimpleNamespace

import numpy as np
import pytest

import genpd
from tests.display.doubles import feed, flat, level, square, virtual


class Steered(genpd.Forecast):
    """Its level is the sum of the steering that it was given, and as many columns are unseen."""

    is_quick = True

    def __init__(self, total=0):
        self.total = total

    def with_signals(self, signals):
        return Steered(int(signals["steering"].values.sum()) if "steering" in signals else 0)

    def at(self, t_s):
        return genpd.Frame(flat(self.total), t_s)

    def unseen(self, t_s):
        return np.tile(np.arange(16) < self.total, (16, 1))


class Steerable(genpd.Predictor):
    def __init__(self):
        super().__init__()
        self.histories = []

    def forecast(self, history):
        self.histories.append(history)
        forecast = Steered()
        forecast.calibration = SimpleNamespace(count=len(self.histories), ignored={"brake": "it never changes"})
        return forecast


@pytest.fixture
def display():
    display, _ = virtual(Steerable())
    feed(display, (100, 1.0))
    return display


def test_the_next_picture_has_each_sample_up_to_its_time_with_no_new_forecast(display):
    assert level(display.render(1.5)) == 0
    for t_s, steering in ((1.4, 1), (1.6, 8), (1.2, 2)):
        display.push_signals(t_s, steering=steering, speed_mps=None)
    assert [level(display.render(now)) for now in (1.5, 1.7, 1.3)] == [3, 11, 2]
    assert len(display.predictor.histories) == 1


def test_a_stopped_picture_takes_late_samples_and_then_keeps_still(display):
    display.render(2.2)
    display.push_signals(1.9, steering=5)
    assert level(display.render(2.3)) == 5
    for t_s in range(3, 30):
        display.push_signals(t_s, steering=1)
    assert (display.render(30).state, level(display.render(30))) == ("stale", 5)


def test_a_history_has_no_sample_from_after_the_time_shown(display):
    for t_s in (1.05, 1.3, 1.5):
        display.push_signals(t_s, steering=1)
    display.render(1.4)
    feed(display, (100, 1.1))
    assert display.predictor.histories[-1].signals["steering"].times_s.tolist() == [1.05, 1.3]


def test_an_unknown_signal_is_refused(display):
    with pytest.raises(genpd.InputError, match="speed_mps"):
        display.push_signals(1.0, speed=3)


def test_a_calibration_is_carried_on_and_a_useless_signal_is_reported_once(caplog):
    display, _ = virtual(Steerable(), calibration=SimpleNamespace(count=0))
    feed(display, (1, 0), (1, 0.1), (1, 0.2))
    assert [history.calibration.count for history in display.predictor.histories] == [0, 1, 2]
    assert display.calibration.count == 3
    assert caplog.text.count("brake is ignored: it never changes") == 1


def test_unseen_pixels_follow_the_signals_and_leave_out_announced_objects(display):
    assert not display.render(1.0).unseen.any()
    display.push_signals(1.1, steering=4)
    display.add_objects([square(1.2, speed=0)])
    assert display.render(1.3).unseen.sum(1).tolist() == [4] * 8 + [0] * 8


def test_a_signal_on_a_clock_that_is_far_ahead_is_reported(display):
    display.push_signals(1.7e9, speed_mps=3)
    feed(display, (100, 1.1))
    assert "check its clock" in display.ignored_signals["speed_mps"]
