import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genpd
from genpd.core.signals import Signals
from genpd.link.codecs import H264
from genpd.simulation.compute import COMPUTE_TABLES, FREE, Compute
from genpd.simulation.episode import SIMULTANEOUS_S, DetectorOutput, Observation, System, run_episode
from genpd.simulation.rationing import control_for
from genpd.simulation.scenario import PAPER, LinkSettings, Scenario
from genpd.simulation.strategies import DEFAULT_STRATEGIES, STRATEGIES
from genpd.simulation.traces import Trace
from tests.agents.stage import boxed
from tests.footage import distance, moving_frames
from tests.models import Broken, Linear
from tests.simulation.test_network import allowed_bytes, rates

FPS = 20
SLACK_S = 2 * SIMULTANEOUS_S
FRAMES = moving_frames(45)
FLOW = genpd.load_predictor("flow")
SMALL = LinkSettings(codec="fixed", frame_bytes=2000)


class Film:
    """Frames, with a car from `car_at` on, and signals that are sampled at each frame."""

    fps = FPS

    def __init__(self, frames=FRAMES, car_at=None, **signals):
        self.frames, self.car_at, self.signals = frames, car_at, signals

    def observe(self, t_s):
        if (index := round(t_s * FPS)) == len(self.frames):
            return None
        image, has_car = self.frames[index], self.car_at is not None and index >= self.car_at
        signals = Signals.from_columns([t_s], **{name: [value] for name, value in self.signals.items()})
        return Observation(image, signals, DetectorOutput(image, [boxed(16, 12, 32, 24, track=1)] * has_car, 0))

    def react(self, t_s, shown):
        return {}


def simulate(link_or_trace, name, world=None, link=SMALL, compute=FREE, predictor=FLOW):
    scenario = Scenario(link_or_trace) if isinstance(link_or_trace, Trace) else link_or_trace
    strategy, (network, clock) = STRATEGIES[name], scenario.open_network(link, 0, FPS, 0)
    system = System(
        predictor if strategy.predicts else None,
        H264() if strategy.is_adaptive else scenario.intra_codec(link),
        control_for(strategy, scenario, link, network),
        max_age_ms=2000,
        compute=compute,
    )
    return list(run_episode(world or Film(), network, clock, system))


@settings(max_examples=20)
@given(rates, st.sampled_from(DEFAULT_STRATEGIES), st.sampled_from([0, 20, 130]), st.booleans(), st.integers(2, 12))
def test_nothing_is_shown_before_it_could_have_arrived(rates_mbps, name, delay_ms, is_charged, changed):
    """Change the world from one frame on, and put a car in it: no screen may react too soon."""
    link = LinkSettings(delay_ms, "fixed", frame_bytes=2000)
    run = {"link": link, "compute": COMPUTE_TABLES["paper" if is_charged else "free"]}
    frames = FRAMES[:changed] + [255 - frame for frame in FRAMES[changed:20]]
    worlds = Film(FRAMES[:20]), Film(frames, changed if STRATEGIES[name].agents else None)
    before, after = (simulate(Trace("", 0.1, rates_mbps), name, world, **run) for world in worlds)
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        if allowed_bytes(rates_mbps, changed / FPS, index / FPS - delay_ms / 1000 + SLACK_S) < 100:
            assert np.array_equal(old.image, new.image), index
        assert new.carried_bytes <= allowed_bytes(rates_mbps, (index - 1) / FPS, index / FPS + SLACK_S) + 1


@pytest.mark.parametrize("predictor", [FLOW, Linear()], ids=["flow", "grid"])
def test_a_perfect_link_shows_the_frames_live_and_unchanged(predictor):
    screens = simulate(
        Trace.constant("", 1e9), "agents", Film(FRAMES[:12], 5), LinkSettings(0, "fixed"), FREE, predictor
    )
    for frame, screen in zip(FRAMES[:12], screens, strict=True):
        assert (screen.shown.state, screen.shown.age_s) == ("live", 0)
        assert np.array_equal(screen.image, frame)


def test_on_paper_gap_two_frames_of_twenty_pass_and_adaptive_video_has_as_many_bytes():
    busy = Film(moving_frames(45, (192, 128), px_per_frame=9))
    hold, adaptive = (simulate(PAPER, name, busy, LinkSettings(frame_bytes=10_000)) for name in ("hold", "adaptive"))
    assert sorted({round(1000 * screen.received_s) for screen in hold}) == [0, 50, 1000, 1050, 2000, 2050]
    spent = [sum(screen.carried_bytes for screen in screens[20:40]) for screens in (adaptive, hold)]
    assert 10_000 < spent[0] <= spent[1] == 20_000


def test_every_strategy_starts_from_a_good_picture_even_on_a_dead_link():
    frames = moving_frames(3, (320, 192))
    dead, fast = (simulate(Trace.constant("", mbps), "adaptive", Film(frames))[1].image for mbps in (0, 100))
    assert np.array_equal(dead, fast)


def test_the_papers_sender_rations_frames_once_it_finds_the_link_slow():
    screens = simulate(
        Trace("", [0.5, 9, 1], [50, 2, 50]), "agents_paper", link=LinkSettings(codec="fixed", frame_bytes=20_000)
    )
    sent = [index for index, screen in enumerate(screens) if screen.offered_bytes]
    assert sent[:10] == list(range(10))
    assert {20, 40} <= set(sent) - set(range(15)) <= {20, 21, 22, 40, 41, 42}


@pytest.mark.parametrize(("detect_ms", "first_shown"), [(0, 9), (20, 9), (30, 10), (130, 14)])
def test_detection_and_the_base_delay_are_charged(detect_ms, first_shown):
    screens = simulate(PAPER, "agents", Film(FRAMES[:15], 8), compute=Compute(detect_ms, 0, 0, 0, 0))
    assert next(index for index, screen in enumerate(screens) if screen.shown.objects) == first_shown


@pytest.mark.parametrize(
    ("compute", "age_ms"),
    [(FREE, 50), (Compute(0, 20, 0, 0, 0), 100), (Compute(0, 0, 40, 0, 0), 100), (Compute(0, 0, 0, 0, 90), 150)],
)
def test_codecs_prediction_and_drawing_are_charged(compute, age_ms):
    first, *_, last = simulate(Trace.constant("", 100), "predict", Film(FRAMES[:12]), compute=compute)
    assert np.array_equal(first.image, FRAMES[0])
    assert (last.shown.state, round(1000 * last.shown.age_s)) == ("predicted", age_ms)


def test_measurements_cross_the_link_and_commands_do_not():
    def carried_bytes(**signals):
        return sum(one.carried_bytes for one in simulate(Trace.constant("", 9), "hold", Film(FRAMES[:12], **signals)))

    assert carried_bytes() == carried_bytes(steering=0.1) < carried_bytes(speed_mps=8) - 9 * 60


def test_prediction_beats_holding_on_the_same_bytes():
    errors = {
        name: np.mean(
            [distance(s.image, f) for s, f in zip(simulate(Trace.constant("", 0.1), name), FRAMES, strict=True)]
        )
        for name in ("hold", "predict", "adaptive", "adaptive_predict")
    }
    assert errors["predict"] < errors["hold"] / 2
    assert errors["adaptive_predict"] < errors["adaptive"]


def test_a_failing_predictor_is_not_scored_as_holding():
    with pytest.raises(ZeroDivisionError):
        simulate(Trace.constant("", 1), "predict", predictor=Broken())
