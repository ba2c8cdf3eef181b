"""Buildings: a ring of boxes round every block, and their facades."""

import functools
import math

import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import LAMP_COLOUR, Light
from genpd.scenes.quads import Layer, Quads, fade_by
from genpd.scenes.sight import Sight
from genpd.scenes.textures import Sketch, Texture, noise
from genpd.scenes.town import Array, Town, lifted, pick, right_of

DEEPEST_SETBACK_M = 1.2
_REACH_M = 240.0
_LOT_M = 15.0
_FLOOR_M = 3.1
_SHOP_M = 3.8
_STYLES = 6
_FEWEST_FLOORS = 2
_WALLS = np.array([
    (0.66, 0.36, 0.27), (0.55, 0.3, 0.24), (0.84, 0.76, 0.6), (0.88, 0.85, 0.78), (0.62, 0.62, 0.62),
    (0.8, 0.64, 0.42), (0.6, 0.68, 0.72), (0.78, 0.58, 0.5), (0.47, 0.42, 0.38), (0.68, 0.72, 0.6),
])  # fmt: skip
_ACCENTS = np.array([(0.7, 0.16, 0.14), (0.12, 0.42, 0.3), (0.16, 0.32, 0.62), (0.85, 0.62, 0.2), (0.4, 0.5, 0.58)])


class Buildings:
    """The walls of one town."""

    def __init__(self, town: Town, light: Light) -> None:
        self._town, self._light = town, light
        self._block = functools.lru_cache(maxsize=96)(self._build_block)
        self._blocks = functools.lru_cache(maxsize=2)(self._join_blocks)

    def look(self, camera: Camera) -> tuple[Quads, Sight]:
        """Return the walls that a camera may see, and the lines of sight past them."""
        town = self._town
        span = math.ceil(_REACH_M / town.pitch_m)
        cells = np.indices((2 * span + 1,) * 2).reshape(2, -1).T - span
        cells += np.floor(camera.plan / town.pitch_m).astype(int)
        x, z = camera.level(town.to_world((cells + 0.5) * town.pitch_m))
        radius_m, half_view = 0.7 * town.pitch_m, 0.55 * camera.size[0] / camera.focal_px
        in_view = np.abs(x) < half_view * z + radius_m * math.hypot(1, half_view)
        near = cells[in_view & (np.hypot(x, z) < _REACH_M + radius_m)]
        walls, centres = self._blocks(tuple(map(tuple, near.tolist())))

        offsets = centres - camera.plan
        range_m = np.hypot(*offsets.T)
        rows = np.flatnonzero(range_m < _REACH_M)
        sight = Sight(camera, walls.frame[rows])
        rows = rows[sight.visible_walls]
        walls = walls.take(rows)
        walls.fade[:] = fade_by(range_m[rows], _REACH_M)
        # On a grid, the city-block distance orders boxes correctly where the straight one does not.
        walls.distance_m[:] = np.abs(offsets[rows]).sum(axis=1)
        return walls, sight

    def _join_blocks(self, cells: tuple[tuple[int, int], ...]) -> tuple[Quads, Array]:
        walls, centres = zip(*(self._block(*cell) for cell in cells), strict=True)
        return Quads.join(walls), np.concatenate(centres)

    def _build_block(self, cell_x: int, cell_z: int) -> tuple[Quads, Array]:
        """Return a block's walls, and the plan centre of the building that each belongs to."""
        town, light = self._town, self._light
        rng = town.rng("block", cell_x, cell_z)
        side_m = town.pitch_m - 2 * town.frontage_m
        count = round(side_m / _LOT_M)
        edges = town.frontage_m + np.linspace(0, side_m, count + 1)
        edges[1:-1] += rng.uniform(-1.8, 1.8, count - 1)
        lots = np.indices((count, count)).reshape(2, -1).T
        lots = lots[((lots == 0) | (lots == count - 1)).any(axis=1)]
        draws = rng.random((len(lots), 6))
        setback = DEEPEST_SETBACK_M * draws[:, :1]
        origin = np.array([cell_x, cell_z]) * town.pitch_m
        low = origin + edges[lots] + setback * (lots == 0)
        high = origin + edges[lots + 1] - setback * (lots == count - 1)
        corners = np.where([[0, 0], [1, 0], [1, 1], [0, 1]], high[:, None], low[:, None])
        start = town.to_world(corners)
        across = np.roll(start, -1, axis=1) - start

        floors = pick(np.arange(_FEWEST_FLOORS, town.tallest_floors + 1), draws[:, 1])
        styles = pick(np.arange(_STYLES), draws[:, 2])
        textures = [_facade(*key) for key in zip(styles.tolist(), floors.tolist(), strict=True)]
        height_m = (_height_m(floors) * (1 + 0.12 * draws[:, 3]))[:, None]
        frame = np.stack([lifted(across), lifted(0 * across, -height_m), lifted(start, height_m)], axis=2)
        lit = light.on(lifted(right_of(across) / np.linalg.norm(across, axis=2, keepdims=True)))
        accent = pick(_ACCENTS, draws[:, 5])[:, None]
        glow = light.lamps * (0.8 * LAMP_COLOUR + 0.15 * accent)
        wall = pick(_WALLS, draws[:, 4])[:, None] * lit
        base = 0.06 * light.horizon + 0 * lit
        colours = np.stack([wall, 0.85 * lit, accent * lit * (1 - light.lamps) + glow, base], axis=2)
        quads = Quads.of(frame, np.array(textures)[:, None], 0.94 * colours, Layer.WALL)
        return quads, np.repeat((low + high) / 2, 4, axis=0)


