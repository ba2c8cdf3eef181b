"""A kinematic bicycle with steering lag and cruise control. Given arrays, it is many cars at once."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from genpd.simulation.driving.street import RoutePoint, Values
from genpd.sources.scene_signals import WHEELBASE_M

STEERING_LAG_S = 0.1
MAX_TYRE_RAD = 0.7
CATCH_UP_S = 1.0  # over which the cruise control makes up a gap to the schedule
DEPARTURE_M = 1.75  # the car's middle has left a lane of 3.5 m
STEP_S = 0.025
SAME_TIME_S = 1e-9
AUTOPILOT_PREVIEW_S, AUTOPILOT_RETURN_S, AUTOPILOT_MIN_M = 0.17, 0.9, 4.0


class Car:
    """Starts on the line, and follows the commands that have reached it.

    Args:
        road: Gives the schedule's place at a time.
        start_s: The first time.
        step_s: The longest step of the integration.

    Attributes:
        point: The middle of the rear axle.
        on_step: Called after each step.
    """

    def __init__(self, road: Callable[[float], RoutePoint], start_s: float, step_s: float = STEP_S) -> None:
        place = road(start_s)
        self.road, self.time_s = road, start_s
        self.point, self.yaw_rad, self.tyre_rad = place.point, np.angle(place.direction), place.tyre_rad
        self.speed_mps, self.yaw_rate_rps = place.speed_mps, place.speed_mps * np.tan(place.tyre_rad) / WHEELBASE_M
        self.on_step: Callable[[], None] = lambda: None
        self._step_s, self._wanted_rad = step_s, place.tyre_rad
        self._commands = deque[tuple[float, Values]]()

    @property
    def offset_m(self) -> Values:
        """How far it is to the left of the line."""
        return self._from_schedule().imag

    def steer(self, arrives_s: float, tyre_rad: Values) -> Values:
        """Send a left-positive command that arrives at `arrives_s`, after the earlier ones. Return it as limited."""
        self._commands.append((arrives_s, limited_rad := np.clip(tyre_rad, -MAX_TYRE_RAD, MAX_TYRE_RAD)))
        return limited_rad

    def autopilot_rad(self) -> Values:
        """Return the command of a controller that knows the true pose."""
        return_m = np.maximum(AUTOPILOT_MIN_M, AUTOPILOT_RETURN_S * self.speed_mps)
        heading_rad = np.angle(np.exp(1j * self.yaw_rad) / self.road(self.time_s).direction)
        back_rad = -2 * WHEELBASE_M / return_m * (heading_rad + np.arctan(self.offset_m / return_m))
        return self.road(self.time_s + AUTOPILOT_PREVIEW_S).tyre_rad + back_rad

    def drive_until(self, t_s: float) -> None:
        while self.time_s < t_s - SAME_TIME_S:
            while self._commands and self._commands[0][0] <= self.time_s + SAME_TIME_S:
                self._wanted_rad = self._commands.popleft()[1]
            next_command_s = self._commands[0][0] if self._commands else math.inf
            self._step(min(t_s, self.time_s + self._step_s, next_command_s))
            self.on_step()

    def _from_schedule(self) -> Values:
        place = self.road(self.time_s)
        return (self.point - place.point) / place.direction

    def _step(self, until_s: float) -> None:
        step_s, middle = until_s - self.time_s, self.road((self.time_s + until_s) / 2)
        tyre_rad = self._wanted_rad + (self.tyre_rad - self._wanted_rad) * math.exp(-step_s / STEERING_LAG_S)
        self.speed_mps = np.clip(middle.speed_mps - self._from_schedule().real / CATCH_UP_S, 0, 1.5 * middle.speed_mps)
        self.yaw_rate_rps = self.speed_mps * np.tan((self.tyre_rad + tyre_rad) / 2 + middle.camber_rad) / WHEELBASE_M
        turn_rad = self.yaw_rate_rps * step_s
        self.point = self.point + self.speed_mps * step_s * np.exp(1j * (self.yaw_rad + turn_rad / 2))
        self.time_s, self.yaw_rad, self.tyre_rad = until_s, self.yaw_rad + turn_rad, tyre_rad
