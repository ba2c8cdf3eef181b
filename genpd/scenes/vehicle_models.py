"""Models of vehicles: each shape's outline, seen from the side, extruded into textured panels.

A model's own axes are right, up and forward, in metres, from the middle of its footprint. The inks
are paint, grey (glass, metal, plates) and lamps.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from genpd.scenes.textures import Sketch, Texture
from genpd.scenes.town import Array
from genpd.scenes.vehicle_shapes import SHAPES, Shape

_TEXELS_PER_M = 80
_PAINT = (0.92, 0.04, 0.0)
_SEAM = (0.45, 0.0, 0.0)
_RUBBER = (0.0, 0.05, 0.0)
_TRIM = (0.0, 0.13, 0.0)
_GLASS = (0.0, 0.14, 0.0)
_GLINT = (0.0, 0.25, 0.0)


@dataclass(frozen=True)
class Models:
    """Every shape's panels in common arrays.

    Attributes:
        counts: (S,) how many panels each shape has; they follow one another.
        extents: (S, 3) width, height and length.
        frame: (P, 3, 3) as in `Quads`, in the model's axes.
        normal: (P, 3) pointing outwards.
        texture: (P,) `Texture` objects.
        is_nose: (P,) whether the panel's lamps are headlights.
        is_side: (P,) whether the panel is on the left or right.
        lamp_heights: (S, 2) of the tail lights and the headlights.
    """

    counts: Array
    extents: Array
    frame: Array
    normal: Array
    texture: Array
    is_nose: Array
    is_side: Array
    lamp_heights: Array


@functools.cache
def models() -> Models:
    """Build every shape, once."""
    groups = [[*_cross_panels(shape), *_side_panels(shape)] for shape in SHAPES]
    frame, texture, kind = map(np.array, zip(*itertools.chain(*groups), strict=True))
    normal = np.cross(frame[:, 0], frame[:, 1])
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    extents = np.array([(s.width, *np.max(s.outline, axis=0)[::-1]) for s in SHAPES])
    lamps = np.array([(s.outline[1][1], s.outline[-2][1]) for s in SHAPES]) - 0.17
    counts = np.array([len(group) for group in groups])
    return Models(counts, extents, frame, normal, texture, kind == "N", kind == "S", lamps)


def _inset(shape: Shape, height: float) -> float:
    roof = max(y for _, y in shape.outline)
    return shape.lean * max(height - shape.waist, 0) / (roof - shape.waist)


def _cross_panels(shape: Shape) -> list[tuple[Array, Texture, str]]:
    panels = []
    middle = shape.outline[-1][0] / 2
    for kind, ends in zip(shape.panels, itertools.pairwise(shape.outline), strict=True):
        faces_back = ends[1][1] >= ends[0][1]
        (low_z, low_y), (high_z, high_y) = ends if faces_back else ends[::-1]
        side = 1 if faces_back else -1
        width = shape.width - 2 * _inset(shape, low_y)
        height = float(np.hypot(high_z - low_z, high_y - low_y))
        taper = _inset(shape, high_y) - _inset(shape, low_y)
        sketch = Sketch(width, height, _TEXELS_PER_M)
        if kind in "TN":
            _draw_end(sketch, width, height, is_nose=kind == "N")
        else:
            _draw_top(sketch, kind, width, height, taper)
        frame = [
            (side * width, 0, 0),
            (0, low_y - high_y, low_z - high_z),
            (-side * width / 2, high_y, high_z - middle),
        ]
        panels.append((np.array(frame, float), Texture(sketch.texels), kind))
    return panels


def _draw_top(sketch: Sketch, kind: str, width: float, height: float, taper: float) -> None:
    sketch.polygon([(0, 0), (width, 0), (width - taper, height), (taper, height)], _PAINT)
    if kind == "G":
        low, high, top = 0.1, taper + 0.11, height - 0.08
        outline = [(low, 0.1), (low + 0.08, 0.05), (high + 0.06, top), (high, top - 0.06)]
        left = [outline[1], outline[0], outline[3], outline[2]]
        sketch.polygon([*left, *((width - x, y) for x, y in reversed(left))], _GLASS)
        sketch.polygon([(low + 0.05, 0.3 * top), (width - high, top - 0.05), (high, top - 0.05)], _GLINT)
        for seat in (0.32, 0.68):
            sketch.oval(seat * width, 0.3 * height, 0.13, 0.2 * height, (0, 0.07, 0))
    elif kind == "D":
        for x in (taper + 0.08, width / 2, width - taper - 0.08):
            sketch.box(x - 0.01, 0, x + 0.01, height - 0.08, _SEAM)
        sketch.box(width / 2 + 0.06, 0.15, width / 2 + 0.24, 0.2, _TRIM)
        sketch.box(0.25, 0.5 * height, width - 0.25, 0.72 * height, (0.3, 0.25, 0))
    sketch.shade(_ROUNDED)


_ROUNDED = np.array([[0.72, 0.95, 1, 1.03, 1.05, 1.05, 1.03, 1, 0.95, 0.72]])


def _draw_end(sketch: Sketch, width: float, height: float, *, is_nose: bool) -> None:
    middle = width / 2
    for left in (0.03, width - 0.28):
        sketch.box(left, 0, left + 0.25, 0.4, _RUBBER)
    sketch.box(0.1, 0.17, width - 0.1, 0.4, _RUBBER)
    body = [(0.06, 0.25), (width - 0.06, 0.25), (width, 0.36), (width, height), (0, height), (0, 0.36)]
    sketch.polygon(body, _PAINT)
    sketch.box(0.12, 0.25, width - 0.12, 0.35, _TRIM)
    sketch.box(0, 0.5, width, 0.52, _SEAM)
    lamp = height - 0.17
    if is_nose:
        sketch.box(middle - 0.4, lamp - 0.1, middle + 0.4, lamp + 0.07, _RUBBER)
        sketch.box(middle - 0.4, lamp - 0.02, middle + 0.4, lamp, (0, 0.5, 0))
    for side in (-1, 1):
        x = middle + side * (middle - 0.25)
        sketch.oval(x, lamp, 0.235, 0.095, _TRIM)
        sketch.oval(x, lamp, 0.21, 0.072, (0, 0.05, 1))
    plate = 0.36 if is_nose else 0.57
    sketch.box(middle - 0.26, plate, middle + 0.26, plate + 0.12, (0, 0.95, 0))
    for letter in middle - 0.21 + 0.065 * np.array([0, 1, 2, 4, 5, 6]):
        sketch.box(letter, plate + 0.035, letter + 0.025, plate + 0.085, _TRIM)
    sketch.shade(np.array([[1.08], [0.92], [0.95], [0.72], [0.6]]) * _ROUNDED)


def _side_panels(shape: Shape) -> list[tuple[Array, Texture, str]]:
    length, roof = np.max(shape.outline, axis=0)
    texels = _draw_side(shape, length, roof)
    waist_row = round(len(texels) * (1 - shape.waist / roof))
    half = shape.width / 2
    parts = [
        (texels[:waist_row], half - shape.lean, roof, shape.waist),
        (texels[waist_row:], half, shape.waist, 0.0),
    ]
    return [
        (
            np.array([
                (0, 0, side * length),
                (side * (half - top_x), bottom - top, 0),
                (side * top_x, top, -side * length / 2),
            ]),
            Texture(part[:, ::side]),
            "S",
        )
        for side in (1, -1)
        for part, top_x, top, bottom in parts
    ]  # fmt: skip


def _draw_livery(sketch: Sketch, bottom: float, right: float, top: float) -> None:
    for rib in np.linspace(0.2, right, 5):
        sketch.box(rib, 0.4, rib + 0.012, top - 0.08, _SEAM)
    middle = (bottom + top) / 2
    sketch.box(0.35, middle - 0.3, right - 0.15, middle + 0.3, (0.1, 0.3, 0))
    sketch.oval(0.75, middle, 0.22, 0.22, (0, 0.9, 0))
    for index, letter in enumerate(np.arange(1.15, right - 0.45, 0.24)):
        sketch.box(letter, middle - 0.12, letter + 0.15, middle + 0.05 * (1 + index**2 % 3), (0, 0.9, 0))


def _draw_side(shape: Shape, length: float, roof: float) -> Array:
    sketch = Sketch(length, roof, _TEXELS_PER_M)
    sketch.polygon([(x, max(y, 0.25)) for x, y in shape.outline], _PAINT)
    sketch.box(0.5, 0.17, length - 0.5, 0.29, _TRIM)
    sketch.box(0.1, shape.waist - 0.24, length - 0.5, shape.waist - 0.22, (0.9, 0.25, 0))
    bottom, top = shape.glazing
    if shape.name == "truck":
        _draw_livery(sketch, shape.waist, shape.windows[0][0] - 0.55, roof)
    for left, right, top_left, top_right in shape.windows:
        sketch.polygon([(left, bottom), (right, bottom), (top_right, top), (top_left, top)], _GLASS)
        sketch.polygon([(left, bottom), (top_right, top), (top_left, top)], _GLINT)
        sketch.box(right + 0.04, 0.3, right + 0.05, min(bottom, shape.waist) - 0.04, _SEAM)
        sketch.box(left + 0.2, shape.waist - 0.15, left + 0.36, shape.waist - 0.12, _TRIM)
    sketch.box(0, shape.outline[1][1] - 0.24, 0.2, shape.outline[1][1] - 0.1, (0, 0.05, 1))
    nose = shape.outline[-2][1]
    sketch.box(length - 0.25, nose - 0.22, length, nose - 0.1, (0, 0.9, 0))
    sketch.shade(np.array([[1.06], [1.05], [1.04], [0.9], [0.8], [0.66]]))
    radius = shape.wheel
    for x in (0.19 * length, 0.81 * length):
        sketch.oval(x, radius + 0.08, radius + 0.06, radius, (0, 0.01, 0))
        for share, grey in ((1, 0.07), (0.64, 0.62), (0.52, 0.36), (0.18, 0.15)):
            sketch.oval(x, radius, share * radius, share * radius, (0, grey, 0))
    return sketch.texels
