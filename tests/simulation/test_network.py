import math
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.simulation.network import Link
from genpd.simulation.traces import Trace

rates = st.lists(st.sampled_from([0, 0.01, 0.3, 5, 100]), min_size=1, max_size=12)
sends = st.lists(st.tuples(st.floats(0, 0.3), st.integers(1, 60_000), st.booleans()), max_size=30)

Sent = namedtuple("Sent", "at_s size_bytes")


def allowed_bytes(rates_mbps, start_s, end_s):
    """Integrate steps of 100 ms without the code under test."""
    steps = np.arange(math.ceil(end_s * 10) + 1)
    overlaps_s = np.clip(np.minimum((steps + 1) / 10, end_s) - np.maximum(steps / 10, start_s), 0, None)
    return float(overlaps_s @ np.resize(rates_mbps, len(steps))) * 125_000


@given(rates, sends, st.floats(0, 5), st.sampled_from([0, 0.02]))
def test_the_link_never_carries_more_than_its_trace_allows(rates_mbps, sends, offset_s, delay_s):
    link, now_s, deliveries = Link(Trace("", 0.1, rates_mbps), offset_s, delay_s), 0.0, []
    for wait_s, size_bytes, is_message in sends:
        now_s += wait_s
        deliveries += link.receive(now_s)
        assert all(delivery.arrived_s <= now_s for delivery in deliveries)
        (link.send_message if is_message else link.send_frame)(Sent(now_s, size_bytes), size_bytes, now_s)
    deliveries += link.receive(now_s + 5)
    assert link.carried_bytes <= allowed_bytes(rates_mbps, offset_s, offset_s + now_s + 5) + 0.1
    for first in deliveries:
        for last in deliveries:
            since_s = first.payload.at_s
            inside = [
                one.payload for one in deliveries if since_s <= one.payload.at_s and one.arrived_s <= last.arrived_s
            ]
            allowed = allowed_bytes(rates_mbps, offset_s + since_s, offset_s + last.arrived_s - delay_s)
            assert sum(one.size_bytes for one in inside) <= allowed + 0.1


@given(rates.filter(any), st.floats(0, 5), st.integers(1, 5000))
def test_a_lone_frame_arrives_as_soon_as_the_trace_allows(rates_mbps, start_s, size_bytes):
    link = Link(Trace("", 0.1, rates_mbps))
    link.send_frame(None, size_bytes, start_s)
    left_s = link.receive(100)[0].arrived_s - 0.02
    assert allowed_bytes(rates_mbps, start_s, left_s) == pytest.approx(size_bytes, abs=0.01)


def arrivals(link, until_s=100):
    return {delivery.payload: round(delivery.arrived_s, 6) for delivery in link.receive(until_s)}


def test_a_frame_that_has_not_started_gives_way():
    link = Link(Trace.constant("", 0.08), delay_s=0)  # 10,000 bytes a second
    for index, name in enumerate("abc"):
        link.send_frame(name, 10_000, index / 10)
    assert arrivals(link) == {"a": 1, "c": 2}


def test_a_message_waits_only_for_the_packet_on_its_way():
    link = Link(Trace.constant("", 0.08), delay_s=0)
    link.send_frame("frame", 10_000, 0)
    link.send_message("message", 500, 0.13)
    assert arrivals(link) == {"message": 0.29, "frame": 1.05}


def test_nothing_passes_at_zero_and_old_news_is_dropped():
    link = Link(Trace("", [3, 10], [0, 0.08]), delay_s=0)
    for now_s in (0, 2.5):
        link.send_frame(f"frame {now_s}", 1000, now_s)
        link.send_message(f"message {now_s}", 500, now_s)
    assert (arrivals(link, 3), link.carried_bytes) == ({}, 0)
    assert arrivals(link) == {"message 2.5": 3.05, "frame 2.5": 3.15}


def test_a_dead_link_delivers_nothing():
    link = Link(Trace.constant("", 0))
    link.send_message("message", 1, 0)
    assert arrivals(link, 1e6) == {}