def _height_m(floors: Array | int) -> Array:
    return np.asarray(_SHOP_M + (floors - 1) * _FLOOR_M + 0.9)


@functools.cache
def _facade(style: int, floors: int) -> Texture:
    """Draw a facade. Its inks are the wall, pale trim and glass, and whatever glows at night."""
    rng = np.random.default_rng([style, floors])
    height = float(_height_m(floors))
    sketch = Sketch(_LOT_M, height, 26)
    sketch.box(0, 0, _LOT_M, height, (0.92, 0, 0))
    if style % 2 == 0:
        for course in np.arange(0, height, 0.45):
            sketch.box(0, course, _LOT_M, course + 0.02, (0.76, 0, 0))
    bays = 4 + style % 3
    bay = _LOT_M / bays
    half = bay * (0.42 if style == 5 else rng.uniform(0.19, 0.27))
    for floor in range(floors - 1):
        level = _SHOP_M + floor * _FLOOR_M
        if style % 3 != 2 or floor == 0:
            sketch.box(0, level - 0.14, _LOT_M, level, (0.55, 0, 0))
            sketch.box(0, level, _LOT_M, level + 0.16, (0.45, 0.5, 0))
        for index in range(bays):
            centre = (index + 0.5) * bay
            _window(sketch, rng, (centre - half, level + 0.85, centre + half, level + 2.6))
            if style == 1 and index % 2:
                sketch.box(centre - half - 0.4, level + 1.2, centre + half + 0.4, level + 1.26, _DARK)
                for bar in np.linspace(centre - half - 0.4, centre + half + 0.36, 10):
                    sketch.box(bar, level + 0.3, bar + 0.04, level + 1.2, _DARK)
    _ground_floor(sketch, rng)
    sketch.box(0, height - 0.55, _LOT_M, height - 0.35, (0.5, 0, 0))
    sketch.box(0, height - 0.35, _LOT_M, height, (0.4, 0.45, 0))
    sketch.box(0.1, 0, 0.2, height - 0.4, (0.35, 0.08, 0))
    sketch.shade(1 + 0.045 * _weathering()[style * 8 :][: round(height * 9)])
    sketch.shade(np.linspace(1.04, 0.88, 8)[:, None])
    return Texture(sketch.texels)


_DARK = (0.05, 0.08, 0.0)


@functools.cache
def _weathering() -> Array:
    return noise(2, (256, 144), 1.5, 0.7)


def _window(sketch: Sketch, rng: np.random.Generator, box: tuple[float, ...]) -> None:
    left, bottom, right, top = box
    sketch.box(left - 0.14, bottom - 0.24, right + 0.14, bottom - 0.1, (0.55, 0, 0))
    sketch.box(left - 0.1, bottom - 0.12, right + 0.1, top + 0.1, (0.1, 0.85, 0))
    glass, glow = rng.uniform(0.08, 0.3), rng.uniform(0.35, 0.7) * (rng.random() < 0.35)
    sketch.box(left, bottom, right, top, (0, glass, glow))
    sketch.polygon([(left, top), (right, top), (left, bottom + 0.4)], (0, glass + 0.09, glow))
    sketch.box(left, top - rng.uniform(0.05, 0.7), right, top, (0.05, rng.uniform(0.05, 0.5), glow))
    middle = (left + right) / 2
    sketch.box(middle - 0.025, bottom, middle + 0.025, top, (0.1, 0.7, 0))


def _ground_floor(sketch: Sketch, rng: np.random.Generator) -> None:
    sketch.box(0, 0, _LOT_M, 0.5, (0.5, 0.08, 0))
    for left in np.arange(3) * _LOT_M / 3 + 0.5:
        if rng.random() < 0.6:
            _window(sketch, rng, (left, 0.6, left + 2.6, 2.6))
            sketch.box(left - 0.2, 2.8, left + 4.2, 3.45, (0, 0.03, 0.85))
            for letter in left + 0.7 + 0.34 * np.flatnonzero(rng.random(8) < 0.8):
                sketch.box(letter, 2.98, letter + 0.22, 3.2 + 0.1 * rng.random(), (0, 0.9, 0.3))
        else:
            _window(sketch, rng, (left + 0.4, 1.1, left + 2.0, 2.8))
        sketch.box(left + 2.9, 0, left + 4.1, 2.5, (0.1, 0.7, 0))
        sketch.box(left + 3.0, 0, left + 4.0, 2.4, (0.2, 0.04, 0.1))
        sketch.box(left + 3.2, 1.2, left + 3.8, 2.2, (0, 0.22, 0.15))
