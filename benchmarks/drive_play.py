"""Drive `genpd drive --play` by key presses in Chromium: pictures a second, and how soon a key shows in `signals`.

python -m benchmarks.drive_play [--presses 10] [--delay-ms 200 600 1500]

Each picture after a press is drawn a second time as if no key had been pressed. Times run from the browser's key event
to its drawing of the first picture that differs from that one, and of the first that has moved by a pixel.
"""

import argparse
import shutil
import threading
import time

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from genpd import load_predictor
from genpd.cli.drive import DEFAULT_COMMAND_MS
from genpd.cli.process import short_collections
from genpd.jobs.request import FAST_SIZE
from genpd.live.access import listen
from genpd.live.game import Game, GameSettings
from genpd.live.server import serve

PRESS_S, REST_S, MIN_SPEED_MPS = 0.25, 0.9, 5.0
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
PROBE = """
window.drawn = []; window.pressed = []; let shownS = null;
const parse = JSON.parse, draw = CanvasRenderingContext2D.prototype.drawImage;
JSON.parse = (text) => { const value = parse(text); shownS = value.time_s ?? shownS; return value; };
CanvasRenderingContext2D.prototype.drawImage = function (...given) {
  draw.apply(this, given); drawn.push([performance.now(), shownS]);
};
addEventListener("keydown", (event) => pressed.push(event.timeStamp));
"""


class ProbedGame(Game):
    """While a person drives, it keeps each picture beside the one that no key press would have given."""

    def __enter__(self):
        super().__enter__()
        self.pairs, self._since, self._before = {}, [], 0.0
        operator = self.link.operator
        self._push, self._render = operator.push_signals, operator.render
        operator.push_signals, operator.render = self._noting, self._twice
        return self

    @property
    def speed_mps(self):
        return self._rig.car.speed_mps

    def let_go(self):
        self._control.is_manual = False

    def view(self, now):
        self._now = now
        return super().view(now)

    def _noting(self, t_s, **values):
        if "steering" in values and self._control.is_manual:
            self._since.append((t_s, values["steering"]))
        elif "steering" in values:
            self._since, self._before = [], values["steering"]
        self._push(t_s, **values)

    def _twice(self, t_s):
        shown, since = self._render(t_s), list(self._since)
        if since:
            for pushed_s, _ in since:
                self._push(pushed_s, steering=self._before)
            unsteered = self._render(t_s)
            for pushed_s, steering in since:
                self._push(pushed_s, steering=steering)
            if unsteered.age_s == shown.age_s:  # no new forecast came between them
                self.pairs[self._now] = shown.image, unsteered.image
        return shown


def shift_px(image, other):
    """Return how far sideways one picture has moved from another."""
    greys = (cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (image, other))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(*greys, None)
    return abs(float(np.median(flow[..., 0])))


def measure(page, game, delay_ms, presses):
    """Press left and right in turn at one delay, and print a row."""
    game.obey({"delay_ms": delay_ms})
    time.sleep(2 + delay_ms / 1000)
    page.evaluate("drawn.length = pressed.length = 0")
    for index in range(presses):
        while game.speed_mps < MIN_SPEED_MPS:  # a car that stands does not turn
            time.sleep(0.1)
        page.keyboard.press(("ArrowLeft", "ArrowRight")[index % 2], delay=1000 * PRESS_S)
        time.sleep(0.05)
        game.let_go()
        time.sleep(REST_S)
    drawn, pressed = page.evaluate("[drawn, pressed]")

    def latencies_ms(shows):
        for at_ms in pressed:
            after = ((ms - at_ms, game.pairs.get(t_s)) for ms, t_s in drawn if 0 < ms - at_ms < 1000 * REST_S)
            yield next((ms for ms, pair in after if pair and shows(*pair)), np.inf)

    def spread(shows):
        found_ms = list(latencies_ms(shows))
        return f"{np.median(found_ms):.0f} ({max(found_ms):.0f})"

    fps = 1000 * (len(drawn) - 1) / (drawn[-1][0] - drawn[0][0])
    differs, moved = spread(lambda one, other: (one != other).any()), spread(lambda *pair: shift_px(*pair) >= 1)
    print(f"| {delay_ms} | {fps:.1f} | {differs} | {moved} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presses", type=int, default=10)
    parser.add_argument("--delay-ms", type=int, nargs="+", default=[200, 600, 1500])
    arguments = parser.parse_args()
    settings = GameSettings("signals", arguments.delay_ms[0], DEFAULT_COMMAND_MS, FAST_SIZE)
    probed = ProbedGame(load_predictor("warpnet"), settings)
    with listen("127.0.0.1", 0) as listener, short_collections(), probed, sync_playwright() as playwright:
        threading.Thread(target=serve, args=(probed, listener), daemon=True).start()
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
        tab.add_init_script(PROBE)
        tab.goto(listener.url)
        print("| Delay (ms) | Pictures a second | Key to a changed picture: median (worst) ms | To a pixel's shift |")
        for delay in arguments.delay_ms:
            measure(tab, probed, delay, arguments.presses)
