"""Searching for a driver's gains without pictures: hundreds of drivers at once, who see the true angles late."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from genpd.scenes.camera import AHEAD_OF_AXLE_M
from genpd.simulation.driving.car import DEPARTURE_M, Car
from genpd.simulation.driving.driver import HALF_VIEW_RAD, RANGES_M, REACTION_S, Gains, Steering
from genpd.simulation.driving.street import RoutePoint, Street

DRIVERS, ELITE, ROUNDS = 240, 16, 5
FIRST_GAINS, FIRST_SPREAD, MIN_SPREAD = (0.15, 0.15, 0.03), 1.2, 0.05  # spreads are of the logarithm
ANGLE_NOISE_RAD = 0.002  # a quarter of a pixel, at 256 across
STEP_S = 0.05
SEARCHED_M = np.arange(0, 2 * RANGES_M[-1], 0.1)


class GainSearch:
    """Finds the gains with the least lane error on some streets, by the cross-entropy method.

    For a held frame this is the real task but for the pixels. A predictor acts as some shorter delay would.

    Args:
        streets: To drive on.
        seconds: For how long.
        fps: How often a driver looks.
    """

    def __init__(self, streets: Sequence[Street], seconds: float, fps: float) -> None:
        self._streets, self._frames, self._fps = streets, round(seconds * fps), fps
        self._road, self._targets = cache(self._stacked_places), cache(self._stacked_targets)
        self.best = cache(self._search)

    def _search(self, delay_ms: int) -> Gains:
        """Return the best gains when pictures and commands together take `delay_ms`."""
        random = np.random.default_rng(0)
        centre, spread, ranges_m = np.log(FIRST_GAINS), np.full(3, FIRST_SPREAD), RANGES_M[1:]
        elite = np.empty((0, 4))
        for _ in range(ROUNDS):
            drawn = np.column_stack(
                [np.exp(random.normal(centre, spread, (DRIVERS, 3))), random.choice(ranges_m, DRIVERS)]
            )
            tried = np.vstack([elite, drawn])
            elite = tried[self.lane_errors_m(Gains(*tried.T), delay_ms / 1000).argsort()[:ELITE]]
            logs, ranges_m = np.log(elite[:, :3]), elite[:, 3]
            centre, spread = logs.mean(axis=0), logs.std(axis=0) + MIN_SPREAD
        return Gains(*elite[0].round(4).tolist())

    def lane_errors_m(self, gains: Gains, delay_s: float) -> np.ndarray:
        """Return the RMS offset (N,) of N drivers. From a departure on, a drive counts at the lane's edge."""
        random, far = np.random.default_rng(0), np.searchsorted(RANGES_M, gains.far_m)
        late_s, steering = delay_s + REACTION_S, Steering(gains, 1 / self._fps)
        first = -int(late_s * self._fps)
        car = Car(self._road, 0.0, STEP_S)
        squares, has_departed = np.zeros((len(self._streets), np.size(far))), np.False_
        for index in range(first, self._frames):
            t_s = index / self._fps
            car.drive_until(t_s)
            place = self._road(t_s)  # before 0, the car is on the line
            point, direction = (car.point, np.exp(1j * car.yaw_rad)) if index > 0 else place[:2]
            targets = self._targets(t_s)
            near_rad, far_rad = (
                np.angle((target - point) / direction - AHEAD_OF_AXLE_M).clip(-HALF_VIEW_RAD, HALF_VIEW_RAD)
                + random.normal(0, ANGLE_NOISE_RAD, place.point.shape)
                for target in (targets[:, :1], targets[:, far])
            )
            tremor_rad = self._road((index + round(late_s * self._fps)) / self._fps).tremor_rad
            car.steer(t_s + late_s, steering.tyre_rad(near_rad, far_rad) + tremor_rad)
            has_departed = has_departed | (np.abs(car.offset_m) > DEPARTURE_M)
            squares += np.where(has_departed, DEPARTURE_M, car.offset_m) ** 2
        return np.sqrt(squares.mean(axis=0) / self._frames)

    def _stacked_places(self, t_s: float) -> RoutePoint:
        return RoutePoint(
            *(np.array(values)[:, None] for values in zip(*(one.at(t_s) for one in self._streets), strict=True))
        )

    def _stacked_targets(self, t_s: float) -> np.ndarray:
        """Return the line's points (streets, ranges) at each range from a camera that keeps to it."""
        targets = []
        for street in self._streets:
            place, points = street.at(t_s), street.line(t_s, AHEAD_OF_AXLE_M + SEARCHED_M)
            ranges_m = np.abs(points - place.point - AHEAD_OF_AXLE_M * place.direction)
            targets.append(np.interp(RANGES_M, np.maximum.accumulate(ranges_m), points))
        return np.array(targets)
