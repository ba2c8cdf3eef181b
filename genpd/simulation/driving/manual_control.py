"""Manual control in `genpd drive --play`: a person's wheel, an autopilot that stands by, and the score."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from genpd.simulation.driving.car import DEPARTURE_M, MAX_TYRE_RAD, Car
from genpd.sources.scene_signals import WHEELBASE_M

FULL_LOCK_MPS2 = 4.5  # the sideways acceleration of a full turn of the wheel, so that a key suits any speed
LET_GO_S = 0.5  # a wheel that is not heard of for this long centres itself
RECOVERY_S, RECOVERED_M = 1.0, 0.5
MOVING_MPS = 1.0


@dataclass
class Score:
    """A person's driving so far. Only time under way counts."""

    seconds: float = 0.0
    squares: float = 0.0
    departures: int = 0

    @property
    def lane_rms_m(self) -> float | None:
        return math.sqrt(self.squares / self.seconds) if self.seconds else None


class ManualControl:
    """The autopilot drives until the wheel is turned, and again from a departure until the car is back on the line.

    Args:
        car: What is driven.
        command_s: How long a command takes to reach it.

    Attributes:
        is_manual: Whether the person is driving.
        scores: By the keys that `advance` was given.
    """

    def __init__(self, car: Car, command_s: float) -> None:
        self.is_manual = False
        self.scores = defaultdict[Hashable, Score](Score)
        self._car, self._command_s = car, command_s
        self._wheel, self._turned_s, self._astray_s = 0.0, -math.inf, -math.inf

    @property
    def is_recovering(self) -> bool:
        """Whether the autopilot is bringing the car back, and will not let go yet."""
        return self._car.time_s < self._astray_s + RECOVERY_S

    def turn(self, wheel: float) -> None:
        """Set the wheel, from -1 to 1, left-positive."""
        self._wheel, self._turned_s = wheel, self._car.time_s
        self.is_manual |= bool(wheel) and not self.is_recovering

    def advance(self, t_s: float, key: Hashable) -> None:
        """Drive on, and add what the person did to the score of `key`."""
        car, step_s = self._car, t_s - self._car.time_s
        car.drive_until(t_s)
        offset_m, score = abs(float(car.offset_m)), self.scores[key]
        if self.is_manual and car.speed_mps > MOVING_MPS:
            score.seconds, score.squares = score.seconds + step_s, score.squares + step_s * offset_m**2
        if self.is_manual and offset_m > DEPARTURE_M:
            score.departures += 1
            self.is_manual, self._astray_s = False, t_s
        elif self.is_recovering and offset_m > RECOVERED_M:
            self._astray_s = t_s

    def command(self) -> float:
        """Send the car the tyre angle that is wanted now, and return it."""
        car = self._car
        lock_rad = min(MAX_TYRE_RAD, math.atan2(FULL_LOCK_MPS2 * WHEELBASE_M, car.speed_mps**2))
        wheel = self._wheel if car.time_s < self._turned_s + LET_GO_S else 0.0
        return float(
            car.steer(car.time_s + self._command_s, wheel * lock_rad if self.is_manual else car.autopilot_rad())
        )
