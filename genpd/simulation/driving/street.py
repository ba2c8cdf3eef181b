"""The stretches of built-in street that are driven. Places are complex numbers: x + iy, with y to the left."""

import cmath
import itertools
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from genpd.scenes import DrivingScene
from genpd.scenes.route import Route
from genpd.scenes.town import Town, right_of
from genpd.scenes.traffic import Traffic
from genpd.sources.scene_signals import WHEELBASE_M

#: A number, or an array of them for many cars at once.
Values = Any
Purpose = Literal["test", "tuning", "calibration"]

FIRST_SEEDS = {"test": 10**12, "tuning": 2 * 10**12, "calibration": 3 * 10**12}  # far from any that is trained on
SEEDS_PER_RUN = 10**6
CRUISE_MPS = (9.0, 13.0)  # of the towns that are searched
SPEED_MPS = (30 / 3.6, 42 / 3.6)  # a driver who cannot see a speedometer has one set of gains, so speeds are alike
MIN_RADIUS_M = 50.0
SEARCH_STEP_S, MARGIN_S = 0.25, 1.5  # the margin is as open as the street itself, before it and after
SEARCHED_S = np.arange(10, 250, SEARCH_STEP_S)
CLEAR_M, VEHICLE_REACH_M = np.arange(8.0, 25.0, 4.0), (1.3, 3.0)  # no vehicle stands on these points of the line
CAMBER_RAD, CAMBER_S = 0.002, 2.0  # the road's pull on the tyres, which no command tells of
TREMOR_RAD, TREMOR_S = 0.012, 0.5  # a driver's imprecision at the tyres, which makes it weave about as people do
NOISE_KNOTS = 512
CACHED_PLACES = 2048


class RoutePoint(NamedTuple):
    """Where the schedule has the car at one time, and what disturbs it there.

    Attributes:
        point: On the line.
        direction: The line's, of length 1.
        speed_mps: The route's.
        tyre_rad: The angle that follows the line.
        camber_rad: What the road adds to the tyres' angle.
        tremor_rad: What a model driver adds to it. Every display meets the same.
    """

    point: Values
    direction: Values
    speed_mps: Values
    tyre_rad: Values
    camber_rad: Values
    tremor_rad: Values


class Street:
    """A seed's route, on a clock that reads 0 at the scene's `start_s`."""

    def __init__(self, seed: int, start_s: float) -> None:
        self.seed, self.start_s = seed, start_s
        self.scene = DrivingScene(seed)
        self.at = lru_cache(CACHED_PLACES)(self._at)
        self._noise = np.random.default_rng(seed).normal(size=(2, NOISE_KNOTS))

    def line(self, t_s: float, ahead_m: np.ndarray) -> np.ndarray:
        """Return the line's points at distances (N,) ahead of the schedule."""
        return self.scene.line(self.start_s + t_s, ahead_m)

    def _at(self, t_s: float) -> RoutePoint:
        pose = self.scene.on_route(self.start_s + t_s)
        tyre_rad = np.arctan2(WHEELBASE_M * pose.yaw_rate_rps, pose.speed_mps)
        camber, tremor = (
            np.interp(t_s / step_s % (NOISE_KNOTS - 1), np.arange(NOISE_KNOTS), knots)
            for step_s, knots in zip((CAMBER_S, TREMOR_S), self._noise, strict=True)
        )
        point, direction = complex(pose.x_m, pose.y_m), cmath.exp(1j * pose.yaw_rad)
        return RoutePoint(point, direction, pose.speed_mps, tyre_rad, CAMBER_RAD * camber, TREMOR_RAD * tremor)


def choose_streets(purpose: Purpose, count: int, seconds: float, seed: int = 0) -> list[Street]:
    """Return the first towns of a run's seed that are driven at city speed, with no vehicle ahead to hide the line.

    Each street is its town's most winding `seconds` without a stop or a turn at a junction, in which the line would
    leave the picture. No town serves two purposes.
    """
    first = FIRST_SEEDS[purpose] + seed * SEEDS_PER_RUN % 10**12
    streets = (_winding_stretch(one, seconds) for one in itertools.count(first))
    return list(itertools.islice(filter(None, streets), count))


def _winding_stretch(seed: int, seconds: float) -> Street | None:
    town = Town(seed)
    if not CRUISE_MPS[0] <= town.cruise_mps <= CRUISE_MPS[1] or (route := Route(town)).has_lead:
        return None
    forwards = town.poses(*route.place(distances_m := route.distance_m(SEARCHED_S)))[1]
    steps_m, turns_rad = np.diff(distances_m), (right_of(forwards[:-1]) * forwards[1:]).sum(axis=1)
    speeds_mps = steps_m / SEARCH_STEP_S
    is_open = (SPEED_MPS[0] < speeds_mps) & (speeds_mps < SPEED_MPS[1]) & (np.abs(turns_rad) < steps_m / MIN_RADIUS_M)
    ahead = route.place((distances_m[1:, None] + CLEAR_M).ravel())[0]
    hidden, _ = Traffic(town, route).passing(ahead, np.repeat(SEARCHED_S[1:], len(CLEAR_M)), *VEHICLE_REACH_M)
    is_open[hidden // len(CLEAR_M)] = False
    window = np.ones(round((seconds + 2 * MARGIN_S) / SEARCH_STEP_S))
    winding = np.convolve(np.where(is_open, np.abs(turns_rad), -np.inf), window, "valid")
    return Street(seed, float(SEARCHED_S[winding.argmax()]) + MARGIN_S) if winding.max() > 0 else None
