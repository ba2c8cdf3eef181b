"""The camera on its vehicle: lens, mounting and shake."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genpd.scenes.route import Route
from genpd.scenes.town import Array, Town, lifted, right_of

_TONES = 96
_DIFFERENCE_S = 0.2
AHEAD_OF_AXLE_M = 1.2


@dataclass(frozen=True)
class Camera:
    """A pinhole camera at one instant.

    Attributes:
        plan: Its place on the street plan, (2,).
        eye: Its place in the world, (3,).
        forward: The unit ground vector that it looks along, (2,).
        projection: (3, 3); takes an offset from `eye` to (column, row, 1) times depth.
        focal_px: The focal length.
        size: The picture's width and height.
    """

    plan: Array
    eye: Array
    forward: Array
    projection: Array
    focal_px: float
    size: tuple[int, int]

    def level(self, ground: Array) -> tuple[Array, Array]:
        """Return how far world ground points (..., 2) lie to the right and ahead, in metres."""
        offset = ground - self.eye[::2]
        return offset @ right_of(self.forward), offset @ self.forward

    def facing(self, ground: Array) -> Array:
        """Return unit ground vectors from the camera to world ground points (..., 2)."""
        offset = ground - self.eye[::2]
        return offset / (np.hypot(offset[..., :1], offset[..., 1:]) + 1e-9)


class Mount(NamedTuple):
    """A level camera that looks straight ahead: the angle across its picture's longer side, and its height."""

    field_of_view_deg: float
    height_m: float


class Pose(NamedTuple):
    """The middle of a vehicle's rear axle, and its motion. Axes are ROS's: x is the world's z, and y points left."""

    x_m: float
    y_m: float
    yaw_rad: float
    speed_mps: float = 0.0
    yaw_rate_rps: float = 0.0


class CameraRig:
    """Carries a camera on a sprung body, along a route or at any pose. Without a `mount`, the seed decides it."""

    def __init__(self, town: Town, route: Route, mount: Mount | None = None) -> None:
        self._town, self._route = town, route
        rng = town.rng("camera")
        self._half_view = math.tan(math.radians(rng.uniform(52, 100)) / 2)
        self._height_m = 1.2 + 0.9 * rng.random() ** 2
        self._mounting = np.radians([rng.uniform(-3.5, 4.0), rng.normal(0, 0.5), rng.normal(0, 1)])
        if mount:
            self._half_view = math.tan(math.radians(mount.field_of_view_deg) / 2)
            self._height_m, self._mounting = mount.height_m, np.zeros(3)

        # The road excites every frequency; the suspension rings at one and passes little above it.
        hertz = np.sort(rng.uniform(0.3**0.5, 3.0, (4, _TONES)) ** 2)
        ratio = hertz / rng.uniform(1.0, 2.5, (4, 1))
        ringing = ratio**0.5 / np.hypot(1 - ratio**2, 2 * rng.uniform(0.12, 0.3) * ratio)
        weights = ringing + rng.uniform(0.04, 0.22)
        pitch_rms = math.radians(math.exp(rng.uniform(math.log(0.035), math.log(0.28))))
        # Pitch, roll and yaw in radians, then heave in metres.
        rms = pitch_rms * np.array([1.0, rng.uniform(0.4, 1.0), rng.uniform(0.1, 0.3), 2.0])
        self._amplitudes = weights * (rms / np.sqrt((weights**2).sum(axis=1) / 2))[:, None]
        self._rates = math.tau * hertz
        self._phases = rng.uniform(0, math.tau, hertz.shape)
        self._lean_per_mps2 = np.radians(rng.uniform(0.1, 0.3)) * np.array([1.0, 1.5])

    def at(self, t_s: float, size: tuple[int, int], pose: Pose | None = None) -> Camera:
        """Return the camera at a time: on the route, or on a vehicle at `pose`."""
        distance_m = self._route.distance_m(t_s + _DIFFERENCE_S * np.array([-1.0, 0.0, 1.0]))
        before_mps, after_mps = np.diff(distance_m) / _DIFFERENCE_S
        speed_mps = pose.speed_mps if pose else (before_mps + after_mps) / 2
        plan, heading, turn_rate = self._at_pose(pose) if pose else self._on_route(distance_m)

        roughness = 1 + 0.45 * math.sin(distance_m[1] / 17) * math.sin(distance_m[1] / 7.3)
        strength = roughness * 1.7 * speed_mps / (speed_mps + 7.0)
        shake = strength * (self._amplitudes * np.sin(self._rates * t_s + self._phases)).sum(axis=1)
        pitch, roll, yaw = self._mounting + shake[:3]
        pitch -= self._lean_per_mps2[0] * (after_mps - before_mps) / _DIFFERENCE_S
        roll += self._lean_per_mps2[1] * turn_rate * speed_mps
        yaw += heading

        width, height = size
        focal_px = max(size) / 2 / self._half_view
        lens = np.array([[focal_px, 0, (width - 1) / 2], [0, -focal_px, (height - 1) / 2], [0, 0, 1]])
        rotation = _rotation(0, 1, roll) @ _rotation(2, 1, pitch) @ _rotation(0, 2, yaw)
        eye = lifted(self._town.to_world(plan), self._height_m + shake[3])
        forward = np.array([math.sin(yaw), math.cos(yaw)])
        return Camera(plan, eye, forward, lens @ rotation, focal_px, size)

    def _on_route(self, distance_m: Array) -> tuple[Array, float, float]:
        """Return the camera's plan point, heading and rate of turn, from the distances just before, at and after."""
        plans, directions = self._route.place(distance_m)
        plans = plans + AHEAD_OF_AXLE_M * directions
        forwards = self._town.poses(plans, directions)[1]
        return plans[1], math.atan2(*forwards[1]), float(right_of(forwards[0]) @ forwards[2]) / (2 * _DIFFERENCE_S)

    def _at_pose(self, pose: Pose) -> tuple[Array, float, float]:
        heading = -pose.yaw_rad
        ground = np.array([-pose.y_m, pose.x_m]) + AHEAD_OF_AXLE_M * np.array([math.sin(heading), math.cos(heading)])
        return self._town.to_plan(ground), heading, -pose.yaw_rate_rps


def _rotation(first: int, second: int, angle: float) -> Array:
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = math.cos(angle)
    matrix[second, first] = math.sin(angle)
    matrix[first, second] = -math.sin(angle)
    return matrix
