"""`genpd drive --play`: a person steers the study's car through a modelled network, in real time."""

import copy
import threading
import time
from dataclasses import dataclass, replace
from typing import Any, Self

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.display.executors import JOIN_TIMEOUT_S
from genpd.live.modelled_link import ModelledLink
from genpd.live.view import CutDetector, PageView, Panel
from genpd.predictors import Forecast, History, Predictor
from genpd.simulation.driving.car import STEERING_LAG_S
from genpd.simulation.driving.manual_control import ManualControl
from genpd.simulation.driving.sensor_rig import SensorRig, calibrated
from genpd.simulation.driving.street import choose_streets
from genpd.simulation.driving.study import HOLD, MAX_DELAY_MS, PREDICT, SIGNALS, displays_of
from genpd.simulation.traces import Trace

CAMERA_FPS = 15
SLIDER_MS, OUTAGE_REACH_MS = 1500, 500  # a prediction goes on this far past the slider's longest delay
MAX_LEAD_S = 0.15
OPEN_ROAD_S = 15.0  # before the first stop or junction
CAPTIONS = {HOLD: "Plain video", PREDICT: "Predicted from pictures", SIGNALS: "Predicted with steering"}


@dataclass(frozen=True)
class GameSettings:
    """How a game starts. The page changes `display` and `delay_ms`; the others are as in the study."""

    display: str
    delay_ms: int
    command_ms: int
    size: Size
    trace: Trace | None = None
    seed: int = 0


class Game:
    """The street, the car and both ends of its link; give it to `server.serve`. It runs inside a `with` block.

    Args:
        predictor: A loaded predictor. It is calibrated first, so that it answers the wheel from the start.
        settings: How it starts.
    """

    command = "drive"

    def __init__(self, predictor: Predictor, settings: GameSettings) -> None:
        self._displays = displays_of(predictor)
        if settings.display not in self._displays:
            raise InputError(f"{type(predictor).__name__} does not use signals. Start from another display.")
        predictor.check(settings.size, predictor.min_context_frames, 1)
        self._settings, self._command_s = settings, settings.command_ms / 1000
        self._rig = SensorRig(choose_streets("test", 1, OPEN_ROAD_S, settings.seed)[0], 0.0)
        self._control, self._cut = ManualControl(self._rig.car, self._command_s), CutDetector()
        self._predictor = _Switchable(predictor, settings.display)
        self._calibration = calibrated(predictor, self._command_s) if predictor.uses_signals else None
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._camera = threading.Thread(target=self._capture, name="genpd-source", daemon=True)
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        settings = self._settings
        max_age_ms = max(SLIDER_MS, settings.delay_ms) + OUTAGE_REACH_MS
        self.link = ModelledLink(self._predictor, settings.delay_ms, settings.trace, max_age_ms, self._calibration)
        self.link.vehicle.fps, self._started_s = CAMERA_FPS, time.monotonic()
        self._camera.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._camera.join(JOIN_TIMEOUT_S)
        self.link.close()

    def view(self, now: float) -> PageView:
        if self._error:
            raise self._error
        display, operator = self._predictor.display, self.link.operator
        with self._lock:
            self._drive()
            status = self._status(display)
        # `signals` draws the moment at which the tyres have followed the wheel, so that a key shows at once.
        lead_s = min(self._command_s + STEERING_LAG_S, MAX_LEAD_S) * (display == SIGNALS)
        shown = operator.render(now + lead_s)
        shown = replace(shown, age_s=shown.age_s - lead_s, real_age_s=shown.real_age_s - lead_s)
        shown = replace(shown.held(), fault=None) if display == HOLD else shown
        is_cut = self._cut.is_cut(shown, now, operator.displays.get(0))
        alerts = self.link.alerts(is_cut) + ["You left the lane."] * (status["driver"] == "recovering")
        return PageView(now, [Panel(CAPTIONS[display], shown, is_cut)], alerts, (), status)

    def obey(self, control: Any) -> bool:
        match control:
            case {"wheel": int(wheel) | float(wheel)} if -1 <= wheel <= 1:
                with self._lock:
                    self._drive(wheel)
            case {"display": str(display)} if display in self._displays:
                self._predictor.display = display
            case _:
                return self.link.obey(control, MAX_DELAY_MS)
        return True

    def _drive(self, wheel: float | None = None) -> float:
        """Bring the car up to now, send its signals and its next command, and return the time. Hold the lock."""
        now, link = time.monotonic(), self.link
        self._control.advance(now - self._started_s, (self._predictor.display, link.delay_ms))
        if wheel is not None:
            self._control.turn(wheel)
        link.operator.push_signals(now, steering=self._control.command())
        for t_s, values in self._rig.take_signals().samples():
            link.vehicle.push_signals(self._started_s + t_s, **values)
        return now

    def _status(self, display: str) -> dict[str, Any]:
        control, scores = self._control, {}
        for name in self._displays:
            score = control.scores[name, self.link.delay_ms]
            scores[name] = {"lane_rms_m": score.lane_rms_m, "seconds": score.seconds, "departures": score.departures}
        driver = "you" if control.is_manual else "recovering" if control.is_recovering else "autopilot"
        kmh = 3.6 * float(self._rig.car.speed_mps)
        return self.link.status() | {"display": display, "scores": scores, "driver": driver, "kmh": kmh}

    def _capture(self) -> None:
        due_s = time.monotonic()
        try:
            while not self._stop.wait(max(0.0, due_s - time.monotonic())):
                with self._lock:
                    now, pose = self._drive(), self._rig.pose
                self.link.vehicle.push(self._rig.picture(now - self._started_s, self._settings.size, pose), now)
                due_s = max(due_s + 1 / CAMERA_FPS, time.monotonic())
        except Exception as error:
            self._error = error


class _Switchable(Predictor):
    """A predictor that is denied the signals while `display` is `predict`, so that one stream serves all three."""

    def __init__(self, inner: Predictor, display: str) -> None:
        super().__init__()
        self.inner, self.display = inner, display
        for name in ("context_frames", "min_context_frames", "fixed_grid", "block_frames", "device", "is_loaded"):
            setattr(self, name, getattr(inner, name))

    def forecast(self, history: History) -> Forecast:
        if self.display != PREDICT:
            return self.inner.forecast(history)
        forecast = self.inner.forecast(replace(history, signals=Signals(), calibration=None))
        deaf = copy.copy(forecast)
        deaf.with_signals = lambda signals: forecast  # type: ignore[method-assign]
        return deaf
