"""A ring of far rooftops that closes the view down long streets. Like the sky, it travels with the camera."""

import functools

import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import Light
from genpd.scenes.quads import Layer, Quads, first_ink, frames
from genpd.scenes.textures import Sketch, Texture
from genpd.scenes.town import lifted, right_of

_PANELS = 12
_RADIUS_M = 700.0
_HEIGHT_M = 44.0
_WIDTH_M = 2 * _RADIUS_M * np.tan(np.pi / _PANELS)
_BEARINGS = 2 * np.pi * np.arange(_PANELS) / _PANELS
_OUTWARD = np.stack([np.sin(_BEARINGS), np.cos(_BEARINGS)], axis=1)


def skyline_quads(light: Light, camera: Camera) -> Quads:
    """Return the ring round a camera."""
    centres = lifted(camera.eye[::2] + _RADIUS_M * _OUTWARD, _HEIGHT_M / 2)
    frame = frames(lifted(_WIDTH_M * right_of(_OUTWARD)), np.array([0, -_HEIGHT_M, 0]), centres)
    colours = first_ink(0.3 * light.on_ground + 0.35 * light.horizon)
    return Quads.of(frame, _rooftops(), colours, Layer.WALL, distance_m=_RADIUS_M)


@functools.cache
def _rooftops() -> Texture:
    rng = np.random.default_rng(0)
    sketch = Sketch(_WIDTH_M, _HEIGHT_M, 2)
    sketch.box(0, 0, _WIDTH_M, 12, (0.7, 0, 0))
    for height in np.sort(12 + (_HEIGHT_M - 14) * rng.random(44) ** 2.5)[::-1]:
        left = rng.uniform(0, _WIDTH_M - 12)
        sketch.box(left, 0, left + rng.uniform(10, 24), height, (rng.uniform(0.55, 1), 0, 0))
    return Texture(sketch.texels)
