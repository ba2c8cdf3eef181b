"""The operator's page in Chromium, over a modelled link."""

import asyncio
import threading
import time
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import genpd
from genpd.link.codecs import Unchanged
from genpd.link.rate import FixedRate
from genpd.live.access import listen
from genpd.live.operator_page import OperatorPage
from genpd.live.server import Server
from genpd.live.view import signal_notes
from genpd.simulation.clocks import RealClock
from genpd.simulation.network import Network
from tests.display.doubles import Ramp, flat
from tests.live.layout import OUT_OF_VIEW, SCREENS
from tests.senders import wait_for

CAMERAS = 4
#: Feeds labels a state for each 33 ms, and returns each one's word and tone.
LABELS = """async (states) => {
    const label = new (await import("./labels.js")).Label();
    return states.map(([state, is_prediction], index) => {
        const panel = { state, is_prediction, bytes: 1, age_ms: 50, is_cut: false, is_delay_known: false };
        return label.update(panel, { now: 33 * index, lagMs: 0, isLost: false, limitMs: 200 });
    });
}"""


@pytest.fixture
def desk(page):
    stop, kept, codec = threading.Event(), [], Unchanged()

    def film():
        while not stop.wait(0.1):
            for camera in range(desk.cameras):
                vehicle.push(flat(200), time.monotonic(), camera)

    async def serve():
        serving = asyncio.create_task(
            Server(OperatorPage(operator, 1000, lambda *one: kept.append(one)), listener).serve()
        )
        await asyncio.to_thread(stop.wait)
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving

    with ExitStack() as parts:
        network = Network(parts.enter_context(closing(RealClock())), delay_s=0.15)
        operator = parts.enter_context(genpd.Operator(Ramp(), listen=network.operator, codec=codec, max_age_ms=2000))
        vehicle = parts.enter_context(genpd.Vehicle(network.vehicle, fps=10, codec=codec, control=FixedRate()))
        listener = parts.enter_context(listen("127.0.0.1", 0))
        desk = SimpleNamespace(network=network, kept=kept, stop=stop, cameras=CAMERAS)
        for work in (film, lambda: asyncio.run(serve())):
            (thread := threading.Thread(target=work)).start()
            parts.callback(thread.join)
        parts.callback(stop.set)
        wait_for(lambda: len({camera for camera, *_ in kept}) == CAMERAS)  # before any browser has come
        page.clock.install()
        page.goto(listener.url)
        yield desk


def test_four_cameras_from_healthy_to_late_to_cut(page, desk):
    alert, states, body = page.get_by_role("alert"), page.locator(".state"), page.locator("body")
    expect(states).to_have_text(["PREDICTED"] * CAMERAS)
    expect(body).to_have_attribute("data-tone", "calm")
    expect(page.locator("#mbps")).to_contain_text("Mbps")

    place = page.locator("main").bounding_box()

    page.keyboard.press("r")
    expect(states).to_have_text(["DELAYED"] * CAMERAS)
    assert desk.kept[-1][1].image[0, 0, 0] == 200
    page.keyboard.press("r")
    expect(states).to_have_text(["PREDICTED"] * CAMERAS)

    desk.network.delay_s = 1.1
    expect(alert).to_have_text("The delay is above 1000 ms.")
    desk.cameras -= 1
    expect(alert).to_contain_text("No new video from camera 3.")
    desk.network.is_cut = True
    expect(alert).to_contain_text("No vehicle is connected.")
    expect(states).to_have_text(["STALE"] * CAMERAS)
    expect(body).to_have_attribute("data-tone", "cut")
    assert page.locator("main").bounding_box() == place
    for size in SCREENS:
        page.set_viewport_size(size)
        assert page.evaluate(OUT_OF_VIEW) == []


def test_a_page_whose_script_stops_is_veiled(page, desk):
    expect(page.locator(".state")).to_have_count(CAMERAS)
    expect(page.locator("#veil")).to_have_css("opacity", "0")
    page.clock.pause_at(time.time() + 3600)  # its timers, but not the browser's animations
    desk.stop.set()
    expect(page.locator("#veil")).to_have_css("opacity", "1")


def test_labels_turn_stale_at_once_and_never_flash(page, desk):
    live, held, predicted, stopped = ("live", False), ("stale", False), ("predicted", True), ("stale", True)
    for good, bad, word in (
        (live, held, "delayed"),
        (live, predicted, "predicted"),
        (predicted, stopped, "stale"),
        (predicted, held, "stale"),
    ):
        labels = page.evaluate(LABELS, [good] * 5 + [bad, good] * 30 + [good] * 30)
        assert {label["word"] for label in labels[5:65]} == {word}
        assert len({label["tone"] for label in labels[5:65]}) == 1
        assert (labels[4]["word"], labels[-1]["word"], labels[-1]["age"]) == (good[0], good[0], "age at least 50 ms")


def test_a_stopped_prediction_is_called_a_guess_and_a_held_frame_is_not(page, desk):
    stopped, held = (page.evaluate(LABELS, [("stale", is_prediction)])[0]["age"] for is_prediction in (True, False))
    assert (stopped, held) == ("guess, age at least 50 ms", "age at least 50 ms")


def test_a_signal_is_noted_if_no_camera_uses_it():
    front = SimpleNamespace(ignored_signals={"brake": "it never changes", "steering": "it never changes"})
    rear = SimpleNamespace(ignored_signals={"brake": "it never changes"})
    assert signal_notes({0: front, 1: rear}) == ["Signals not used: brake (it never changes)."]
