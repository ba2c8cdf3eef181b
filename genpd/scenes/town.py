"""The street plan: an endless square grid, gently bent.

Everything is laid out in *plan* coordinates (x, z), where streets run along whole multiples of the
block pitch. `Town.to_world` bends the plan, which is what makes the roads curve. In the world, x
points right, y up and z forward; a heading of 0 looks along z and grows to the right.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

PARKING_WIDTH_M = 2.3
PARKING_BAY_M = 6.6
_DRAW_ROWS = 4096
_DRAW_COLUMNS = 8


class Town:
    """The dimensions, speeds and crowding that one seed's streets share."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        rng = self.rng("town")
        self.cruise_mps = 5.0 + 19.0 * rng.random() ** 1.7
        self.lanes = 2 if rng.random() < 0.1 + self.cruise_mps / 30 else 1
        self.lane_m = rng.uniform(3.1, 3.8)
        self.kerb_m = self.lanes * self.lane_m + PARKING_WIDTH_M
        self.frontage_m = self.kerb_m + rng.uniform(3.2, 5.5 + 0.25 * self.cruise_mps)
        self.crossing_m = self.kerb_m + 2.4
        self.stop_line_m = self.crossing_m + 2.6
        self.pitch_m = 42.0 + 2 * self.frontage_m + self.cruise_mps * rng.uniform(1.5, 4.5)
        self.traffic_mps = min(self.cruise_mps, 15.0) * rng.uniform(0.8, 1.15) + 1.5
        self.traffic_share = rng.uniform(0.45, 0.85)
        self.parked_share = rng.uniform(0.1, 0.5)
        self.tree_share = rng.uniform(0.1, 0.85)
        self.tallest_floors = int(rng.integers(3, 7))
        self._bend_wavenumbers = (2 * math.pi / rng.uniform(260, 520, 2)).tolist()
        self._bend_slope = rng.uniform(0.02, 0.2)
        self._draws = rng.random((_DRAW_ROWS, _DRAW_COLUMNS))

    def rng(self, purpose: str, *place: int) -> np.random.Generator:
        """Return a generator that depends only on the seed, a purpose and whole-number indices."""
        words = [int.from_bytes(purpose.encode()), self.seed, *place]
        return np.random.default_rng([word % 2**64 for word in words])

    def draws(self, keys: Array) -> Array:
        """Return eight fixed numbers in [0, 1) for each whole-number key: (...) -> (..., 8)."""
        mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        return self._draws[(mixed >> np.uint64(40)).astype(np.intp) % _DRAW_ROWS]

    def to_world(self, plan: Array) -> Array:
        """Bend plan points (..., 2) into world points (..., 2)."""
        x = plan[..., 0] + self._bend(0, plan[..., 1])
        return np.stack([x, plan[..., 1] + self._bend(1, x)], axis=-1)

    def to_plan(self, world: Array) -> Array:
        """Unbend world points (..., 2) into plan points (..., 2)."""
        z = world[..., 1] - self._bend(1, world[..., 0])
        return np.stack([world[..., 0] - self._bend(0, z), z], axis=-1)

    def to_plan_offsets(self, origin: Array, dx: Array, dz: Array) -> tuple[Array, Array]:
        """Unbend world offsets from a plan point, keeping float32 precise however far it lies."""
        origin_x = float(self.to_world(origin)[0])
        dz = dz - self._bend_change(1, origin_x, dx)
        return dx - self._bend_change(0, float(origin[1]), dz), dz

    def poses(self, plan: Array, direction: Array) -> tuple[Array, Array]:
        """Return world positions and unit forward vectors for plan ones, all (..., 2)."""
        behind, ahead = self.to_world(np.stack([plan - 0.5 * direction, plan + 0.5 * direction]))
        forward = ahead - behind
        return (ahead + behind) / 2, forward / np.hypot(forward[..., :1], forward[..., 1:])

    def kerbside(self, near: Array, reach_m: float, step_m: float) -> tuple[Array, ...]:
        """List evenly spaced places on both sides of the streets round a plan point.

        Returns:
            For each place: a stable key below 2**28, the plan point on the centre line (N, 2), the
            direction of the traffic on that side (N, 2), and the distance to the nearest junction.
        """
        streets = math.ceil(reach_m / self.pitch_m - 0.5)
        steps = math.ceil(reach_m / step_m)
        axis, side, street, step = np.indices((2, 2, 2 * streets + 1, 2 * steps + 1)).reshape(4, -1)
        street = street - streets + np.rint(near / self.pitch_m).astype(int)[1 - axis]
        step = step - steps + np.rint(near / step_m).astype(int)[axis]
        along = (step + 0.5) * step_m
        key = (((step % 2**18) * 256 + street % 256) * 2 + axis) * 2 + side
        centre = on_street(axis, along, street * self.pitch_m)
        direction = on_street(axis, 2.0 * side - 1, 0.0 * side)
        return key, centre, direction, np.abs(wrapped(along, self.pitch_m))

    def _bend(self, axis: int, along: Array) -> Array:
        wavenumber = self._bend_wavenumbers[axis]
        return self._bend_slope / wavenumber * np.sin(wavenumber * along)

    def _bend_change(self, axis: int, start: float, offset: Array) -> Array:
        wavenumber = self._bend_wavenumbers[axis]
        phase = wavenumber * start % math.tau
        change = np.sin(wavenumber * offset + phase) - math.sin(phase)
        return float(self._bend_slope / wavenumber) * change


def on_street(axis: Array, along: Array, across: Array) -> Array:
    """Return plan points (..., 2) on streets that run along x (axis 0) or z (axis 1)."""
    return np.stack([np.where(axis, across, along), np.where(axis, along, across)], axis=-1)


def right_of(forward: Array) -> Array:
    """Turn ground vectors (..., 2) a quarter turn to the right."""
    return forward[..., ::-1] * (1.0, -1.0)


def wrapped(value: Array, period: float) -> Array:
    """Return the signed distance to the nearest multiple of `period`."""
    return value - period * np.rint(value * (1 / period))


def lifted(ground: Array, height_m: Array | float = 0.0) -> Array:
    """Turn ground points or vectors (..., 2) into spatial ones (..., 3)."""
    points = np.empty((*ground.shape[:-1], 3))
    points[..., ::2] = ground
    points[..., 1] = height_m
    return points


def pick(choices: Array, draw: Array) -> Array:
    """Choose a row of `choices` for each number in [0, 1)."""
    return choices[(draw * len(choices)).astype(int)]
