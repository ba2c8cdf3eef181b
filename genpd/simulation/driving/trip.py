"""One drive down one street by the model driver, on the episode loop."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from genpd.core.size import Size
from genpd.display.shown import Shown
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.driving.car import DEPARTURE_M, SAME_TIME_S
from genpd.simulation.driving.driver import REACTION_S, Driver, Gains
from genpd.simulation.driving.sensor_rig import SensorRig
from genpd.simulation.driving.street import Street
from genpd.simulation.episode import Observation, System, run_episode
from genpd.simulation.network import Network

FIRST_FRAMES = 3  # that have been shown when the driver takes over
REVERSAL_RAD = math.radians(0.5)  # at the tyres; about 8 degrees of a steering wheel


class TripSample(NamedTuple):
    """The car and the screen at one of the driver's looks."""

    time_s: float
    x_m: float
    y_m: float
    offset_m: float
    speed_mps: float
    steering_rad: float
    age_s: float
    is_predicted: bool


#: Told of each sample, with the picture on screen.
OnSample = Callable[[TripSample, Shown], None]


@dataclass(eq=False)
class Trip:
    """A `Environment` that is steered from its screen. The autopilot drives until pictures have come, at time 0.

    Attributes:
        street: Where.
        gains: The driver's.
        seconds: How long the driver drives, unless the car leaves its lane first.
        size: The camera's.
        fps: The camera's rate, and the driver's.
        delay_s: The video's delay, which the lead-in must outlast.
        command_s: How long a command takes to reach the car.
        sends_signals: Whether the display is given the car's measurements and the steering.
        max_cost: Give up once `cost` has passed this.
        on_sample: Told of each of `samples`.
    """

    street: Street
    gains: Gains
    seconds: float
    size: Size
    fps: float
    delay_s: float
    command_s: float
    sends_signals: bool = False
    max_cost: float = math.inf
    on_sample: OnSample | None = None
    samples: list[TripSample] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._reaction_frames = round(REACTION_S * self.fps)
        self._lead_in_s = (math.ceil(self.delay_s * self.fps) + FIRST_FRAMES + self._reaction_frames) / self.fps
        self._rig = SensorRig(self.street, -self._lead_in_s)
        self._driver = Driver(self.gains, 1 / self.fps)
        self._decided = deque[float]()
        self._squares = 0.0

    @property
    def has_departed(self) -> bool:
        return bool(self.samples) and abs(self.samples[-1].offset_m) > DEPARTURE_M

    @property
    def cost(self) -> float:
        """The least that the mean squared offset can come to. After a departure the rest counts at the lane's edge."""
        frames = round(self.seconds * self.fps)
        return (self._squares + self.has_departed * (frames - len(self.samples)) * DEPARTURE_M**2) / frames

    def drive(self, network: Network, clock: VirtualClock, system: System) -> "Trip":
        with closing(run_episode(self, network, clock, system)) as screens:
            deque(screens, maxlen=0)
        return self

    def observe(self, t_s: float) -> Observation | None:
        if len(self.samples) >= round(self.seconds * self.fps) or self.has_departed or self.cost > self.max_cost:
            return None
        rig, street_s = self._rig, t_s - self._lead_in_s
        rig.car.drive_until(street_s)
        image, signals = rig.picture(street_s, self.size, rig.pose), rig.take_signals()
        return Observation(image, signals.shifted(self._lead_in_s)) if self.sends_signals else Observation(image)

    def react(self, t_s: float, shown: Shown) -> Mapping[str, float]:
        car, street_s = self._rig.car, t_s - self._lead_in_s
        car.drive_until(street_s)
        if street_s > -self._reaction_frames / self.fps - SAME_TIME_S:
            self._decided.append(self._driver.tyre_rad(shown.image))
        is_driving = len(self._decided) > self._reaction_frames
        wanted_rad = self._decided.popleft() + car.road(street_s).tremor_rad if is_driving else car.autopilot_rad()
        steering_rad = float(car.steer(street_s + self.command_s, wanted_rad))
        if is_driving:
            place = float(car.point.real), float(car.point.imag), float(car.offset_m), float(car.speed_mps)
            self._note(TripSample(street_s, *place, steering_rad, shown.age_s, shown.is_prediction), shown)
        return {"steering": steering_rad} if self.sends_signals else {}

    def _note(self, sample: TripSample, shown: Shown) -> None:
        self.samples.append(sample)
        self._squares += sample.offset_m**2
        if self.on_sample:
            self.on_sample(sample, shown)


def count_reversals(steering_rad: list[float]) -> int:
    """Count the changes of direction after which the steering moves by more than `REVERSAL_RAD` (SAE J2944)."""
    reversals, direction = 0, 0
    low = high = steering_rad[0]
    for angle in steering_rad:
        low, high = min(low, angle), max(high, angle)
        turned = 1 if direction <= 0 and angle > low + REVERSAL_RAD else 0
        turned = -1 if direction >= 0 and angle < high - REVERSAL_RAD else turned
        if turned:
            reversals += direction != 0
            direction, low, high = turned, angle, angle
    return reversals
