"""One painted frame, and the ground truth that follows from the surface seen at each pixel.

Every surface is flat, so its depth and its motion in the picture are each one small matrix.
"""

from dataclasses import dataclass

import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.quads import Layer, Quads
from genpd.scenes.raster import homographies
from genpd.scenes.town import Array

SKY_DEPTH_M = 1000.0
# Surfaces that are not quads. They index the tables below from the end.
BONNET, SKY, GROUND = -3, -2, -1
_BONNET_DEPTH_M = 1.2
_NEAREST_M = 0.05


@dataclass(frozen=True)
class Shot:
    """A frame.

    Attributes:
        camera: The camera.
        quads: What was painted.
        canvas: float32 (H, W, 4), RGB from 0 to 255 and a spare channel.
        shown: (H, W), the index of the quad at each pixel, or BONNET, SKY or GROUND. It is empty
            unless the shot was labelled.
    """

    camera: Camera
    quads: Quads
    canvas: Array
    shown: Array

    def instances(self) -> Array:
        """Return the id of the road user at each pixel, int32 (H, W)."""
        owners = self.quads.owner * (self.quads.layer == Layer.STANDING)
        return np.append(owners, [0, 0, 0]).astype(np.int32)[self.shown]

    def depth_m(self) -> Array:
        """Return the depth at each pixel, float32 (H, W)."""
        planes = self._from_pixels()[:, 2]
        planes[[BONNET, SKY]] = (0, 0, 1 / _BONNET_DEPTH_M), (0, 0, 0)
        return 1 / self._evaluate(planes).clip(1 / SKY_DEPTH_M, 1 / _NEAREST_M)

    def flow(self, quads: Quads, camera: Camera) -> Array:
        """Return each pixel's displacement, float32 (H, W, 2), given the same quads at another time."""
        moves = _surfaces(quads, camera) @ self._from_pixels()
        x, y, growth = (self._evaluate(moves[:, row]) for row in range(3))
        columns, rows = self._grid()
        behind = growth < 1e-3
        growth[behind] = 1e-3
        x[behind] += np.copysign(camera.size[0], x[behind])
        return np.stack([x / growth - columns, y / growth - rows], axis=-1)

    def _from_pixels(self) -> Array:
        matrices = _surfaces(self.quads, self.camera)
        matrices[np.abs(np.linalg.det(matrices)) < 1e-9] = np.eye(3)  # Edge on, so never shown.
        return np.linalg.inv(matrices)

    def _grid(self) -> tuple[Array, Array]:
        width, height = self.camera.size
        return np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]

    def _evaluate(self, planes: Array) -> Array:
        """Return a * column + b * row + c at each pixel, with its surface's (a, b, c)."""
        a, b, c = (values.take(self.shown, mode="wrap") for values in planes.T.astype(np.float32, order="C"))
        columns, rows = self._grid()
        return a * columns + b * rows + c


def bare_surfaces(camera: Camera) -> Array:
    """Return SKY or GROUND for each pixel, (H, W)."""
    width, height = camera.size
    a, b, c = np.linalg.inv(camera.projection)[1]
    horizon = -(a * np.arange(width) + c) / b
    return SKY + (np.arange(height)[:, None] > horizon + 0.01).astype(np.intp)


def _surfaces(quads: Quads, camera: Camera) -> Array:
    """Return matrices from each surface's own coordinates to pixels: quads, bonnet, sky, ground."""
    ground = homographies(np.array([[(1.0, 0, 0), (0, 0, 1), (0, 0, 0)]]), camera)
    return np.concatenate([homographies(quads.frame, camera), [np.eye(3), camera.projection], ground])
