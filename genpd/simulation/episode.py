"""The one loop of virtual time: a world in front of a vehicle, a network, and an operator's screen."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from genpd.agents.detection import Detection
from genpd.agents.settings import DEFAULT_TRIGGER, TriggerSettings
from genpd.core.signals import COMMANDS, Signals
from genpd.display.display import MAX_AGE_MS
from genpd.display.executors import Outcome
from genpd.display.shown import Shown
from genpd.link.codecs import H264, Codec
from genpd.link.rate import RateControl
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.compute import FREE, Compute, charged_s
from genpd.simulation.network import Network
from genpd.teleop.ends import Task
from genpd.teleop.operator import Operator
from genpd.teleop.vehicle import Vehicle

if TYPE_CHECKING:
    from genpd.agents.reconditioner import Reconditioner
    from genpd.predictors import Predictor
    from genpd.predictors.egomotion import Calibration

SIMULTANEOUS_S = 1e-5  # what is ready this soon after a picture is due is in time for it
MAX_DRAW_S = 1.0  # a slower drawing starts no earlier, so that few pictures are held at once


@dataclass(frozen=True)
class DetectorOutput:
    """What a detector found in `image`, which may be larger than the frame that is sent, and how long it took."""

    image: np.ndarray
    detections: Sequence[Detection]
    seconds: float


@dataclass(frozen=True)
class Observation:
    """What a world shows at one time.

    Attributes:
        image: uint8 RGB (H, W, 3).
        signals: Those since the last frame. Measurements cross the link; commands are known at the operator's end.
        detected: For a vehicle with a trigger.
    """

    image: np.ndarray
    signals: Signals = field(default_factory=Signals)
    detected: DetectorOutput | None = None


class Environment(Protocol):
    """A recording, or a scene that is steered from the screen."""

    fps: float

    def observe(self, t_s: float) -> Observation | None:
        """Return the next frame, or None at the end."""

    def react(self, t_s: float, shown: Shown) -> Mapping[str, float]:
        """Take the picture for `t_s`, and return the commands given at that time, if any, such as `steering`."""


@dataclass(frozen=True)
class System:
    """The two ends of one episode. The fields are the arguments of `Vehicle` and `Operator`, and what they cost.

    Each picture is due `refresh_s` after a frame's capture, which must be less than an interval.
    """

    predictor: "Predictor | None" = None
    codec: Codec = field(default_factory=H264)
    control: RateControl = field(default_factory=RateControl)
    trigger: TriggerSettings = DEFAULT_TRIGGER
    reconditioner: "Reconditioner | None" = None
    max_age_ms: float = MAX_AGE_MS
    seed: int = 0
    compute: Compute = FREE
    calibration: "Calibration | None" = None
    refresh_s: float = 0.0


@dataclass(frozen=True)
class Screen:
    """The picture for one time, and what was spent since the last.

    Attributes:
        time_s: When it is on screen.
        shown: The picture.
        received_s: The capture time of the newest frame that has crossed the link, decoded or not.
        offered_bytes: The frames that were coded, and the trigger's messages.
        message_bytes: The messages' part of that.
        carried_bytes: What the uplink carried, with signals, heartbeats and headers.
        compute_s: What predicting and drawing were charged.
    """

    time_s: float
    shown: Shown
    received_s: float
    offered_bytes: int
    message_bytes: int
    carried_bytes: int
    compute_s: float

    @property
    def image(self) -> np.ndarray:
        assert self.shown.image is not None
        return self.shown.image


def run_episode(
    world: Environment,
    network: Network,
    clock: VirtualClock,
    system: System,
    time_of: Callable[[int], float] | None = None,
) -> Generator[Screen, None, None]:
    """Yield the operator's screen at each of the world's frames. The world is not observed until one is asked for.

    Args:
        world: In front of the camera.
        network: Between the ends.
        clock: The network's. If it starts a round trip before 0, the link is up when the first frame comes.
        system: The ends.
        time_of: Gives each frame's time from its number, and infinity past the end; by default whole intervals from 0.

    Raises:
        Exception: Whatever a predictor, a reconditioner, an encoder or a trigger raised. The ends would carry on
            without it, which here would be scored as its work.
    """
    meter = _Meter(system, network)
    clock.cost_s = meter.cost_s
    shared = {"codec": system.codec, "executors": clock.executor}
    display = {"max_age_ms": system.max_age_ms, "reconditioner": system.reconditioner, "seed": system.seed}
    sending = {"fps": world.fps, "clock": clock.now_s, "trigger": system.trigger, "control": system.control}
    known = {0: system.calibration} if system.calibration else None
    operator = Operator(system.predictor, listen=network.operator, calibrations=known, **display, **shared)  # type: ignore[arg-type]
    vehicle = Vehicle(network.vehicle, **sending, **shared)  # type: ignore[arg-type]
    time_of = time_of or (lambda index: index / world.fps)
    drawing = _Drawing(operator, clock, lambda index: time_of(index) + system.refresh_s, meter)
    try:
        while observation := world.observe(t_s := time_of(drawing.taken)):
            for sample_s, values in observation.signals.samples():
                clock.call_at(sample_s, partial(route_signals, vehicle, operator, sample_s, values))
            drawing.run_until(t_s)
            vehicle.push(observation.image, t_s)
            if detected := observation.detected:
                meter.detect_s = detected.seconds
                vehicle.push_detections(detected.image, t_s, detected.detections)
            t_s += system.refresh_s
            drawing.run_until(t_s + SIMULTANEOUS_S)
            for error in filter(None, (vehicle.last_error, *(one.last_error for one in operator.displays.values()))):
                raise error
            shown = drawing.take()
            if commands := world.react(t_s, shown):
                operator.push_signals(t_s, **commands)
            yield Screen(t_s, shown, operator.stats().received_s.get(0, -math.inf), *meter.read(vehicle))
    finally:
        vehicle.close()
        operator.close()
        clock.run_until(clock.now_s())  # the network lets go of the ends, and so of their frames
        clock.clear()


def route_signals(vehicle: Vehicle, operator: Operator, t_s: float, values: Mapping[str, float]) -> None:
    """Give measurements to the vehicle, and commands to the operator's end, where they were made."""
    for end, is_command in ((vehicle, False), (operator, True)):
        if own := {name: value for name, value in values.items() if (name in COMMANDS) == is_command}:
            end.push_signals(t_s, **own)


