"""The camera on its vehicle: lens, mounting and shake."""

import math
from dataclasses import dataclass

import numpy as np

from genpd.scenes.route import Route
from genpd.scenes.town import Array, Town, lifted, right_of

_TONES = 96
_DIFFERENCE_S = 0.2
_AHEAD_OF_AXLE_M = 1.2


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


class CameraRig:
    """Carries a camera along a route on a sprung body."""

    def __init__(self, town: Town, route: Route) -> None:
        self._town, self._route = town, route
        rng = town.rng("camera")
        self._half_view = math.tan(math.radians(rng.uniform(52, 100)) / 2)
        self._height_m = 1.2 + 0.9 * rng.random() ** 2
        self._mounting = np.radians([rng.uniform(-3.5, 4.0), rng.normal(0, 0.5), rng.normal(0, 1)])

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

    def at(self, t_s: float, size: tuple[int, int]) -> Camera:
        """Return the camera at a time."""
        distance_m = self._route.distance_m(t_s + _DIFFERENCE_S * np.array([-1.0, 0.0, 1.0]))
        plans, directions = self._route.place(distance_m)
        plans = plans + _AHEAD_OF_AXLE_M * directions
        forwards = self._town.poses(plans, directions)[1]
        before_mps, after_mps = np.diff(distance_m) / _DIFFERENCE_S
        speed_mps = (before_mps + after_mps) / 2
        turn_rate = float(right_of(forwards[0]) @ forwards[2]) / (2 * _DIFFERENCE_S)

        roughness = 1 + 0.45 * math.sin(distance_m[1] / 17) * math.sin(distance_m[1] / 7.3)
        strength = roughness * 1.7 * speed_mps / (speed_mps + 7.0)
        shake = strength * (self._amplitudes * np.sin(self._rates * t_s + self._phases)).sum(axis=1)
        pitch, roll, yaw = self._mounting + shake[:3]
        pitch -= self._lean_per_mps2[0] * (after_mps - before_mps) / _DIFFERENCE_S
        roll += self._lean_per_mps2[1] * turn_rate * speed_mps
        yaw += math.atan2(*forwards[1])

        width, height = size
        focal_px = max(size) / 2 / self._half_view
        lens = np.array([[focal_px, 0, (width - 1) / 2], [0, -focal_px, (height - 1) / 2], [0, 0, 1]])
        rotation = _rotation(0, 1, roll) @ _rotation(2, 1, pitch) @ _rotation(0, 2, yaw)
        eye = lifted(self._town.to_world(plans[1]), self._height_m + shake[3])
        forward = np.array([math.sin(yaw), math.cos(yaw)])
        return Camera(plans[1], eye, forward, lens @ rotation, focal_px, size)


def _rotation(first: int, second: int, angle: float) -> Array:
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = math.cos(angle)
    matrix[second, first] = math.sin(angle)
    matrix[first, second] = -math.sin(angle)
    return matrix
