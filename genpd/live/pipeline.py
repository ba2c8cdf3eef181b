"""The threads between a feed and the page: one captures, one renders, and the display's own predicts."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from genpd.display.executors import JOIN_TIMEOUT_S
from genpd.live.comparison import Comparison, Errors
from genpd.live.uplink import Uplink
from genpd.live.view import View
from genpd.predictors import Predictor
from genpd.sources.feed import Captured, Feed

SCREEN_FPS = 30  # a slower feed is filled in to this rate
SAME_RATE = 0.1
RECENT_VIEWS = 8  # kept for true frames that come late


class Pipeline:
    """Sends a feed through an uplink to two displays, and renders them in real time.

    Args:
        feed: The true frames.
        uplink: What delays and loses them.
        predictor: A loaded predictor.
        max_age_ms: As for `PredictiveDisplay`.
    """

    def __init__(self, feed: Feed, uplink: Uplink, predictor: Predictor, max_age_ms: float) -> None:
        self.feed = feed
        self.uplink = uplink
        self._predictor = predictor
        self._max_age_ms = max_age_ms
        self._displays = Comparison(predictor, SCREEN_FPS, max_age_ms)
        self._newest: Captured | None = None
        self._score: tuple[float, Errors] | None = None
        self._recent = deque[View](maxlen=RECENT_VIEWS)
        self._has_news = threading.Event()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, publish: Callable[[View], object], fail: Callable[[Exception], object]) -> None:
        """Begin. The threads call `publish` with each view, and `fail` with an error that ends one of them."""

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except Exception as error:
                fail(error)

        for work in (self._capture, lambda: self._render(publish)):
            self._threads.append(threading.Thread(target=guarded, args=[work], name="genpd-live", daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Stop, without waiting out a stream that is silent."""
        self._stop.set()
        for thread in self._threads:
            thread.join(JOIN_TIMEOUT_S)
        self._displays.close()

    def _capture(self) -> None:
        for frame in self.feed.frames(self._stop):
            self.uplink.send(frame)
            self._newest = frame
            self._has_news.set()

    def _render(self, publish: Callable[[View], object]) -> None:
        """Render for the exact time of each true frame that comes promptly, and between them on a timer."""
        due_s, last = 0.0, None
        while not self._stop.is_set():
            self._has_news.wait(max(0.0, min(due_s, self.uplink.next_arrival_s()) - time.monotonic()))
            self._has_news.clear()
            newest, now = self._newest, time.monotonic()
            truth, last = None if newest is last else newest, newest
            fresh_s = truth.time_s if truth and now - truth.time_s < 1 / SCREEN_FPS else None
            time_s = now if fresh_s is None else fresh_s
            for frame in self.uplink.arrived(time_s):
                self._push(frame)
            if fresh_s is not None or now >= due_s:
                publish(self._view(time_s))
                due_s = _next_tick_s(now, newest)
            if truth:
                self._compare_with(truth)

    def _push(self, frame: Captured) -> None:
        if not math.isclose(frame.fps, self._displays.fps, rel_tol=SAME_RATE):
            self._displays.close()
            self._displays = Comparison(self._predictor, frame.fps, self._max_age_ms)
        self._displays.push(frame.pixels, frame.time_s)

    def _view(self, time_s: float) -> View:
        status = {"source": self.feed.name, "trouble": self.feed.trouble, **self.uplink.status()}
        self._recent.append(View(self._displays.render(time_s), time_s, self._score, status))
        return self._recent[-1]

    def _compare_with(self, truth: Captured) -> None:
        """Score what was on screen when `truth` was captured."""
        view = min(self._recent, key=lambda one: abs(one.time_s - truth.time_s))
        if abs(view.time_s - truth.time_s) <= 1 / SCREEN_FPS and (errors := view.pair.errors(truth.pixels)):
            self._score = truth.time_s, errors


def _next_tick_s(now: float, newest: Captured | None) -> float:
    """Return when to render if no frame comes. A tick gives way to a frame that is expected at about its time."""
    tick_s = now + 1 / SCREEN_FPS
    expected_s = newest.time_s + 1 / newest.fps if newest else math.inf
    margin_s = 0.5 / SCREEN_FPS
    return expected_s + margin_s if abs(expected_s - tick_s) < margin_s else tick_s
