"""The two ends on a modelled network, in virtual time."""

import math
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genpd
from genpd.agents.detection import Detector
from genpd.link import messages
from genpd.link.codecs import H264, Unchanged
from genpd.link.rate import FixedRate, RateControl
from genpd.simulation.clocks import RealClock, VirtualClock
from genpd.simulation.network import Network
from genpd.simulation.traces import Trace
from tests.agents.stage import ROAD, shot
from tests.footage import distance, moving_frames
from tests.link.test_messages import HEADER
from tests.senders import wait_for

FPS = 20
FRAMES = moving_frames(40, (160, 96))
CAR = shot({7: (100, 80, 60, 36)})


class Pair:
    """A vehicle and an operator. The vehicle's user has a clock that is a day ahead of the operator's."""

    def __init__(self, trace=None, codec=None, detector=None, control=None, **network):
        self.clock, self.codec, self.detector, self.index = VirtualClock(-0.5), codec or H264(), detector, 0
        self.control = control
        self.network = Network(self.clock, trace, **network)
        self.start_operator()
        self.start_vehicle()

    def start_operator(self):
        shared = {"codec": self.codec, "executors": self.clock.executor}
        self.operator = genpd.Operator(None, listen=self.network.operator, **shared)

    def start_vehicle(self):
        shared = {"codec": self.codec, "executors": self.clock.executor, "detector": self.detector}
        self.vehicle = genpd.Vehicle(
            self.network.vehicle, fps=FPS, clock=self.vehicle_time, control=self.control, **shared
        )

    def vehicle_time(self):
        return self.clock.now_s() + 86_400

    def run(self, seconds, cameras=(0,), frames=FRAMES):
        """Return the first camera's picture at each frame."""
        shown = []
        for self.index in range(self.index, self.index + round(seconds * FPS)):  # noqa: B020
            self.clock.run_until(self.index / FPS)
            for camera in cameras:
                self.vehicle.push(frames[self.index % len(frames)], self.vehicle_time(), camera)
            shown.append(self.operator.render(self.index / FPS, cameras[0]))
        self.index += 1
        return shown


class Watchful(Detector):
    def detect(self, image):
        return [] if np.array_equal(image, ROAD) else CAR[1]

    track = detect

    def reset(self):
        pass


class Spy:
    """Wraps a codec, to see or spoil what is coded."""

    def __init__(self, spoiled=()):
        self.sizes, self.spoiled, self.streams = [], spoiled, 0
        self.decoder = H264().decoder

    def encoder(self, size, fps):
        encode, self.streams = H264().encoder(size, fps), self.streams + 1

        def spy(image, size_bytes):
            self.sizes.append(len(data := encode(image, size_bytes)))
            return b"\0\0\1\x41" + bytes(20) if len(self.sizes) in self.spoiled else data

        return spy


def assert_true_to_its_age(shown, first_index=0):
    """Each picture must be the very frame that its age names."""
    for index, one in enumerate(shown, start=first_index):
        if one.image is not None:
            named = index - one.age_s * FPS
            assert named == pytest.approx(round(named), abs=0.1)
            errors = [distance(one.image, frame) for frame in FRAMES]
            assert np.argmin(errors) == round(named) % len(FRAMES)


@settings(max_examples=6)
@given(st.lists(st.sampled_from([0, 0.1, 1, 50]), min_size=1, max_size=6), st.sampled_from([0, 0.1]), st.integers(0, 9))
def test_ages_are_true_through_fades_and_loss_with_clocks_an_hour_apart(rates_mbps, loss, seed):
    pair = Pair(Trace("", 0.3, [50, *rates_mbps]), loss=loss, seed=seed, clock_offset_s=3600, free_until_s=-0.01)
    shown = pair.run(1.5)
    assert_true_to_its_age(shown)
    assert (shown[-1].is_delay_known, pair.operator.stats().malformed) == (True, 0)


def test_before_the_offset_is_known_an_age_is_a_lower_bound():
    clock, codec = VirtualClock(), Unchanged()
    network, shared = Network(clock, clock_offset_s=-3600), {"codec": codec, "executors": clock.executor}
    operator = genpd.Operator(None, listen=network.operator, **shared)
    vehicle = genpd.Vehicle(network.vehicle, clock=clock.now_s, control=FixedRate(), **shared)
    vehicle.push(FRAMES[0], -0.005)
    clock.run_until(0.03)
    assert operator.render(0.03).label == "stale, at least 15 ms"


