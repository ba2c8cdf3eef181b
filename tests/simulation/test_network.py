import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.link.messages import FRAME_HEADER, Announcement, pack_announcement
from genpd.link.transport import Datagram, StreamData
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.network import HEADER_BYTES, Network
from genpd.simulation.traces import Trace

rates = st.lists(st.sampled_from([0, 0.01, 0.3, 5, 100]), min_size=1, max_size=12)
sends = st.lists(st.tuples(st.floats(0, 0.3), st.integers(1, 9000), st.booleans()), max_size=15)
SLOW = Trace.constant("", 0.08)  # 10,000 bytes a second


def allowed_bytes(rates_mbps, start_s, end_s):
    """Integrate steps of 100 ms without the code under test."""
    steps = np.arange(math.ceil(end_s * 10) + 1)
    overlaps_s = np.clip(np.minimum((steps + 1) / 10, end_s) - np.maximum(steps / 10, start_s), 0, None)
    return float(overlaps_s @ np.resize(rates_mbps, len(steps))) * 125_000


class Listener:
    def __init__(self):
        self.heard = []

    def handle(self, event, now_s):
        if isinstance(event, Datagram | StreamData):
            self.heard.append((round(now_s, 6), event))

    def step(self, now_s):
        return math.inf


def connected(trace, **settings):
    """Return a network, and what its operator's side hears."""
    network, listener = Network(VirtualClock(), trace, **settings), Listener()
    network.vehicle.start(Listener())
    network.operator.start(listener)
    network.clock.run_until(0)
    return network, listener.heard


@given(rates, sends, st.floats(0, 5), st.sampled_from([0, 0.02]))
def test_nothing_arrives_sooner_than_the_trace_and_the_delay_allow(rates_mbps, sends, offset_s, delay_s):
    network, heard = connected(Trace("", 0.1, rates_mbps), offset_s=offset_s, delay_s=delay_s)
    stream = network.open_stream()
    for wait_s, size_bytes, is_datagram in sends:
        network.clock.run_until(network.clock.now_s() + wait_s)
        network.vehicle.send_datagram(bytes(size_bytes // 9)) if is_datagram else network.write(
            stream, bytes(size_bytes)
        )
    network.clock.run_until(10)
    assert network.carried_bytes <= allowed_bytes(rates_mbps, offset_s, offset_s + 10) + 0.1
    totals = np.cumsum([len(event.data) + HEADER_BYTES for _, event in heard])
    for (arrived_s, _), total in zip(heard, totals, strict=True):
        assert total <= allowed_bytes(rates_mbps, offset_s, offset_s + arrived_s - delay_s + 1e-6) + 0.1


@given(st.binary(min_size=1, max_size=50), st.integers(0, 99))
def test_a_stream_survives_loss_whole_and_in_order_while_datagrams_do_not(pattern, seed):
    network, heard = connected(None, loss=0.4, seed=seed)
    network.write(network.open_stream(), data := pattern * 400)
    for _ in range(60):
        network.vehicle.send_datagram(b"news")
    network.clock.run_until(10)
    assert b"".join(event.data for _, event in heard if isinstance(event, StreamData)) == data
    assert 15 < sum(isinstance(event, Datagram) for _, event in heard) < 55


@pytest.mark.parametrize(("is_ideal", "message_s", "frame_s"), [(True, 0.29, 1.05), (False, 1.1164, 1.06)])
def test_a_message_passes_a_queued_frame_only_on_the_papers_link(is_ideal, message_s, frame_s):
    network, heard = connected(SLOW, delay_s=0, is_ideal=is_ideal)
    network.write(network.open_stream(), bytes(FRAME_HEADER.size + 10_000))
    network.clock.run_until(0.13)
    network.vehicle.send_datagram(pack_announcement(Announcement(0, bytes(500))))
    network.clock.run_until(10)
    last_s = {type(event): arrived_s for arrived_s, event in heard}
    assert last_s == pytest.approx({Datagram: message_s, StreamData: frame_s}, abs=1e-3)


def test_a_new_delay_applies_to_what_is_on_its_way_and_a_cut_loses_it():
    network, heard = connected(None, delay_s=5)
    network.vehicle.send_datagram(b"hastened")
    network.delay_s = 1
    network.clock.run_until(2)
    network.vehicle.send_datagram(b"lost")
    for network.is_cut in (True, False):
        network.clock.run_until(network.clock.now_s() + 0.1)
    network.clock.run_until(10)
    assert heard == [(1, Datagram(b"hastened"))]
