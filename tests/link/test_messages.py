import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.signals import SIGNAL_NAMES, Signals
from genpd.core.size import Size
from genpd.link import messages
from genpd.link.messages import FrameHeader, FrameReader, Heartbeat, MalformedError, Progress, Report
from genpd.link.outbox import Outbox
from genpd.link.transport import MAX_DATAGRAM_BYTES

HEADER = FrameHeader(1, True, 0, Size(64, 48), 15.0, 1e9, 0.5)
SIGNALS = Signals.from_columns([1e9, 1e9 + 0.25], speed_mps=[8, 9], steering=[math.nan, -0.5])
REPORT = Report(3.0, 1.0, 2.0, [Progress(2, 1200, 2.5, False), Progress(6, 0, 0.0, True)])
VALID = [
    messages.pack_heartbeat(Heartbeat(1.0, 2.0, 0.5)),
    messages.pack_signals(SIGNALS),
    messages.pack_report(REPORT),
    messages.pack_frame(HEADER, b"frame"),
]


def test_datagrams_come_back_as_they_went():
    assert messages.parse_uplink(VALID[0]) == (1.0, 2.0, 0.5)
    assert messages.parse_uplink(VALID[1]).samples() == SIGNALS.samples()
    assert messages.parse_report(VALID[2]) == REPORT


@given(st.sampled_from(VALID), st.integers(0, 60), st.binary(max_size=12), st.integers(0, 12))
def test_damage_raises_nothing_but_the_one_error(valid, start, patch, removed):
    for parse in (messages.parse_uplink, messages.parse_report, FrameReader().feed):
        with suppress(MalformedError):
            parse(valid[:start] + patch + valid[start + removed :])


@given(st.lists(st.binary(min_size=1, max_size=90), max_size=5), st.integers(1, 200))
def test_frames_are_whole_however_the_stream_is_cut(payloads, step):
    frames = [(HEADER._replace(number=number), payload) for number, payload in enumerate(payloads)]
    data, reader = b"".join(messages.pack_frame(*frame) for frame in frames), FrameReader()
    assert [one for start in range(0, len(data), step) for one in reader.feed(data[start : start + step])] == frames


@pytest.mark.parametrize(
    "change",
    [
        {"number": 1},
        {"camera": 4},
        {"size": Size(9000, 48)},
        {"fps": math.nan},
        {"captured_s": math.inf},
        {"waited_s": -1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_bad_frame_is_refused_by_its_header_alone(change):
    with pytest.raises(MalformedError):
        FrameReader().feed(messages.pack_frame(HEADER._replace(**change), b"frame")[:-5])


def test_an_oversized_frame_is_refused_before_it_is_buffered():
    with pytest.raises(MalformedError, match="4294967295 bytes"):
        FrameReader().feed(VALID[3][: messages.FRAME_HEADER.size - 4] + b"\xff" * 4)


def test_a_flood_of_signals_fits_a_datagram_and_keeps_its_mean():
    outbox, values = Outbox(), np.random.default_rng(0).normal(size=900)
    for index, value in enumerate(values):
        outbox.push_signals(index / 1000, dict.fromkeys(SIGNAL_NAMES, value))
    data = outbox.pop(0.9, 1e7)
    assert len(data) <= MAX_DATAGRAM_BYTES
    assert messages.parse_uplink(data)["yaw_rate_rps"].values.mean() == pytest.approx(values.mean(), abs=1e-6)
