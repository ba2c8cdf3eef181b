"""The command in its own process, watched in headless Chromium."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.footage import moving_frames, save_video
from tests.live.layout import OUT_OF_VIEW, SCREENS
from tests.senders import PASSWORD, PATIENCE_S, SIZE, RtspCamera, free_port, number_of, wait_for

# Read in one go, so that pictures and labels are of the same view.
SNAPSHOT = """() => [...document.querySelectorAll("figure")].map((figure) => {
    const canvas = figure.querySelector("canvas");
    const top = [...canvas.getContext("2d").getImageData(0, 0, canvas.width, 4).data];
    const text = (selector) => figure.querySelector(selector).innerText;
    return {state: text(".state"), age: text(".age"), tone: figure.dataset.tone, top};
})"""


def hear_ctrl_c():
    """A suite that was started in the background passes on that it ignores SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def live(*words, name="live"):
    command = [sys.executable, "-m", "genpd", name, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], preexec_fn=hear_ctrl_c, **pipes) as process:
        try:
            process.greeting = process.stdout.readline() or pytest.fail(process.stderr.read())
            process.url = re.search(r"http://127\.0\.0\.1:\d+/", process.greeting)[0]
            yield process
        finally:
            process.kill()


def shown(page, delayed, predicted):
    """Wait for these states, and return that view."""

    def matching():
        view = page.evaluate(SNAPSHOT)
        return view if [panel["state"] for panel in view] == [delayed, predicted] else None

    return wait_for(matching)


def age_ms(panel):
    *_, value, unit = panel["age"].split()
    return float(value) * (1000 if unit == "s" else 1)


def mean_error(page, name):
    return float(page.inner_text(f"#{name}-error") or "nan")


def frame_number(page):
    top = page.evaluate(SNAPSHOT)[0]["top"]
    return number_of(np.reshape(top, (4, SIZE[0], 4))[..., :3])


def test_an_rtsp_camera_from_start_to_ctrl_c(page):
    alert = page.get_by_role("alert")
    options = ["--model", "flow", "--port", 0, "--max-age-ms", 1500, "--latency-ms", 0]
    with RtspCamera() as camera, live(camera.url, *options) as process:
        page.goto(process.url)
        expect(alert).to_contain_text("No video from rtsp://127.0.0.1")
        assert shown(page, "STALE", "STALE")[1]["age"] == "no video"

        camera.start()
        assert age_ms(shown(page, "DELAYED", "PREDICTED")[1]) >= 300
        expect(alert).to_be_empty()
        first = frame_number(page)
        wait_for(lambda: frame_number(page) > first + 20)
        wait_for(lambda: mean_error(page, "predicted") < mean_error(page, "delayed"))

        wait_for(lambda: [panel["tone"] for panel in shown(page, "DELAYED", "PREDICTED")] != ["cut", "cut"])
        page.get_by_label("Added delay").press("ArrowRight")
        expect(page.locator("#delay-text")).to_have_text("320 ms")
        page.get_by_label("Added delay").fill("600")
        expect(page.locator("#delay-text")).to_have_text("600 ms")
        wait_for(lambda: age_ms(shown(page, "DELAYED", "PREDICTED")[1]) >= 600)

        page.get_by_role("button", name="Cut the link").click()
        expect(page.get_by_role("button")).to_have_text("Restore the link")
        wait_for(lambda: age_ms(shown(page, "STALE", "STALE")[0]) > 1800)
        wait_for(lambda: [panel["tone"] for panel in page.evaluate(SNAPSHOT)] == ["cut", "cut"])
        frozen = page.evaluate(SNAPSHOT)[1]
        wait_for(lambda: age_ms(page.evaluate(SNAPSHOT)[1]) > age_ms(frozen) + 300)
        assert page.evaluate(SNAPSHOT)[1]["top"] == frozen["top"]
        page.get_by_role("button").click()
        shown(page, "DELAYED", "PREDICTED")

        camera.stop()
        expect(alert).to_contain_text("Trying again")
        shown(page, "STALE", "STALE")
        camera.start()
        shown(page, "DELAYED", "PREDICTED")
        assert PASSWORD not in page.content()

        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0
        assert "Traceback" not in err
        assert PASSWORD not in process.greeting + out + err
        expect(alert).to_contain_text("connection to genpd is lost")
        assert page.evaluate(SNAPSHOT)[1]["state"] == "STALE"
        expect(page.get_by_role("button")).to_be_disabled()


def test_a_server_that_freezes_dies_and_is_replaced(page, tmp_path):
    name, port, alert = "<img src=x onerror=alert(1)>", free_port(), page.get_by_role("alert")
    video = save_video(tmp_path / f"{name}.mp4", moving_frames(30, SIZE))
    with live(video, "--model", "flow", "--port", port, "--trace", "fading_5g") as process:
        page.goto(process.url)
        shown(page, "DELAYED", "PREDICTED")
        expect(page.locator("#source")).to_have_text(name)
        expect(page.locator("#trace")).to_have_text(re.compile(r"Trace fading_5g, in Mbps:\s+available [\d.]+"))
        for size in SCREENS:
            page.set_viewport_size(size)
            assert page.evaluate(OUT_OF_VIEW) == []
        page.get_by_label("Added delay").focus()

        process.send_signal(signal.SIGSTOP)  # the connection stays open
        wait_for(lambda: age_ms(shown(page, "STALE", "STALE")[1]) > 1200)
        expect(alert).to_contain_text("These pictures are old")
        process.send_signal(signal.SIGCONT)
        shown(page, "DELAYED", "PREDICTED")

    with live(video, "--model", "tests.models.Broken", "--port", port) as process:
        expect(alert).to_contain_text("ZeroDivisionError: on purpose")
        expect(page.get_by_label("Added delay")).to_be_focused()
        first = shown(page, "STALE", "STALE")[1]["top"]
        wait_for(lambda: page.evaluate(SNAPSHOT)[1]["top"] != first)  # real frames still show
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
