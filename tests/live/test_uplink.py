from types import SimpleNamespace

import numpy as np
import pytest

from genpd.live import uplink
from genpd.live.uplink import TracedUplink, Uplink
from genpd.simulation.traces import Trace
from genpd.sources.feed import Captured
from tests.footage import distance, moving_frames

IMAGE = moving_frames(1)[0]


def times_of(frames):
    return [frame.time_s for frame in frames]


def test_delays_follows_the_slider_and_loses_frames_while_cut():
    link = Uplink(300)
    for time_s in (10.0, 10.1, 10.2, 10.3):
        link.send(Captured(IMAGE, time_s, 10))
    assert link.next_arrival_s() == pytest.approx(10.3)
    assert times_of(link.arrived(10.29)) == []
    assert times_of(link.arrived(10.3)) == [10.0]
    link.delay_ms = 200
    assert times_of(link.arrived(10.3)) == [10.1]
    link.is_cut = True
    assert link.arrived(10.4) == []
    link.is_cut = False
    assert times_of(link.arrived(10.5)) == [10.3]


def test_a_trace_starts_with_the_first_frame_and_its_outage_loses_frames(monkeypatch):
    link, ages_s, rates_mbps = TracedUplink(100, Trace("gap", 1.0, [10, 0, 10])), {}, []
    for step in range(300):
        now = 5000.5 + step / 100
        monkeypatch.setattr(uplink, "time", SimpleNamespace(monotonic=lambda now=now: now))
        if step % 10 == 5:
            link.send(Captured(IMAGE, now, 10))
        for frame in link.arrived(now):
            assert 0 < distance(frame.pixels, IMAGE) < 15
            ages_s[round((frame.time_s - 5000.55) * 10)] = now - frame.time_s
        rates_mbps.append(link.status()["trace"]["mbps"])
    assert [ages_s[number] for number in (*range(10), *range(21, 28))] == pytest.approx([0.11] * 17)
    assert not ages_s.keys() & range(12, 19)
    assert np.array(rates_mbps)[[90, 190, 290]] == pytest.approx([10, 0, 10])
