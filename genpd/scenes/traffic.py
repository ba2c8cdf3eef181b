"""Which vehicles are where: moving streams, parked rows and the one being followed.

Every lane carries platoons at one steady speed, one platoon to a block. Those along x and those
along z reach the junctions in turn, so they never meet. A vehicle that would ever come too close to
the camera's route is left out altogether.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from genpd.scenes.route import Route
from genpd.scenes.sight import Sight
from genpd.scenes.town import PARKING_BAY_M, PARKING_WIDTH_M, Array, Town, on_street, right_of

REACH_M = 120.0
LEAD_ID = 1
_PARKED_IDS = 1 << 28
_MOVING_IDS = 2 << 28
_PARKED_REACH_M = 95.0
_SPACING_M = 13.0
_HALF_LENGTH_M = 5.0
_HALF_WIDTH_M = 1.25
_EPOCH_S = 30.0
_FORESIGHT_S = 150.0


@dataclass(frozen=True)
class Fleet:
    """N vehicles.

    Attributes:
        ids: (N,) stable ids.
        start: (N, 2) plan points at time 0.
        direction: (N, 2) unit plan vectors.
        speed_mps: (N,) 0 for a parked vehicle, and for the leader, which follows the route.
        reach_m: (N,) the distance by which each has faded out.
    """

    ids: Array
    start: Array
    direction: Array
    speed_mps: Array
    reach_m: Array


class Traffic:
    """The vehicles of one town."""

    def __init__(self, town: Town, route: Route) -> None:
        self._town, self._route = town, route
        clearance_m = 2 * ((town.lanes - 0.5) * town.lane_m + _HALF_LENGTH_M + _HALF_WIDTH_M)
        self._platoon = min(int((town.pitch_m / 2 - clearance_m) / _SPACING_M) + 1, 4)
        self._in_the_way = functools.lru_cache(maxsize=4)(self._find_in_the_way)
        self._parked = functools.lru_cache(maxsize=2)(self._find_parked)
        self._moving = functools.lru_cache(maxsize=2)(self._find_moving)

    def near(self, sight: Sight, t_s: float) -> Fleet:
        """Return the vehicles that may be in sight."""
        cell = np.rint(sight.camera.plan / self._town.pitch_m).astype(int).tolist()
        cycle = round(t_s * self._town.traffic_mps / self._town.pitch_m)
        groups = [self._parked(*cell), self._moving(*cell, cycle, int(t_s // _EPOCH_S))]
        if self._route.has_lead:
            groups.append((np.array([LEAD_ID]), np.zeros((1, 2)), np.ones((1, 2)), np.zeros(1)))
        ids, start, direction, speed_mps = map(np.concatenate, zip(*groups, strict=True))
        reach_m = np.where(ids // _PARKED_IDS == 1, _PARKED_REACH_M, REACH_M)
        plan = self.places(Fleet(ids, start, direction, speed_mps, reach_m), t_s)[0]
        rows = sight.may_see(self._town.to_world(plan), _HALF_LENGTH_M + 1, REACH_M)
        return Fleet(ids[rows], start[rows], direction[rows], speed_mps[rows], reach_m[rows])

    def places(self, fleet: Fleet, t_s: float) -> tuple[Array, Array, Array]:
        """Return plan points (N, 2), directions (N, 2) and how hard each brakes, from 0 to 1."""
        plan = fleet.start + fleet.direction * (fleet.speed_mps * t_s)[:, None]
        direction, braking = fleet.direction.copy(), np.zeros(len(plan))
        if len(plan) and fleet.ids[-1] == LEAD_ID:
            distance_m = self._route.lead_distance_m(t_s + np.array([-0.5, 0.0, 0.5]))
            plan[-1:], direction[-1:] = self._route.place(distance_m[1:2])
            before_m, after_m = np.diff(distance_m)
            braking[-1] = min(max(8 * (before_m - after_m) - 1, 1 - 4 * after_m, 0), 1)
        return plan, direction, braking

    def passing(self, plan: Array, t_s: Array, aside_m: float, ahead_m: float) -> tuple[Array, Array]:
        """Find the moving vehicles whose centres are close to plan points (N, 2) at times (N,).

        Returns:
            For every encounter, the index of the point and the id of the vehicle.
        """
        town = self._town
        street = np.rint(plan / town.pitch_m).astype(int)
        offsets = (plan - street * town.pitch_m)[:, ::-1] * (-1, 1)
        lanes = np.arange(-town.lanes, town.lanes)
        point, axis, lane = np.nonzero(np.abs(offsets[..., None] - (lanes + 0.5) * town.lane_m) < aside_m)
        lane = lanes[lane]
        progress_m = np.sign(lane + 0.5) * plan[point, axis] - town.traffic_mps * t_s[point]
        ranks = np.arange(self._platoon)[:, None]
        blocks = (progress_m - ranks * _SPACING_M) / town.pitch_m - axis / 2
        rank, hit = np.nonzero(np.abs(blocks - np.rint(blocks)) * town.pitch_m < ahead_m)
        point, axis, block = point[hit], axis[hit], np.rint(blocks[rank, hit]).astype(int)
        ids = _moving_ids(axis, street[point, 1 - axis], lane[hit], block, rank)
        exists = town.draws(ids)[:, 0] < town.traffic_share
        return point[exists], ids[exists]

    def _find_in_the_way(self, epoch: int) -> Array:
        t_s = epoch * _EPOCH_S + np.arange(-_FORESIGHT_S, _FORESIGHT_S + _EPOCH_S, 0.125)
        points = self._route.occupied(t_s)
        ahead_m = _HALF_LENGTH_M + 2.5 + 0.35 * self._town.traffic_mps
        times_s = np.tile(t_s, len(points))
        return np.unique(self.passing(points.reshape(-1, 2), times_s, 2.7, ahead_m)[1])

    def _find_moving(self, cell_x: int, cell_z: int, cycle: int, epoch: int) -> tuple[Array, ...]:
        town = self._town
        streets = math.ceil(REACH_M / town.pitch_m)
        blocks = streets + 2
        shape = 2, 2 * streets + 1, 2 * town.lanes, 2 * blocks + 1, self._platoon
        axis, street, lane, block, rank = np.indices(shape).reshape(5, -1)
        cell = np.array([cell_x, cell_z])
        lane = lane - town.lanes
        sign = np.where(lane < 0, -1, 1)
        street = street - streets + cell[1 - axis]
        block = block - blocks + sign * cell[axis] - cycle
        ids = _moving_ids(axis, street, lane, block, rank)
        draws = town.draws(ids)
        along_m = sign * ((block + axis / 2) * town.pitch_m + rank * _SPACING_M)
        direction = on_street(axis, 1.0 * sign, 0.0 * sign)
        aside_m = np.abs(lane + 0.5) * town.lane_m + 0.3 * (draws[:, 1] - 0.5)
        start = on_street(axis, along_m, street * town.pitch_m) + right_of(direction) * aside_m[:, None]
        keep = (draws[:, 0] < town.traffic_share) & ~np.isin(ids, self._in_the_way(epoch))
        return ids[keep], start[keep], direction[keep], np.full(keep.sum(), town.traffic_mps)

    def _find_parked(self, cell_x: int, cell_z: int) -> tuple[Array, ...]:
        town = self._town
        near = np.array([cell_x, cell_z]) * town.pitch_m
        keys, centre, direction, junction_m = town.kerbside(near, _PARKED_REACH_M + town.pitch_m / 2, PARKING_BAY_M)
        ids = _PARKED_IDS + keys
        draws = town.draws(ids)
        aside_m = town.kerb_m - PARKING_WIDTH_M / 2 + 0.2 * draws[:, 1:2]
        start = centre + right_of(direction) * aside_m
        keep = (draws[:, 0] < town.parked_share) & (junction_m > town.crossing_m + 8)
        return ids[keep], start[keep], direction[keep], np.zeros(keep.sum())


def _moving_ids(axis: Array, street: Array, lane: Array, block: Array, rank: Array) -> Array:
    return _MOVING_IDS + ((((block % 2**15) * 256 + street % 256) * 4 + lane % 4) * 4 + rank) * 2 + axis
