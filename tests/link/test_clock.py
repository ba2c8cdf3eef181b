import math

import numpy as np
import pytest

from genpd.link.clock import ClockSync

HOUR_S = 3600.0


def errors_s(clock, peer, start_s, stop_s, queue_s=0.0, each_way_s=0.02):
    """Exchange ten times a second over a jittery link, and return the error of a converted time after each."""
    random, errors = np.random.default_rng(0), []
    for sent_s in np.arange(start_s, stop_s, 0.1):
        there_s = sent_s + each_way_s + random.exponential(0.003)
        back_s = there_s + 0.01 + each_way_s + queue_s + random.exponential(0.003)
        clock.add(sent_s, peer(there_s), peer(there_s + 0.01), back_s)
        errors.append(abs(clock.to_local(peer(back_s)) - back_s))
        assert errors[-1] <= clock.error_s(back_s)
    return np.array(errors)


@pytest.mark.parametrize("offset_s", [0, HOUR_S, -HOUR_S, 1.8e9])
@pytest.mark.parametrize("drift", [0, 1e-4, -1e-3])
def test_offset_and_drift_are_followed(offset_s, drift):
    clock = ClockSync()
    assert errors_s(clock, lambda t: offset_s + t * (1 + drift), 0, 200).max() < 0.01
    assert clock.drift == pytest.approx(drift, abs=2e-5)


def test_a_standing_uplink_queue_and_an_outage_do_not_move_it():
    clock, peer = ClockSync(), lambda t: HOUR_S + t * 1.0003
    errors_s(clock, peer, 0, 40)
    assert errors_s(clock, peer, 40, 70, queue_s=0.4).max() < 0.003
    assert errors_s(clock, peer, 130, 131, queue_s=0.4).max() < 0.005
    assert clock.steps == 0


@pytest.mark.parametrize("step_s", [0.2, -0.2, -HOUR_S])
def test_a_stepped_clock_is_followed_at_once(step_s):
    clock = ClockSync()
    errors_s(clock, lambda t: t, 0, 20)
    assert errors_s(clock, lambda t: t + step_s, 20, 30).max() < 0.005
    assert clock.steps == 1


def test_an_answer_from_before_a_step_does_not_undo_it():
    clock = ClockSync()
    clock.add(0.0, 0.02, 0.02, 0.04)
    clock.add(2.0, 7.02, 7.02, 2.04)
    assert not clock.add(1.0, 1.02, 1.02, 2.05)
    assert clock.offset_s(2.05) == pytest.approx(5)


def test_our_own_clock_may_be_set_back():
    clock = ClockSync()
    errors_s(clock, lambda t: t, 100, 110)
    assert errors_s(clock, lambda t: t + 110, 0, 10).max() < 0.005


@pytest.mark.parametrize("times", [(0, math.nan, 1, 1), (0, 1, math.inf, 1), (1, 5, 5, 0), (0, 5, 4, 1), (0, 5, 9, 1)])
def test_impossible_times_are_ignored(times):
    clock = ClockSync()
    assert not clock.add(*times)
    assert not clock.known
    assert clock.error_s(0) == math.inf


def test_equal_clocks_on_an_even_link_are_found_equal():
    clock = ClockSync()
    for sent_s in np.arange(0, 30, 0.1):
        clock.add(sent_s, sent_s + 0.02, sent_s + 0.03, sent_s + 0.05)
    assert clock.to_local(31.0) == pytest.approx(31.0, abs=1e-9)
