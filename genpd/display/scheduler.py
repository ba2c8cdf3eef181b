"""Running a predictor in the background: one job at a time, always on the newest frames."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from genpd.agents.reconditioner import Reconditioner
from genpd.display.cadence import Arrival, Retimer
from genpd.display.executors import Executor, Outcome
from genpd.display.fixed_grid import GridForecaster
from genpd.display.forecasting import Forecaster, ForecastRequest, ReadyForecast
from genpd.display.free_time import FreeTimeForecaster
from genpd.display.stream import Stream
from genpd.predictors import Predictor
from genpd.predictors.egomotion import Calibration

logger = logging.getLogger(__name__)

MIN_HANG_S = 1.0
MAX_LAG_S = 0.15  # a prediction may hide a real frame that is this much newer than its evidence
TOO_SLOW = "The predictor is too slow for the camera, so real frames are shown."
WRONG_CLOCK = "its samples are dated after now; check its clock"


class Scheduler:
    """Keeps a stream's forecast up to date. Use it with the stream's lock held.

    Attributes:
        last_error: What the predictor last raised, if anything.
        calibration: The latest that a forecast gave.
        ignored_signals: Why each signal that is not used is not.
    """

    def __init__(
        self,
        stream: Stream,
        predictor: Predictor,
        reconditioner: Reconditioner | None,
        fps: float,
        max_age_s: float,
        executor: Executor,
        seed: int,
        calibration: Calibration | None,
    ) -> None:
        settings = predictor.load(), reconditioner, fps, max_age_s, seed
        self._forecaster: Forecaster = (
            GridForecaster(*settings, stream.inbox.capacity) if predictor.fixed_grid else FreeTimeForecaster(*settings)
        )
        self._stream, self._predictor, self._executor, self._max_age_s = stream, predictor, executor, max_age_s
        self._retimer = Retimer()
        self.last_error: BaseException | None = None
        self.calibration = calibration
        self.ignored_signals: dict[str, str] = {}
        self._reported_signals: set[str] = set()
        self._failure: str | None = None
        self._is_wanted = self._is_closed = False
        self._busy_since_s: float | None = None
        self._last_job_s = 0.0

    def close(self) -> None:
        self._is_closed = True

    def schedule(self) -> None:
        """Ask for a new forecast, now or once the one in progress is done."""
        self._is_wanted = True
        stream, inbox = self._stream, self._stream.inbox
        is_possible = len(inbox.frames) >= self._predictor.min_context_frames and inbox.frozen_at_s is None
        if not is_possible or self._busy_since_s is not None or self._is_closed:
            return
        self._is_wanted, self._busy_since_s = False, self._executor.now_s()
        now = max(stream.rendered_s, inbox.newest_s)
        objects = stream.announcements.between(inbox.newest_s, max(now, inbox.newest_s + self._max_age_s))
        needed_s = now + self._last_job_s + inbox.cadence.stated_interval_s
        request = ForecastRequest(inbox.frames, objects, stream.signals.until(now), needed_s, self.calibration)
        self._executor.start(partial(self._predict, request, tuple(inbox.cadence.arrivals), inbox.cadence.interval_s))

    def usable(self, is_live: bool) -> tuple[ReadyForecast | None, str | None]:
        """Return the forecast that may be shown, if there is one, and what is wrong, if anything."""
        ready, newest_s = self._stream.ready, self._stream.inbox.newest_s
        busy_s = 0.0 if self._busy_since_s is None else self._executor.now_s() - self._busy_since_s
        if self._failure:
            return None, self._failure
        if busy_s > max(MIN_HANG_S, self._max_age_s):
            return None, f"The predictor has not answered for {busy_s:.1f} s."
        if ready and newest_s - ready.evidence_s > MAX_LAG_S:
            is_slow = 2 * max(busy_s, self._last_job_s) > MAX_LAG_S  # else this is the first frame after a gap
            return None, TOO_SLOW if is_slow and not is_live else None
        return (ready if ready and ready.until_s > newest_s else None), None

    def fail(self, error: BaseException) -> str:
        """Record that the predictor raised, and return the fault."""
        failure = f"The predictor failed: {type(error).__name__}: {error}"
        if failure != self._failure:
            logger.warning(failure)
        self._failure, self.last_error, self._stream.ready = failure, error, None
        return failure

    def _predict(self, request: ForecastRequest, arrivals: Sequence[Arrival], interval_s: float) -> Outcome:
        """The background job. It touches nothing that the other threads use."""
        try:
            self._predictor.check(request.frames[-1].size, len(request.frames), 1)
            frames = self._retimer.retime(request.frames, arrivals, interval_s)
            with torch.no_grad():
                ready = self._forecaster.advance(replace(request, frames=frames))
        except (Exception, SystemExit) as error:
            return Outcome(partial(self._publish, request, error))
        ready = replace(ready, evidence_s=request.frames[-1].time_s, until_s=_until_s(ready, request))
        return Outcome(partial(self._publish, request, ready), ready.predicted_frames, ready.repaired_frames)

    def _publish(self, request: ForecastRequest, result: ReadyForecast | BaseException) -> None:
        with self._stream.lock:
            self._last_job_s = self._executor.now_s() - (self._busy_since_s or 0.0)
            self._busy_since_s = None
            if isinstance(result, BaseException):
                self.fail(result)
            elif self._stream.leads_to_now(request.frames[-1]):
                self._stream.ready, self._failure = result, None
                self._is_wanted |= not result.is_complete
                self._keep(result.calibration)
            if self._is_wanted:
                self.schedule()

    def _keep(self, calibration: Calibration | None) -> None:
        """Carry a forecast's calibration to the next, and say once of each signal that it is of no use."""
        self.calibration = calibration or self.calibration
        stream = self._stream
        ahead = stream.signals.wholly_after(max(stream.rendered_s, stream.inbox.newest_s + self._max_age_s) + 1)
        self.ignored_signals = (self.calibration.ignored if self.calibration else {}) | dict.fromkeys(
            ahead, WRONG_CLOCK
        )
        for name in self.ignored_signals.keys() - self._reported_signals:
            self._reported_signals.add(name)
            logger.warning("The signal %s is ignored: %s.", name, self.ignored_signals[name])


def _until_s(ready: ReadyForecast, request: ForecastRequest) -> float:
    """Return a forecast's end as far after the newest stamp as it is after that frame's corrected time."""
    return ready.until_s + (request.frames[-1].time_s - ready.evidence_s)
