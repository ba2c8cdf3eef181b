"""`genpd live`: a vehicle and an operator in one process, on a modelled network in real time."""

import math
import threading
from collections import deque
from functools import partial
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from genpd.core.size import Size
from genpd.display.executors import JOIN_TIMEOUT_S
from genpd.live.comparison import MAX_DELAY_MS, Comparison, Errors, padded
from genpd.live.modelled_link import ModelledLink
from genpd.live.view import CutDetector, PageView, Panel, signal_notes
from genpd.metrics.pixels import mad
from genpd.predictors import Predictor
from genpd.simulation.episode import route_signals
from genpd.simulation.traces import Trace
from genpd.sources.feed import DriveFeed, Feed, FeedFrame
from genpd.teleop.signal_input import replay_signals

RATE_WINDOW_S = 0.5
SCORED_SIZE = Size(192, 120)  # errors are estimated on this many single pixels
SCORED_PICTURES = 300  # kept for true frames that come late
MAX_MISMATCH_S = 0.1


class Preview:
    """Sends a feed through a delay or a trace, and shows it delayed beside predicted; give it to `server.serve`.

    It runs inside a `with` block.

    Args:
        feed: The true frames. A recording's signals are played with it.
        predictor: A loaded predictor.
        delay_ms: The delay to add, until a browser changes it.
        trace: The uplink's rate, which H.264 then follows. Without one, frames cross unchanged.
        max_age_ms: As for `PredictiveDisplay`.
    """

    command = "live"

    def __init__(self, feed: Feed, predictor: Predictor, delay_ms: int, trace: Trace | None, max_age_ms: float) -> None:
        self.feed = feed
        self._size_multiple = predictor.size_multiple
        self._size = Size(0, 0)
        self._scorer, self._cut = _Scorer(), CutDetector()
        self._error: Exception | None = None
        self._stop = threading.Event()
        self._camera = threading.Thread(target=self._capture, name="genpd-source", daemon=True)
        self._link = link = ModelledLink(predictor, delay_ms, trace, max_age_ms)
        self.network, self._operator, self._vehicle = link.network, link.operator, link.vehicle

    def __enter__(self) -> Self:
        self._camera.start()
        return self

    def __exit__(self, *exception: object) -> None:
        """Stop, without waiting out a stream that is silent."""
        self._stop.set()
        self._camera.join(JOIN_TIMEOUT_S)
        self._link.close()

    def view(self, now: float) -> PageView:
        if self._error:
            raise self._error
        displays = self._operator.displays
        delayed, predicted = comparison = Comparison.of(self._operator.render(now), self._size)
        self._scorer.add_pictures(comparison, now)
        is_cut = self._cut.is_cut(predicted, now, displays.get(0))
        panels = [Panel("Delayed feed", delayed, is_cut), Panel("Predictive display", predicted, is_cut)]
        alerts = self._link.alerts(is_cut, self.feed.trouble)
        return PageView(now, panels, alerts, [*self.feed.notes, *signal_notes(displays)], self._status(now))

    def obey(self, control: Any) -> bool:
        return self._link.obey(control, MAX_DELAY_MS)

    def _status(self, now: float) -> dict[str, Any]:
        network = self.network
        status = {"source": self.feed.name, **self._link.status()}
        if network.trace:
            played_s = max(now + network.offset_s, RATE_WINDOW_S)
            mbps = float(network.trace.mean_mbps(played_s - RATE_WINDOW_S, played_s))
            status["trace"] = {"name": network.trace.name, "mbps": mbps, "used": self._operator.stats().rate_bps / 1e6}
        return status | {"score": self._scorer.score()}

    def _capture(self) -> None:
        try:
            for count, frame in enumerate(self.feed.frames(self._stop)):
                if not count and isinstance(self.feed, DriveFeed):
                    threading.Thread(target=self._replay, args=[self.feed, frame.time_s], daemon=True).start()
                self._size, self._vehicle.fps = Size(*frame.pixels.shape[1::-1]), frame.fps
                pixels = padded(frame.pixels, self._size_multiple)
                self._vehicle.push(pixels, frame.time_s, is_delay_known=frame.is_delay_known)
                self._scorer.add_truth(frame)
        except Exception as error:
            self._error = error

    def _replay(self, feed: DriveFeed, started_s: float) -> None:
        route = partial(route_signals, self._vehicle, self._operator)
        try:
            replay_signals(feed.drive, None, started_s, lambda t_s, **values: route(t_s, values), self._stop)
        except Exception as error:
            self._error = error


class _Sample(NamedTuple):
    time_s: float
    pictures: list[np.ndarray]


class _Scorer:
    """Compares each true frame, however late it comes, with the first pictures that were made after its capture."""

    def __init__(self) -> None:
        self._pictures = deque[_Sample](maxlen=SCORED_PICTURES)
        self._truths = deque[_Sample](maxlen=SCORED_PICTURES)
        self._score: dict[str, float] | None = None

    def add_truth(self, frame: FeedFrame) -> None:
        """It may be called from another thread."""
        self._truths.append(_sample(frame.time_s, frame.pixels))

    def add_pictures(self, comparison: Comparison, now: float) -> None:
        if comparison.delayed.image is not None and comparison.predicted.image is not None:
            self._pictures.append(_sample(now, comparison.delayed.image, comparison.predicted.image))

    def score(self) -> dict[str, float] | None:
        """Return the time and the errors of the newest true frame that could be compared."""
        newest_s = self._pictures[-1].time_s if self._pictures else -math.inf
        while self._truths and self._truths[0].time_s <= newest_s:
            time_s, (truth,) = self._truths.popleft()
            shown = next(one for one in self._pictures if one.time_s >= time_s)
            if shown.time_s - time_s < MAX_MISMATCH_S:
                self._score = {"time_s": time_s, **Errors(*(mad(one, truth) for one in shown.pictures))._asdict()}
        return self._score


def _sample(time_s: float, *images: np.ndarray) -> _Sample:
    return _Sample(time_s, [cv2.resize(image, SCORED_SIZE, interpolation=cv2.INTER_NEAREST) for image in images])
