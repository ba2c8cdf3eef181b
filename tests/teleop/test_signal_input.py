import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from genpd import InputError, Signals
from genpd.teleop import signal_input
from genpd.teleop.signal_input import LiveSignals, replay_signals
from tests.senders import wait_for


def followed(monkeypatch, *arrivals):
    """Return what is pushed when each line comes at its time."""
    clock, pushed = SimpleNamespace(now_s=0), []

    def lines():
        for clock.now_s, line in arrivals:
            yield line + "\n"

    monkeypatch.setattr(signal_input, "_input_lines", lines)
    monkeypatch.setattr(signal_input, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    LiveSignals("-").follow(lambda t_s, **values: pushed.append((round(t_s, 2), values)), threading.Event())
    return pushed


def test_rows_on_any_clock_keep_their_spacing_through_a_burst_and_a_restart(monkeypatch):
    rows = [(10, "1800000000.0,1"), (10.5, "1800000000.1,2"), (10.5, "1800000000.2,3"), (11, "0,4"), (11.2, "0.1,5")]
    pushed = followed(monkeypatch, (0, "time_s,speed_mps"), *rows)
    assert pushed == [(t_s, {"speed_mps": n}) for n, t_s in enumerate([10, 10.1, 10.2, 11, 11.1], 1)]


def test_rows_without_times_are_dated_on_arrival_and_a_bad_one_is_passed_over(monkeypatch, caplog):
    assert followed(monkeypatch, (0, "steering"), (1, "left"), (2, "0.5")) == [(2, {"steering": 0.5})]
    assert "Passed over a row" in caplog.text


def test_a_table_with_no_header_ends_only_the_signals(monkeypatch, caplog):
    assert followed(monkeypatch, (0, "0.1,8")) == []
    assert "no header" in caplog.text


def test_a_growing_file_gives_only_its_new_rows(tmp_path):
    (path := tmp_path / "log.csv").write_text("time_s,steering\n0,1\n1,2\n")
    stop, pushed = threading.Event(), []
    follower = threading.Thread(target=LiveSignals(str(path)).follow, args=(lambda t_s, **v: pushed.append(v), stop))
    follower.start()
    with path.open("a") as file:
        file.write("2,3\n")
    wait_for(lambda: pushed)
    stop.set()
    follower.join()
    assert pushed == [{"steering": 3}]


@pytest.mark.parametrize(("name", "cause"), [("missing", "Cannot read"), (".", "Cannot read"), ("other", "no header")])
def test_what_holds_no_signals_is_refused_at_the_start(tmp_path, name, cause):
    (tmp_path / "other").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=cause):
        LiveSignals(str(tmp_path / name))


def test_a_recordings_signals_loop_with_its_frames():
    table = Signals.from_columns([0.5, 1.5, 9], speed_mps=[1, 2, 3])
    drive = SimpleNamespace(times_s=np.arange(20) / 10, fps=10, signals_between=table.between)
    stop, pushed, started_s = threading.Event(), [], time.monotonic() - 100

    def push(t_s, speed_mps):
        pushed.append((round(t_s - started_s, 3), speed_mps))
        if len(pushed) == 4:
            stop.set()

    replay_signals(drive, None, started_s, push, stop)
    assert pushed == [(0.5, 1), (1.5, 2), (2.5, 1), (3.5, 2)]
