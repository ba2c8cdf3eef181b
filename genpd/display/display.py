"""The state machine of the display, for live video and for simulation alike."""

import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch

from genpd.agents.reconditioner import Pasting, Reconditioner
from genpd.core.errors import InputError
from genpd.core.frame import checked_time
from genpd.core.objects import AnnouncedObject
from genpd.core.signals import SignalLog, Signals
from genpd.core.size import MAX_FRAMES
from genpd.display.executors import Executor, Outcome, ThreadExecutor
from genpd.display.fixed_grid import GridForecaster
from genpd.display.free_time import FreeTimeForecaster
from genpd.display.inbox import SAME_TIME_S, Inbox, checked_frame
from genpd.display.outlook import Evidence, Forecaster, Outlook
from genpd.display.shown import Shown
from genpd.predictors import Frame, Predictor
from genpd.predictors.base import render_checked

logger = logging.getLogger(__name__)

MAX_AGE_MS = 1000.0
DEFAULT_CONTEXT = 9  # for a predictor that takes any number of frames
MIN_HANG_S = 1.0


class PredictiveDisplay:
    """Shows the present from late frames. `push` and `render` may be called from different threads.

    Args:
        predictor: From `load_predictor`; None holds the last frame.
        fps: The camera's rate.
        max_age_ms: Past this age of its evidence, a prediction stops advancing and is stale.
        reconditioner: Puts announced objects into a predictor's context; by default their crops are pasted.
        executor: Where predictions run, and on which clock; by default on a thread, in real time.
        seed: Decides a generative predictor's sampling.

    Attributes:
        last_error: What the predictor last raised, if anything.
    """

    def __init__(
        self,
        predictor: Predictor | None,
        fps: float = 15,
        max_age_ms: float = MAX_AGE_MS,
        reconditioner: Reconditioner | None = None,
        executor: Executor | None = None,
        seed: int = 0,
    ) -> None:
        if not (fps > 0 and 0 < max_age_ms / 1000 * fps <= MAX_FRAMES):
            raise InputError(
                f"fps {fps} and max_age_ms {max_age_ms} must be positive, and span at most {MAX_FRAMES} frames."
            )
        self.predictor = predictor
        self.interval_s = 1 / fps
        self.max_age_s = max_age_ms / 1000
        context = (predictor.context_frames or DEFAULT_CONTEXT) if predictor else 1
        self._forecaster: Forecaster | None = None
        if predictor:
            settings = (predictor.load(), reconditioner or Pasting(), fps, self.max_age_s, seed)
            self._forecaster = (
                GridForecaster(*settings, context) if predictor.fixed_grid else FreeTimeForecaster(*settings)
            )
        self._executor = executor or ThreadExecutor()
        self._lock = threading.RLock()
        self._inbox = Inbox(context)
        self._signals = SignalLog()
        self._is_delay_known = True
        self._outlook: Outlook | None = None
        self._fault: str | None = None
        self.last_error: BaseException | None = None
        self._has_news = False
        self._busy_since_s: float | None = None
        self._last_job_s = 0.0
        self._rendered_s = -math.inf
        self._is_ahead = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop predicting."""
        self._executor.close()

    def push(self, frame: np.ndarray, captured_at: float, is_delay_known: bool = True) -> None:
        """Hand over a uint8 RGB frame (H, W, 3), captured at `captured_at` seconds on the clock of `render`."""
        received = checked_frame(frame, captured_at)
        with self._lock:
            self._is_delay_known = is_delay_known
            if self._is_ahead and received.time_s <= self._rendered_s + self.interval_s:
                # One wrong timestamp, or a clock that stepped back, must not make every later frame look late.
                self._inbox.forget_after(self._rendered_s + self.interval_s)
                self._outlook, self._is_ahead = None, False
            sizes = {known.size for known in self._inbox.frames[-1:]}
            if self._inbox.add_frame(received):
                if received.size not in sizes:
                    self._outlook = None
                self._note_news()

    def push_signals(self, t_s: float, **values: float | None) -> None:
        """Hand over what the vehicle measured, or the operator did, at `t_s` on the clock of `push`."""
        with self._lock:
            self._signals.push(t_s, values)

    def announce(self, message: bytes) -> None:
        """Hand over a trigger's message."""
        from genpd.agents.messages import decode_message

        self.add_objects([decode_message(message)])

    def add_objects(self, objects: Sequence[AnnouncedObject]) -> None:
        """Hand over announcements that are already decoded."""
        is_grid = self.predictor is not None and self.predictor.fixed_grid
        with self._lock:
            added = [announced for announced in objects if self._inbox.add_object(announced)]
            if any(is_grid or announced.crop is None for announced in added):  # a plain layer needs no work
                self._note_news()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Block until all that was pushed has been used. Returns False if `timeout_s` ran out first."""
        return self._executor.wait(timeout_s)

    def render(self, now: float) -> Shown:
        """Return the picture for time `now`. It never waits for the predictor."""
        shown = self._render(checked_time(now))
        if not self._inbox.frames:
            return shown
        real = self._inbox.frames[-1]
        return replace(shown, real=real.pixels, real_age_s=now - real.time_s, is_delay_known=self._is_delay_known)

    def _signals_until(self, t_s: float) -> Signals:
        with self._lock:
            return self._signals.until(t_s)

    def _render(self, now: float) -> Shown:
        with self._lock:
            if not self._inbox.frames:
                return Shown(None, math.inf, "stale")
            newest, outlook, fault = self._inbox.frames[-1], self._outlook, self._fault or self._hang()
            age_s = now - newest.time_s
            self._rendered_s, self._is_ahead = now, age_s < -self.interval_s
            objects = self._inbox.objects_after(min(newest.time_s, outlook.evidence_s if outlook else math.inf))
        if age_s < -self.interval_s:
            fault = f"The newest frame is dated {-age_s:.3f} s after now. Use one clock for push and render."
            return Shown(newest.pixels.copy(), age_s, "stale", fault)
        is_live = self._is_delay_known and age_s < self.interval_s - SAME_TIME_S
        if outlook and not is_live and not fault and outlook.until_s > newest.time_s:
            try:
                return self._predicted(outlook, newest, objects, now)
            except Exception as error:
                fault = self._fail(error)
        image = newest.pixels.copy()
        unseen = [announced for announced in objects if announced.time_s > newest.time_s + SAME_TIME_S]
        return Shown(image, age_s, "live" if is_live else "stale", fault, _draw_layers(image, unseen, now))

    def _predicted(self, outlook: Outlook, newest: Frame, objects: list[AnnouncedObject], now: float) -> Shown:
        until_s = min(outlook.until_s, outlook.evidence_s + self.max_age_s)
        is_current = now <= until_s + SAME_TIME_S
        forecast = outlook.forecast.with_signals(self._signals_until(now))
        image = render_checked(forecast, min(now, until_s), newest.size).copy()
        absorbed = {announced.id for announced in outlook.absorbed}
        layers = [announced for announced in (*objects, *outlook.painted) if announced.id not in absorbed]
        if is_current and self.predictor and self.predictor.fixed_grid:
            layers = []  # they reach the screen through the repaired context
        shown = [*outlook.absorbed, *_draw_layers(image, layers, now)]
        unseen = partial(forecast.unseen, min(now, until_s))
        return Shown(
            image, now - outlook.evidence_s, "predicted" if is_current else "stale", None, shown, find_unseen=unseen
        )

    def _hang(self) -> str | None:
        busy_s = 0 if self._busy_since_s is None else self._executor.now_s() - self._busy_since_s
        return (
            f"The predictor has not answered for {busy_s:.1f} s." if busy_s > max(MIN_HANG_S, self.max_age_s) else None
        )

    def _fail(self, error: BaseException) -> str:
        fault = f"The predictor failed: {type(error).__name__}: {error}"
        with self._lock:
            is_new, self._fault, self._outlook = fault != self._fault, fault, None
            self.last_error = error
        if is_new:
            logger.warning(fault)
        return fault

    def _note_news(self) -> None:
        self._has_news = True
        frames = self._inbox.frames
        if self.predictor and self._busy_since_s is None and len(frames) >= self.predictor.min_context_frames:
            self._has_news, self._busy_since_s = False, self._executor.now_s()
            objects = self._inbox.objects_after(frames[-1].time_s)
            needed_s = max(self._rendered_s, frames[-1].time_s) + self._last_job_s + self.interval_s
            self._executor.start(
                partial(self._predict, Evidence(frames, objects, needed_s, self._signals.until(frames[-1].time_s)))
            )

    def _predict(self, evidence: Evidence) -> Outcome:
        """The background job. It touches nothing that the other threads use."""
        assert self.predictor
        assert self._forecaster
        try:
            self.predictor.check(evidence.frames[-1].size, len(evidence.frames), 1)
            with torch.no_grad():
                outlook = self._forecaster.advance(evidence)
        except (Exception, SystemExit) as error:
            return Outcome(partial(self._publish, evidence, error))
        return Outcome(partial(self._publish, evidence, outlook), outlook.predicted_frames, outlook.repaired_frames)

    def _publish(self, evidence: Evidence, result: Outlook | BaseException) -> None:
        with self._lock:
            self._last_job_s = self._executor.now_s() - (self._busy_since_s or 0.0)
            self._busy_since_s = None
            last, newest = evidence.frames[-1], self._inbox.frames[-1]
            if isinstance(result, BaseException):
                self._fail(result)
            elif last.size == newest.size and last.time_s <= newest.time_s:
                self._outlook, self._fault = result, None
                self._has_news |= not result.is_complete
            if self._has_news:
                self._note_news()


def _draw_layers(image: np.ndarray, objects: Sequence[AnnouncedObject], now: float) -> list[AnnouncedObject]:
    """Draw the objects that have a picture and have not expired, the lowest (nearest) last. Returns them."""
    current = [one for one in objects if one.crop is not None and abs(now - one.time_s) <= one.lifetime_s]
    for announced in sorted(current, key=lambda one: one.box[3]):
        announced.draw(image, now)
    return current
