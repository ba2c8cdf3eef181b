import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd import InputError, Signals
from genpd.core.signals import LOG_SECONDS, SignalLog

samples = st.dictionaries(st.integers(0, 300).map(lambda tick: tick / 100), st.floats(-9, 9), min_size=1)


@given(samples, st.randoms(), st.floats(0, 3))
def test_a_log_gives_what_is_due_in_order_whatever_order_it_came_in(values, random, now):
    log, times_s = SignalLog(), list(values)
    random.shuffle(times_s)
    for t_s in times_s:
        log.push(t_s, {"steering": values[t_s]})
    assert log.until(now).samples() == [(t_s, {"steering": values[t_s]}) for t_s in sorted(values) if t_s <= now]


def test_a_log_keeps_only_the_last_seconds():
    log = SignalLog()
    for tick in range(20_000):
        log.push(tick / 200, {"speed_mps": 1.0})
    assert len(log.until(math.inf)["speed_mps"].values) <= LOG_SECONDS * 200 + 2


def test_a_command_given_long_ago_still_stands_before_the_next():
    log = SignalLog()
    log.push(0, {"steering": 0.5})
    log.push(100, {"steering": 0.0})
    assert log.until(99).samples() == [(0, {"steering": 0.5})]


def test_a_missing_reading_is_passed_over():
    log = SignalLog()
    log.push(0, {"speed_mps": math.nan, "brake": None, "throttle": 1})
    assert list(log.until(1)) == ["throttle"]


def test_an_unknown_signal_is_refused_by_name():
    with pytest.raises(InputError, match=r"'speed'.*speed_mps"):
        SignalLog().push(0, {"speed": 1})


def test_measurements_come_late_and_commands_at_once():
    signals = Signals.from_columns([2, 1, 0], speed_mps=[7, 6, 5], steering=[0.3, math.nan, 0.1])
    assert signals.between(-1, 2, late_s=1.5).samples() == [
        (0, {"speed_mps": 5, "steering": 0.1}),
        (2, {"steering": 0.3}),
    ]