def test_an_outage_during_the_first_exchange_makes_no_frame_seem_fresher():
    pair = Pair(Trace("", [0.03, 1.47, 9], [5, 0, 5]), offset_s=0.5, clock_offset_s=3600)
    pair.clock.run_until(-0.45)
    pair.vehicle.push(FRAMES[0], pair.vehicle_time())
    pair.clock.run_until(1.2)
    shown = pair.operator.render(1.2)
    assert (shown.image is not None, shown.is_delay_known) == (True, False)


def test_after_the_operator_was_suspended_late_frames_do_not_seem_fresh():
    pair = Pair(codec=Unchanged(), control=FixedRate(), clock_offset_s=3600)
    pair.run(2)
    pair.network.vehicle._offset_s += 1.5  # a monotonic clock stands still while its machine sleeps
    pair.network._uplink.delay_s = 0.4
    claimed_s = [shown.age_s for shown in pair.run(1.2)[9:] if shown.is_delay_known]
    assert min(claimed_s, default=0.4) >= 0.4


def test_a_long_base_delay_becomes_known():
    shown = Pair(delay_s=0.2, clock_offset_s=3600).run(3)[-1]
    assert (shown.is_delay_known, shown.age_s) == (True, pytest.approx(0.25, abs=0.051))


@pytest.mark.parametrize(("ahead_s", "is_delay_known"), [(0.3, True), (0, False)])
def test_a_capture_time_that_cannot_be_trusted_is_never_live(ahead_s, is_delay_known):
    pair = Pair(delay_s=0.001)
    pair.clock.run_until(0)
    pair.vehicle.push(FRAMES[0], pair.vehicle_time() + ahead_s, is_delay_known=is_delay_known)
    pair.clock.run_until(0.01)
    assert pair.operator.render(0.01).label == "stale, at least 10 ms"


def test_the_rate_follows_the_link_down_and_up_with_no_keyframe():
    pair = Pair(Trace("", [1, 3, 10], [20, 0.15, 20]), codec=Spy())
    frames, sizes, ages_s = moving_frames(40, (480, 288)), [], []
    for seconds in (1, 2, 1, 2):
        ages_s.append(max(one.age_s for one in pair.run(seconds, frames=frames)[-10:]))
        sizes.append(np.mean(pair.codec.sizes[-5:]))
    assert max(ages_s[0], *ages_s[2:]) < 0.11
    assert sizes[2] < 0.15e6 / 8 / FPS < min(sizes[0], sizes[3])
    assert pair.codec.streams == 1


def test_in_a_minutes_outage_nothing_piles_up_and_the_picture_returns_at_once():
    pair = Pair(Trace("", [1, 60, 10], [2, 0, 2]))
    pair.run(1.5)
    coded = pair.vehicle.stats().frames
    for _ in range(595):
        pair.vehicle.push_signals(pair.vehicle_time(), speed_mps=8)
        shown = pair.run(0.1)
    assert (pair.vehicle.stats().frames, shown[-1].age_s > 59) == (coded, True)
    assert pair.run(0.35)[-1].age_s < 0.1


def test_four_cameras_share_a_slow_link_fairly():
    pair = Pair(Trace.constant("", 0.15))
    pair.run(3, cameras=range(4))
    now_s = pair.clock.now_s()
    assert max(pair.operator.render(now_s, camera).age_s for camera in range(4)) < 0.25


def test_a_frame_that_refers_to_a_damaged_one_is_never_shown():
    pair = Pair(codec=Spy(spoiled=[10]))
    pair.clock.cost_s = lambda task, *_: 0.07 * (task == "decode")
    shown = pair.run(1.5)
    assert_true_to_its_age(shown)
    assert (pair.codec.streams, pair.operator.stats().malformed, shown[-1].age_s < 0.3) == (2, 1, True)


def test_a_decoder_that_cannot_keep_up_shows_the_newest_frame():
    pair = Pair()
    pair.clock.cost_s = lambda task, *_: 0.2 * (task == "decode")
    shown = pair.run(2)
    assert_true_to_its_age(shown)
    assert shown[-1].age_s < 0.5


