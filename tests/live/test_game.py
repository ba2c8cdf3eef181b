"""`genpd drive --play`, driven by keys and a gamepad in headless Chromium."""

import re

from playwright.sync_api import expect

from tests.live.test_page import live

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
