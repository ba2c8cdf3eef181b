import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genpd
from genpd.agents.messages import encode_message
from genpd.core.objects import AnnouncedObject
from genpd.core.size import Size
from genpd.simulation.compute import COMPUTE_TABLES, FREE, Compute
from genpd.simulation.lockstep import SIMULTANEOUS_S, Announcement, Lockstep, Rig
from genpd.simulation.senders import Capture, LinkSettings
from genpd.simulation.strategies import DEFAULT_STRATEGIES, choose_strategies
from genpd.simulation.traces import Trace, load_trace
from tests.footage import distance, moving_frames
from tests.models import Broken, Linear
from tests.simulation.test_network import allowed_bytes, rates

FPS, SIZE = 20, Size(64, 48)
SLACK_S = 2 * SIMULTANEOUS_S
FRAMES = moving_frames(45, SIZE)
FLOW = genpd.load_predictor("flow")
SMALL = LinkSettings(codec="fixed", frame_bytes=2000)


def message(t_s):
    red, full = np.full((8, 8, 3), (255, 0, 0), np.uint8), np.full((8, 8), 255, np.uint8)
    return encode_message(AnnouncedObject(1, "car", t_s, (0.25, 0.25, 0.75, 0.75), full, red), 512)


def simulate(
    trace, frames=FRAMES, names=DEFAULT_STRATEGIES, link=SMALL, compute=FREE, predictor=FLOW, announce_at=None
):
    """Return each strategy's screens."""
    rig = Rig(choose_strategies(names, ["model"]), {"model": predictor}, None, SIZE, link.delay_ms / 1000, 2000)
    lockstep, steps = Lockstep(rig, trace, 0, FPS, compute, 0), []
    for index, image in enumerate(frames):
        said = Announcement([message(index / FPS)] * (index == announce_at))
        steps.append(lockstep.step(Capture(image, index, index / FPS, link), {"ours": said}))
    return {name: [step[name] for step in steps] for name in names}


@settings(max_examples=12)
@given(rates, st.sampled_from([0, 20, 130]), st.sampled_from(["free", "paper"]), st.integers(2, 12))
def test_nothing_is_shown_before_it_could_have_arrived(rates_mbps, delay_ms, table, changed):
    """Change the world from one frame on, and announce something in it: no screen may react too soon."""
    link = LinkSettings(delay_ms, "fixed", frame_bytes=2000)
    run = {"trace": Trace("", 0.1, rates_mbps), "link": link, "compute": COMPUTE_TABLES[table]}
    before = simulate(frames=FRAMES[:20], **run)
    after = simulate(
        frames=FRAMES[:changed] + [255 - frame for frame in FRAMES[changed:20]], announce_at=changed, **run
    )
    least_bytes = {"hold": 2000, "predict": 2000, "agents": len(message(changed / FPS))}
    for name in DEFAULT_STRATEGIES:
        for index, (old, new) in enumerate(zip(before[name], after[name], strict=True)):
            if allowed_bytes(rates_mbps, changed / FPS, index / FPS - delay_ms / 1000 + SLACK_S) < least_bytes.get(
                name, 1
            ):
                assert np.array_equal(old.image, new.image), (name, index)


@settings(max_examples=8)
@given(rates)
def test_no_strategy_sends_more_than_the_trace_allows(rates_mbps):
    screens = simulate(Trace("", 0.1, rates_mbps), FRAMES[:20], ["hold", "agents", "adaptive"], announce_at=5)
    for name, shown in screens.items():
        for index, screen in enumerate(shown[1:], start=1):
            allowed = allowed_bytes(rates_mbps, (index - 1) / FPS, index / FPS + SLACK_S)
            assert screen.traffic.carried_bytes <= allowed + 1, name


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from(["jpeg", "fixed"]), st.sampled_from([FLOW, Linear()]))
def test_a_perfect_link_shows_the_received_frames_unchanged(seed, codec, predictor):
    frames, link = moving_frames(12, SIZE, seed=seed), LinkSettings(0, codec)
    screens = simulate(Trace.constant("", 1e9), frames, link=link, predictor=predictor, announce_at=5)
    for name, shown in screens.items():
        for frame, screen in zip(frames, shown, strict=True):
            (received,) = (one.content for one in screen.traffic.arrivals if isinstance(one.content, np.ndarray))
            assert (screen.shown.state, screen.shown.age_s) == ("live", 0)
            assert np.array_equal(screen.image, received)
            assert np.array_equal(screen.image, frame) == (codec == "fixed" and not name.startswith("adaptive"))


def test_paper_gap_lets_two_frames_of_twenty_through_and_adaptive_has_the_whole_link():
    screens = simulate(load_trace("paper_gap"), names=["hold", "adaptive"], link=LinkSettings(codec="fixed"))
    arrivals = [one for screen in screens["hold"] for one in screen.traffic.arrivals]
    assert [round(1000 * one.captured_s) for one in arrivals] == [0, 50, 1000, 1050, 2000]
    assert [round(1000 * one.due_s) for one in arrivals] == [0, 50, 1184, 1348, 2184]
    assert max(screen.shown.age_s for screen in screens["adaptive"]) == pytest.approx(1 / FPS)


@pytest.mark.parametrize(("detect_ms", "first_shown"), [(0, 9), (20, 9), (30, 10), (130, 12)])
def test_detection_and_the_base_delay_are_charged(detect_ms, first_shown):
    compute = Compute(detect_ms, 0, 0, 0, 0)
    screens = simulate(load_trace("paper_gap"), FRAMES[:15], ["agents"], compute=compute, announce_at=8)["agents"]
    assert next(index for index, screen in enumerate(screens) if screen.shown.objects) == first_shown


@pytest.mark.parametrize(
    ("compute", "age_ms"),
    [(FREE, 50), (Compute(0, 20, 0, 0, 0), 100), (Compute(0, 0, 40, 0, 0), 100), (Compute(0, 0, 0, 0, 90), 150)],
)
def test_codecs_prediction_and_drawing_are_charged(compute, age_ms):
    first, *_, last = simulate(Trace.constant("", 100), FRAMES[:12], ["predict"], compute=compute)["predict"]
    assert np.array_equal(first.image, FRAMES[0])
    assert (last.shown.state, round(1000 * last.shown.age_s)) == ("predicted", age_ms)


def test_prediction_beats_holding_on_the_same_bytes():
    screens = simulate(Trace.constant("", 0.1))
    errors = {
        name: np.mean([distance(s.image, f) for s, f in zip(screens[name], FRAMES, strict=True)]) for name in screens
    }
    assert errors["predict"] < errors["hold"] / 2
    assert errors["adaptive_predict"] < errors["adaptive"]


def test_a_failing_predictor_is_not_scored_as_holding():
    with pytest.raises(ZeroDivisionError):
        simulate(Trace.constant("", 1), predictor=Broken())