@pytest.mark.parametrize("end", ["vehicle", "operator"])
def test_either_end_can_restart(end):
    pair = Pair(clock_offset_s=3600)
    pair.run(0.5)
    getattr(pair, end).close()
    getattr(pair, f"start_{end}")()
    shown = pair.run(0.5)
    assert_true_to_its_age(shown, first_index=FPS // 2)
    assert shown[-1].age_s == pytest.approx(1 / FPS, abs=1e-3)


def test_a_camera_can_change_its_size_and_its_rate():
    pair = Pair()
    pair.run(0.3)
    assert pair.run(0.3, frames=moving_frames(6, (64, 48)))[-1].image.shape == (48, 64, 3)
    pair.vehicle.fps = 10
    assert all(one.image is not None for one in pair.run(0.3))
    assert (pair.operator.displays[0].interval_s, pair.operator.stats().malformed) == (0.1, 0)


def test_bad_input_from_the_paired_end_is_counted_and_harms_nothing():
    pair = Pair()
    pair.run(0.3)
    uplink, future = pair.network.vehicle, HEADER._replace(camera=0, captured_s=1e6)
    for data in (b"", b"H", b"A\0not a message", b"A\x09x", b"S" + bytes(40), bytes(1100)):
        uplink.send_datagram(data)
    for data in (
        bytes(5000),
        messages.pack_frame(future, b"x"),
        messages.pack_frame(future._replace(captured_s=0), b"x"),
    ):
        uplink.write(uplink.open_stream(), data)
    pair.network.operator.send_datagram(b"R")
    pair.network.operator.send_datagram(messages.pack_report(messages.Report(0, 1e6, 0)))
    shown = pair.run(0.5)
    assert (pair.operator.stats().malformed, pair.vehicle.stats().malformed) == (9, 2)
    assert_true_to_its_age(shown, first_index=6)
    assert shown[-1].age_s == pytest.approx(1 / FPS, abs=1e-3)


def test_signals_from_both_ends_reach_the_display_on_its_clock(monkeypatch):
    heard, pair = [], Pair(clock_offset_s=3600)
    monkeypatch.setattr(genpd.PredictiveDisplay, "push_signals", lambda _, t_s, **values: heard.append((t_s, values)))
    pair.operator.push_signals(-0.1, steering=0.25)
    pair.run(0.25)
    pair.vehicle.push_signals(pair.vehicle_time() - 0.1, speed_mps=8, yaw_rate_rps=None)
    pair.run(0.1)
    assert heard == [(-0.1, {"steering": 0.25}), (pytest.approx(0.1, abs=1e-3), {"speed_mps": 8})]


def test_an_announcement_passes_a_long_frame_and_stays_until_the_video_is_back():
    slow = Trace("", [8, 10], [0.08, 50])
    pair = Pair(slow, Unchanged(24_000), detector=Watchful(), control=RateControl(8e4), offset_s=0.5)
    assert pair.run(3.3, frames=[ROAD])[-1].image is not None
    shown = pair.run(2.5, frames=[CAR[0]])
    assert np.array_equal(shown[-1].real, ROAD)
    assert [len(one.objects) for one in shown[8:]] == [1] * 42
    pair.run(4, frames=[CAR[0]])
    said = pair.vehicle.stats().message_bytes
    pair.run(1, frames=[CAR[0]])
    assert pair.vehicle.stats().message_bytes == said


def test_video_goes_on_when_the_detector_fails():
    pair = Pair(detector=Watchful())
    pair.detector.track = lambda image: 1 / 0
    assert pair.run(0.3)[-1].age_s == pytest.approx(1 / FPS)
    assert "ZeroDivisionError" in pair.vehicle.stats().fault


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda pair: pair.vehicle.push(FRAMES[0], 0, camera=4), "from 0 to 3"),
        (lambda pair: pair.vehicle.push(FRAMES[0] / 255, 0), "uint8"),
        (lambda pair: pair.vehicle.push(FRAMES[0], math.nan), "finite"),
        (lambda pair: pair.vehicle.push_signals(0, sped=1), "no signal 'sped'"),
        (lambda pair: genpd.Vehicle(("127.0.0.1", 9)), "genpd pair"),
        (lambda pair: genpd.Operator(None, listen=("127.0.0.1", 0)), "genpd pair"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(mistake, cause):
    with pytest.raises(genpd.InputError, match=cause):
        mistake(Pair())


def test_the_model_runs_in_real_time_and_can_be_cut():
    clock, codec = RealClock(), Unchanged()
    network = Network(clock, delay_s=3600)

    def comes_through(frame):
        vehicle.push(frame, time.monotonic())
        return np.array_equal(operator.render(time.monotonic()).image, frame)

    with (
        closing(clock),
        genpd.Operator(None, listen=network.operator, codec=codec) as operator,
        genpd.Vehicle(network.vehicle, codec=codec, control=FixedRate()) as vehicle,
    ):
        vehicle.push(FRAMES[0], time.monotonic())
        network.delay_s = 0
        wait_for(lambda: comes_through(FRAMES[1]))
        network.is_cut = True
        network.is_cut = False
        wait_for(lambda: comes_through(FRAMES[2]))


def test_the_vehicle_imports_no_torch():
    script = "import sys, genpd; genpd.Vehicle; import genpd.teleop.quic; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