class _Meter:
    """Charges the ends' jobs, and counts what is spent between two pictures."""

    def __init__(self, system: System, network: Network) -> None:
        self.detect_s = 0.0
        self._system, self._network = system, network
        self._compute_s = 0.0
        self._totals = (0, 0, 0)

    def cost_s(self, task: Task, outcome: Outcome, measured_s: float) -> float:
        compute = self._system.compute
        if task == "detect":
            return charged_s(compute.detect_ms, self.detect_s + measured_s)
        if task == "predict":
            return self._spend(compute.job_s(outcome, measured_s, inpaints=self._system.reconditioner is not None))
        return 0.0 if self._network.is_free else charged_s(compute.codec_ms, measured_s)

    def draw_s(self, measured_s: float) -> float:
        return self._spend(charged_s(self._system.compute.draw_ms, measured_s))

    def read(self, vehicle: Vehicle) -> tuple[int, int, int, float]:
        """Return the bytes offered, announced and carried, and the seconds computed, since the last call."""
        stats, earlier = vehicle.stats(), self._totals
        self._totals = stats.frame_bytes + stats.message_bytes, stats.message_bytes, round(self._network.carried_bytes)
        offered, announced, carried = (now - then for now, then in zip(self._totals, earlier, strict=True))
        compute_s, self._compute_s = self._compute_s, 0.0
        return offered, announced, carried, compute_s

    def _spend(self, cost_s: float) -> float:
        self._compute_s += cost_s
        return cost_s


class _Drawing:
    """Starts each picture as long before its time as the last one took, from what is known by then."""

    def __init__(self, operator: Operator, clock: VirtualClock, time_of: Callable[[int], float], meter: _Meter) -> None:
        self.taken = 0
        self._operator, self._clock, self._time_of, self._meter = operator, clock, time_of, meter
        self._drawn = deque[Shown]()
        self._draw_s = 0.0

    def run_until(self, t_s: float) -> None:
        """Advance the clock, drawing on the way."""
        while (due_s := self._time_of(self.taken + len(self._drawn))) + SIMULTANEOUS_S - self._draw_s <= t_s:
            self._clock.run_until(due_s + SIMULTANEOUS_S - self._draw_s)
            started_s = time.perf_counter()
            self._drawn.append(self._operator.render(due_s))
            self._draw_s = min(self._meter.draw_s(time.perf_counter() - started_s), MAX_DRAW_S)
        self._clock.run_until(t_s)

    def take(self) -> Shown:
        self.taken += 1
        return self._drawn.popleft()
