"""`genpd drive --play`, driven by keys and a gamepad in headless Chromium."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

import genpd
from genpd.core.size import Size
from genpd.live.game import Game, GameSettings
from tests.live.test_page import live
from tests.senders import wait_for

GAMEPAD = "window.stick = 0; navigator.getGamepads = () => [null, {axes: [window.stick]}]"


def test_a_newcomer_takes_the_wheel_tries_each_display_and_cuts_the_link(page):
    page.add_init_script(GAMEPAD)
    with live("--play", "--port", 0, "--model", "flow", "--resolution", "128x80", name="drive") as server:
        page.goto(server.url)
        driver, scores = page.locator("#driver"), page.locator("aside output")
        expect(driver).to_contain_text("The autopilot is driving")
        expect(scores).to_have_text(["", "", ""])

        page.keyboard.down("ArrowLeft")
        expect(scores.first).to_have_text(re.compile(r"Lane error \d\.\d\d m.*out"))
        page.keyboard.up("ArrowLeft")
        expect(driver).to_contain_text("The autopilot is driving")

        page.keyboard.press("3")
        expect(page.locator(".name")).to_have_text("Predicted with steering")
        page.evaluate("window.stick = 0.3")
        expect(scores.last).to_contain_text("Lane error")
        page.evaluate("window.stick = 0")
        expect(scores.nth(1)).to_have_text("")

        page.locator("[data-display=predict]").click()
        expect(page.locator(".name")).to_have_text("Predicted from pictures")
        page.locator("#delay").fill("100")
        expect(page.locator("#delay-text")).to_have_text("100 ms")
        expect(scores.first).to_have_text("")

        page.locator("#outage").click()
        expect(page.locator("#alert")).to_contain_text("The link is cut.")
        expect(page.locator(".state")).to_have_text("STALE")


class Telltale(genpd.Predictor):
    """Draws white if it has been given any signal, and otherwise black."""

    uses_signals = True

    def forecast(self, history):
        return Told(history.frames[-1].pixels.shape, bool(history.signals))


class Told(genpd.Forecast):
    is_quick = True

    def __init__(self, shape, has_signals):
        self.shape, self.has_signals = shape, has_signals

    def with_signals(self, signals):
        return Told(self.shape, self.has_signals or bool(signals))

    def at(self, t_s):
        return genpd.Frame(np.full(self.shape, 255 * self.has_signals, np.uint8), t_s)


@pytest.fixture(scope="module")
def game():
    with Game(Telltale().load(), GameSettings("hold", 200, 20, Size(96, 64))) as game:
        yield game


@pytest.mark.parametrize(("display", "level"), [("signals", 255), ("predict", 0)])
def test_only_the_signals_display_is_given_signals_and_both_state_the_true_age(game, display, level):
    def drawn():
        (panel,) = game.view(now := time.monotonic()).panels
        took_s, shown = time.monotonic() - now, panel.shown
        return (now, took_s, shown) if shown.is_prediction and (shown.image == level).all() else None

    assert game.obey({"display": display})
    now, took_s, shown = wait_for(drawn)
    assert now - shown.real_age_s <= game.link.operator.stats().received_s[0] + 1e-6
    assert shown.age_s + took_s >= 0.19  # a frame may arrive while the view is being made


@pytest.mark.parametrize("control", [{"wheel": 2}, {"wheel": float("nan")}, {"display": "x"}, {"delay_ms": 10**6}, []])
def test_a_control_out_of_range_is_refused(game, control):
    assert not game.obey(control)
