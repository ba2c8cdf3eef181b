"""Where people walk.

Each comes out of a building, follows the pavement, may cross a street at a crossing or between
parked cars, and goes into another building. So nobody appears from thin air. Anyone whom a vehicle
would hit stays at home.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from genpd.scenes.buildings import DEEPEST_SETBACK_M
from genpd.scenes.route import Route
from genpd.scenes.sight import Sight
from genpd.scenes.town import PARKING_BAY_M, Array, Town, on_street
from genpd.scenes.traffic import Traffic

REACH_M = 70.0
_IDS = 4 << 28
_EPOCH_S = 40.0
_LONGEST_WALK_EPOCHS = 2
_MOST_PER_EPOCH = 64
_CHECK_STEP_M = 0.4
_CORNER_M = np.array([-0.6, -0.3, 0.0, 0.3, 0.6])


@dataclass(frozen=True)
class Crowd:
    """N walks.

    Attributes:
        ids: (N,) stable ids.
        waypoints: (N, 6, 2) plan points, joined by legs along x or z.
        start_s: (N,) when each sets out.
        speed_mps: (N,) walking speeds.
    """

    ids: Array
    waypoints: Array
    start_s: Array
    speed_mps: Array

    def take(self, rows: Array) -> "Crowd":
        """Return the chosen walks."""
        return Crowd(self.ids[rows], self.waypoints[rows], self.start_s[rows], self.speed_mps[rows])

    def walked_m(self, t_s: float) -> Array:
        """Return how far each has walked."""
        return (t_s - self.start_s) * self.speed_mps

    def lengths_m(self) -> Array:
        """Return the length of each walk."""
        return np.abs(np.diff(self.waypoints, axis=1)).sum(axis=(1, 2))

    def points(self, walked_m: Array) -> Array:
        """Return the plan points (N, K, 2) reached after distances (N, K)."""
        legs = self.waypoints[:, 1:] - self.waypoints[:, :-1]
        lengths = np.abs(legs).sum(axis=2)[:, None] + 1e-9
        done = (walked_m[..., None] - lengths.cumsum(axis=2)) / lengths + 1
        return self.waypoints[:, :1] + done.clip(0, 1) @ legs

    def places(self, t_s: float) -> tuple[Array, Array]:
        """Return plan points and directions, both (N, 2), with the corners rounded."""
        points = self.points(self.walked_m(t_s)[:, None] + _CORNER_M)
        return points.mean(axis=1), points[:, -1] - points[:, 0] + 1e-4


class Pedestrians:
    """The people of one town."""

    def __init__(self, town: Town, route: Route, traffic: Traffic) -> None:
        self._town, self._route, self._traffic = town, route, traffic
        self._per_epoch = int(town.rng("crowding").uniform(0.4, 0.7) * min(town.pitch_m, 90))
        self._walks = functools.lru_cache(maxsize=64)(self._plan_walks)
        self._around = functools.lru_cache(maxsize=2)(self._gather)

    def near(self, sight: Sight, t_s: float) -> Crowd:
        """Return the people who may be in sight."""
        camera, pitch_m = sight.camera, self._town.pitch_m
        # Walks keep to a junction's two streets, within three quarters of a block of it.
        ahead = camera.plan + 0.5 * REACH_M * camera.forward
        reach_m = 0.6 * REACH_M + 0.75 * pitch_m
        x, z = (range(math.ceil((v - reach_m) / pitch_m), int((v + reach_m) // pitch_m) + 1) for v in ahead)
        crowd, lengths_m = self._around(x, z, int(t_s // _EPOCH_S))
        walked_m = crowd.walked_m(t_s)
        crowd = crowd.take(np.flatnonzero((walked_m > 0) & (walked_m < lengths_m)))
        plan = crowd.points(crowd.walked_m(t_s)[:, None])[:, 0]
        return crowd.take(sight.may_see(self._town.to_world(plan), 1.5, REACH_M))

    def _gather(self, cells_x: range, cells_z: range, epoch: int) -> tuple[Crowd, Array]:
        epochs = range(epoch - _LONGEST_WALK_EPOCHS, epoch + 1)
        groups = [self._walks(x, z, e) for x in cells_x for z in cells_z for e in epochs]
        crowd = Crowd(*map(np.concatenate, zip(*(vars(g).values() for g in groups), strict=True)))
        return crowd, crowd.lengths_m()

    def _plan_walks(self, cell_x: int, cell_z: int, epoch: int) -> Crowd:
        """Return the walks that start round one junction during one epoch."""
        town, count = self._town, self._per_epoch
        rng = town.rng("walks", cell_x, cell_z, epoch)
        junction = np.array([cell_x, cell_z]) * town.pitch_m
        axis = rng.integers(2, size=count)
        side, end = 2 * rng.integers(2, size=(2, count)) - 1
        style, door, other_door, lane, pace, start = rng.random((6, count))
        nearest_m = town.frontage_m + DEEPEST_SETBACK_M + 2
        # Some go straight over the side street, some cross their own street, the rest stay put.
        goes_over, crosses = style < 0.4, style > 0.52
        first = end * (nearest_m + door * np.where(goes_over, 14, town.pitch_m / 2 - nearest_m))
        bay = np.rint((junction[axis] + first + end * 8) / PARKING_BAY_M) * PARKING_BAY_M
        middle = np.where(goes_over, 0, bay - junction[axis])
        last = np.where(goes_over, -end * (nearest_m + 14 * other_door), middle + end * (2 + 6 * other_door))
        last = np.clip(last, nearest_m - town.pitch_m, town.pitch_m - nearest_m)
        far_side = np.where(crosses, -side, side)
        pavement_m, indoors_m = town.crossing_m + 1.4 * (lane - 0.6), nearest_m - 0.5
        along = np.stack([first, first, middle, middle, last, last], axis=1)
        across = np.stack([side] * 3 + [far_side] * 3, axis=1) * pavement_m[:, None]
        across[:, 0], across[:, -1] = side * indoors_m, far_side * indoors_m

        group = ((epoch % 2**13) * 32 + cell_x % 32) * 32 + cell_z % 32
        crowd = Crowd(
            _IDS + group * _MOST_PER_EPOCH + np.arange(count),
            junction + on_street(axis[:, None], along, across),
            (epoch + start) * _EPOCH_S,
            1.05 + 0.65 * pace,
        )
        in_time = crowd.lengths_m() / crowd.speed_mps < _LONGEST_WALK_EPOCHS * _EPOCH_S
        return crowd.take(np.flatnonzero(in_time & self._is_safe(crowd, goes_over, crosses)))

    def _is_safe(self, crowd: Crowd, goes_over: Array, crosses: Array) -> Array:
        """Tell for each walk whether every vehicle misses it."""
        # Both kinds of crossing have the road's centre line halfway between waypoints 2 and 3.
        legs_m = np.abs(np.diff(crowd.waypoints, axis=1)).sum(axis=2)
        centre_line_m = legs_m[:, :2].sum(axis=1) + legs_m[:, 2] / 2
        walked_m = centre_line_m[:, None] + np.arange(-self._town.kerb_m, self._town.kerb_m, _CHECK_STEP_M)
        points = crowd.points(walked_m)
        t_s = crowd.start_s[:, None] + walked_m / crowd.speed_mps[:, None]
        ahead_m = 5.5 + 0.15 * self._town.traffic_mps
        hit = self._traffic.passing(points.reshape(-1, 2), t_s.ravel(), 1.6, ahead_m)[0]
        margin_m = 3.4 + 0.1 * self._town.cruise_mps
        gaps_m = np.linalg.norm(self._route.occupied(t_s) - points, axis=-1)
        safe = gaps_m.min(axis=(0, 2)) > margin_m
        safe[hit // walked_m.shape[1]] = False
        return safe | ~(goes_over | crosses)
