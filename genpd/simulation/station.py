"""The operator's end in virtual time: the real display, with its work charged."""

import time
from bisect import insort
from collections.abc import Callable, Iterable

from genpd.display.display import PredictiveDisplay, Shown
from genpd.display.executors import Executor, Outcome, VirtualExecutor
from genpd.simulation.channel import DUE, Arrival
from genpd.simulation.compute import Compute, charged_s


class Station:
    """Feeds a display what has arrived, when it arrived.

    Args:
        open_display: Builds the display on the executor that it is given.
        compute: What its work costs.
        inpaints: Whether its reconditioner is a generative model.
    """

    def __init__(self, open_display: Callable[[Executor], PredictiveDisplay], compute: Compute, inpaints: bool) -> None:
        self.compute = compute
        self.inpaints = inpaints
        self._executor = VirtualExecutor(self._charge)
        self._display = open_display(self._executor)
        self._waiting: list[Arrival] = []
        self._draw_s = 0.0
        self._spent_s = 0.0

    def show(self, arrivals: Iterable[Arrival], now_s: float, until_s: float) -> tuple[Shown, float]:
        """Return the picture for `now_s`, from what was ready by `until_s`, and the compute charged since the last.

        Raises:
            Exception: Whatever the predictor or the reconditioner raised. A display would carry on with real
                frames, which here would be scored as the predictor's work.
        """
        for arrival in arrivals:
            insort(self._waiting, arrival, key=DUE)
        until_s -= self._draw_s  # drawing has to start this early, judging by the last time
        while self._waiting and self._waiting[0].due_s <= until_s:
            arrival = self._waiting.pop(0)
            self._executor.advance(arrival.due_s)
            if isinstance(arrival.content, bytes):
                self._display.announce(arrival.content)
            else:
                self._display.push(arrival.content, arrival.captured_s)
        self._executor.advance(until_s)
        started_s = time.perf_counter()
        shown = self._display.render(now_s)
        self._draw_s = charged_s(self.compute.draw_ms, time.perf_counter() - started_s)
        if self._display.last_error:
            raise self._display.last_error
        spent_s, self._spent_s = self._spent_s + self._draw_s, 0.0
        return shown, spent_s

    def _charge(self, outcome: Outcome, measured_s: float) -> float:
        cost_s = self.compute.job_s(outcome, measured_s, self.inpaints)
        self._spent_s += cost_s
        return cost_s
