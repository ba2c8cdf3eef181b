"""The state machine of the display, for live video and for simulation alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from genpd.agents.reconditioner import Reconditioner
from genpd.core.errors import InputError
from genpd.core.frame import Frame, checked_image, checked_time
from genpd.core.objects import AnnouncedObject
from genpd.core.size import MAX_FRAMES
from genpd.display.announcements import draw_layers
from genpd.display.change import Signature
from genpd.display.executors import Executor, ThreadExecutor
from genpd.display.forecasting import ReadyForecast
from genpd.display.inbox import SAME_TIME_S
from genpd.display.shown import Shown, State
from genpd.display.stream import Stream

if TYPE_CHECKING:
    from genpd.display.scheduler import Scheduler
    from genpd.predictors import Forecast, Predictor
    from genpd.predictors.egomotion import Calibration

MAX_AGE_MS = 1000.0
MAX_LIVE_S = 0.2  # however slow the camera
DEFAULT_CONTEXT = 9  # for a predictor that takes any number of frames
MAX_CALL_S = 0.25  # between a caller's reading of the clock and `render`, in which another thread may push
SETTLED_S = 2.0  # after a prediction has stopped, no more signals come for it
FROZEN = "The camera's picture has frozen, though frames still arrive."


class PredictiveDisplay:
    """Shows the present from late frames. Its methods may be called from different threads.

    Args:
        predictor: From `load_predictor`; None holds the last frame.
        fps: The camera's rate.
        max_age_ms: Past this age of its evidence, a prediction stops advancing and is stale.
        reconditioner: Puts announced objects into a fixed-grid predictor's context, and fills in bare masks.
            Without one, announced objects are layers above the picture.
        executor: Where predictions run, and on which clock; by default on a thread of its own, in real time.
            Displays may share one, which is then the caller's to close.
        seed: Decides a generative predictor's sampling.
        calibration: An earlier display's, of this camera and vehicle, so that signals are used from the start.
    """

    def __init__(
        self,
        predictor: "Predictor | None",
        fps: float = 15,
        max_age_ms: float = MAX_AGE_MS,
        reconditioner: Reconditioner | None = None,
        executor: Executor | None = None,
        seed: int = 0,
        calibration: "Calibration | None" = None,
    ) -> None:
        if not (fps > 0 and 0 < max_age_ms / 1000 * fps <= MAX_FRAMES):
            raise InputError(
                f"fps {fps} and max_age_ms {max_age_ms} must be positive, and span at most {MAX_FRAMES} frames."
            )
        self.predictor = predictor
        self.interval_s = 1 / fps
        self.max_age_s = max_age_ms / 1000
        self._reconditions = reconditioner is not None
        self._stream = Stream((predictor.context_frames or DEFAULT_CONTEXT) if predictor else 1, self.interval_s)
        self._executor, self._owns_executor = executor or ThreadExecutor(), executor is None
        self._scheduler: Scheduler | None = None
        self._steered: tuple[ReadyForecast, Forecast] | None = None
        if predictor:
            from genpd.display import scheduler  # only here, so that holding a frame needs no torch

            settings = reconditioner, fps, self.max_age_s, self._executor, seed, calibration
            self._scheduler = scheduler.Scheduler(self._stream, predictor, *settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def last_error(self) -> BaseException | None:
        """What the predictor last raised, if anything."""
        return self._scheduler.last_error if self._scheduler else None

    @property
    def calibration(self) -> "Calibration | None":
        """What the predictor has learned about the camera and the signals; None until it has had any."""
        return self._scheduler.calibration if self._scheduler else None

    @property
    def ignored_signals(self) -> Mapping[str, str]:
        """The signals that have been pushed and are not used, and why. Each is also logged once."""
        return self._scheduler.ignored_signals if self._scheduler else {}

    def close(self) -> None:
        """Stop predicting."""
        if self._scheduler:
            self._scheduler.close()
        if self._owns_executor:
            self._executor.close()

    def push(self, frame: np.ndarray, captured_at: float, is_delay_known: bool = True) -> None:
        """Hand over a frame.

        Args:
            frame: uint8 RGB (H, W, 3). It is copied.
            captured_at: Seconds on the clock of `render`.
            is_delay_known: False if `captured_at` is only the latest time at which it can have been captured, such
                as when it arrived. Ages are then lower bounds, and nothing is `live`.
        """
        received = Frame(np.array(checked_image(frame), order="C"), checked_time(captured_at))
        signature = Signature(received.pixels)
        with self._stream.lock:
            if self._stream.add_frame(received, signature, is_delay_known):
                self._schedule_forecast()

    def push_signals(self, t_s: float, **values: float | None) -> None:
        """Hand over what the vehicle measured, or the operator did, at `t_s` on the clock of `push`.

        Args:
            t_s: Samples may come at any rate, and in any order.
            **values: Any of `speed_mps`, `yaw_rate_rps`, `pitch_rate_rps`, `roll_rate_rps`, `steering`, `throttle`
                and `brake`. Axes are x forward, y left and z up; steering is left-positive, in any unit.
        """
        with self._stream.lock:
            self._stream.signals.push(t_s, values)

    def announce(self, message: bytes) -> None:
        """Hand over a trigger's message."""
        from genpd.agents.messages import decode_message

        self.add_objects([decode_message(message)])

    def add_objects(self, objects: Sequence[AnnouncedObject]) -> None:
        """Hand over announcements that are already decoded."""
        is_grid = self.predictor is not None and self.predictor.fixed_grid
        with self._stream.lock:
            added = [one for one in objects if self._stream.announcements.add(one, self._stream.rendered_s)]
            if self._reconditions and any(is_grid or one.crop is None for one in added):  # a layer needs no work
                self._schedule_forecast()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Block until all that was pushed has been used. Returns False if `timeout_s` ran out first."""
        return self._executor.wait(timeout_s)

    def render(self, now: float) -> Shown:
        """Return the picture for time `now`. It never waits for the predictor."""
        now, stream = checked_time(now), self._stream
        with stream.lock:
            if stream.restore(now):
                self._schedule_forecast()
            if not stream.inbox.frames:
                return Shown(None, math.inf, "stale")
            real, captured_s = self._real(now)
            ready, fault = self._scheduler.usable(real.state == "live") if self._scheduler else (None, None)
            if real.state == "live" or stream.is_ahead or stream.inbox.frozen_at_s is not None:
                ready = None
            real = replace(real, fault=real.fault or fault)
            unshown = stream.announcements.between(captured_s, now)
            unpredicted = stream.announcements.between(ready.evidence_s, now) if ready else []
            newest = stream.inbox.frames[-1]
        if ready and self._scheduler:
            try:
                return self._predicted(real, newest, ready, unpredicted, now)
            except Exception as error:
                with stream.lock:
                    real = replace(real, fault=self._scheduler.fail(error))
        image = newest.pixels.copy()
        return replace(real, image=image, objects=draw_layers(image, unshown, now))

    def _schedule_forecast(self) -> None:
        if self._scheduler:
            self._scheduler.schedule()

    def _real(self, now: float) -> tuple[Shown, float]:
        """Return the newest real frame's label, with no image yet, and when its picture was captured."""
        stream, inbox, clock_s = self._stream, self._stream.inbox, self._executor.now_s()
        fault = stream.check_clock(now, clock_s if 0 < clock_s - now < MAX_CALL_S else now)
        captured_s = inbox.newest_s
        if inbox.frozen_at_s is not None:
            captured_s, fault = inbox.frozen_at_s, FROZEN
        age_s = max(0.0, now - captured_s)
        is_known = inbox.is_delay_known and not (stream.is_ahead or stream.is_clock_ahead)
        is_fresh = age_s < min(self.interval_s, inbox.cadence.interval_s, MAX_LIVE_S) - SAME_TIME_S
        pixels = inbox.frames[-1].pixels.view()
        pixels.flags.writeable = False
        state: State = "live" if is_fresh and is_known and not fault else "stale"
        return Shown(None, age_s, state, fault, (), pixels, age_s, is_known), captured_s

    def _predicted(
        self, real: Shown, newest: Frame, ready: ReadyForecast, objects: list[AnnouncedObject], now: float
    ) -> Shown:
        from genpd.predictors.base import render_checked

        until_s = min(ready.until_s, ready.evidence_s + self.max_age_s)
        shown_s = min(now, until_s)
        forecast = self._with_signals(ready, shown_s, is_settled=now > until_s + SETTLED_S)
        image = render_checked(forecast, shown_s, newest.size)
        image = image if forecast.draws_afresh else image.copy()
        absorbed = [one for one, from_s in ready.absorbed if one.crop is None or (one in objects and from_s < shown_s)]
        is_current = now <= until_s + SAME_TIME_S
        layers = draw_layers(
            image, [one for one in (*objects, *ready.painted) if not (is_current and one in absorbed)], now
        )
        return replace(
            real,
            image=image,
            age_s=max(0.0, now - ready.evidence_s),
            state="predicted" if is_current else "stale",
            objects=list(dict.fromkeys([*absorbed, *layers])),
            find_unseen=partial(_unseen, forecast, shown_s, layers, now),
        )

    def _with_signals(self, ready: ReadyForecast, shown_s: float, is_settled: bool) -> "Forecast":
        """Apply the signals up to the time shown. A stopped picture keeps its own, which the log will forget."""
        steered = self._steered
        if is_settled and steered and steered[0] is ready:
            return steered[1]
        with self._stream.lock:
            signals = self._stream.signals.until(shown_s)
        forecast = ready.forecast.with_signals(signals)
        self._steered = (ready, forecast) if shown_s >= min(ready.until_s, ready.evidence_s + self.max_age_s) else None
        return forecast


def _unseen(forecast: "Forecast", shown_s: float, layers: Sequence[AnnouncedObject], now: float) -> np.ndarray | None:
    """Return the forecast's unseen pixels, less those of announced objects, which the vehicle's camera saw."""
    unseen = forecast.unseen(shown_s)
    if unseen is None or not layers:
        return unseen
    coverage = np.zeros(unseen.shape, np.uint8)
    for announced in layers:
        announced.draw_mask(coverage, now)
    return unseen & (coverage == 0)
