"""Trees, street lamps and signs along the kerb, drawn as upright pictures that face the camera."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import LAMP_COLOUR, Light
from genpd.scenes.quads import BLACK, Layer, Quads, fade_by, first_ink, flat_frames, frames
from genpd.scenes.sight import Sight
from genpd.scenes.textures import Sketch, Texture, blob, noise
from genpd.scenes.town import PARKING_BAY_M, Array, Town, lifted, right_of

_REACH_M = 135.0
_SHADOW_REACH_M = 55.0
_TREES = 4
_LAMP, _FIRST_SIGN = _TREES, _TREES + 1
_SIZES_M = np.array([(4.6, 7.0)] * _TREES + [(0.9, 6.2), (0.9, 3.0), (0.9, 3.0)])
_INKS = np.array(
    [[(0.2, 0.36, 0.13), (0.3, 0.23, 0.17), (0.42, 0.42, 0.1)]] * _TREES
    + [[(0.3, 0.32, 0.33), (0.9, 0.9, 0.9), sign] for sign in [(0.9,) * 3, (0.8, 0.1, 0.1), (0.1, 0.3, 0.75)]]
)


@dataclass(frozen=True)
class Props:
    """N pieces of furniture: their plan points (N, 2), kinds (N,) and random draws (N, 8)."""

    plan: Array
    kind: Array
    draws: Array


class Furniture:
    """The street furniture of one town."""

    def __init__(self, town: Town, light: Light) -> None:
        self._town, self._light = town, light
        self._around = functools.lru_cache(maxsize=2)(self._find_around)

    def near(self, sight: Sight) -> Props:
        """Return the props that may be in sight, or cast a shadow that is."""
        props, world = self._around(*np.rint(sight.camera.plan / self._town.pitch_m).tolist())
        rows = sight.may_see(world, 8.0, _REACH_M)
        return Props(props.plan[rows], props.kind[rows], props.draws[rows])

    def quads(self, props: Props, camera: Camera) -> list[Quads]:
        """Return the props' quads, in an order that does not depend on the camera."""
        light, kind = self._light, props.kind
        foot = self._town.to_world(props.plan)
        is_tree, is_lamp = kind < _TREES, kind == _LAMP
        width_m, height_m = (_SIZES_M[kind] * (1 - 0.3 * props.draws[:, 2:4] * is_tree[:, None])).T
        across = right_of(camera.facing(foot))
        range_m = np.hypot(*(props.plan - camera.plan).T)
        distance_m = np.abs(props.plan - camera.plan).sum(axis=1)
        fade = fade_by(range_m, _REACH_M)
        colours = np.zeros((len(kind), 4, 3))
        colours[:, :3] = _INKS[kind] * light.on_ground
        colours[is_tree, 2] *= 0.3 + 0.9 * props.draws[is_tree, 4:5] ** 2
        colours[is_lamp, 2] += light.lamps * LAMP_COLOUR
        frame = frames(lifted(across * width_m[:, None]), lifted(0 * foot, -height_m), lifted(foot, height_m / 2))
        batches = [Quads.of(frame, _textures()[kind], colours, Layer.STANDING, fade=fade, distance_m=distance_m)]
        north = np.array([[0.0, 1.0]])
        if light.shadow > 0.1:
            cast = foot[is_tree] - 0.6 * height_m[is_tree, None] * light.sun[::2] / light.sun[1]
            batches.append(Quads.of(
                flat_frames(cast, north, width_m[is_tree], width_m[is_tree]), _dapple(), BLACK,
                Layer.ON_ROAD, opacity=light.shadow, fade=fade_by(range_m[is_tree], _SHADOW_REACH_M),
            ))  # fmt: skip
        if light.lamps:
            glow = first_ink(light.lamps * LAMP_COLOUR)
            halo = frames(lifted(2.4 * across[is_lamp]), np.array([0, -2.4, 0]), lifted(foot[is_lamp], 5.85))
            batches.append(Quads.of(
                halo, blob(2, 1.3), 0.6 * glow, Layer.STANDING, opacity=0.0, fade=fade[is_lamp],
                distance_m=distance_m[is_lamp] - 1e-3,
            ))  # fmt: skip
            batches.append(Quads.of(
                flat_frames(foot[is_lamp], north, 13.0, 13.0), blob(2, 1.0), 0.2 * light.lamps * glow,
                Layer.ON_ROAD, opacity=0.0, fade=fade_by(range_m[is_lamp], _SHADOW_REACH_M),
                distance_m=1.0,
            ))  # fmt: skip
        return batches

    def _find_around(self, cell_x: float, cell_z: float) -> tuple[Props, Array]:
        town = self._town
        near = np.array([cell_x, cell_z]) * town.pitch_m
        keys, centre, direction, junction_m = town.kerbside(near, _REACH_M + town.pitch_m / 2, 2 * PARKING_BAY_M)
        draws = town.draws(keys)
        # Lamps stand at every third place, staggered between the two sides.
        is_lamp = (keys // 1024 + keys % 2) % 3 == 0
        is_tree = draws[:, 0] < town.tree_share
        sign = _FIRST_SIGN + (draws[:, 1] < 0.5)
        kind = np.select([is_lamp, is_tree], [_LAMP, (draws[:, 1] * _TREES).astype(int)], sign)
        keep = (is_lamp | is_tree | (draws[:, 5] < 0.2)) & (junction_m > town.crossing_m + 4)
        plan = (centre + right_of(direction) * (town.kerb_m + 0.6) + 1.2 * direction)[keep]
        return Props(plan, kind[keep], draws[keep]), town.to_world(plan)


@functools.cache
def _textures() -> Array:
    lamp = Sketch(0.9, 6.2, 60)
    lamp.polygon([(0.37, 0), (0.53, 0), (0.49, 5.7), (0.41, 5.7)], (0.9, 0, 0))
    lamp.box(0.34, 0, 0.56, 0.9, (0.7, 0, 0))
    lamp.polygon([(0.33, 5.6), (0.57, 5.6), (0.68, 6.0), (0.22, 6.0)], (0, 0, 0.9))
    lamp.polygon([(0.14, 6.0), (0.76, 6.0), (0.45, 6.17)], (0.7, 0, 0))
    round_sign, square_sign = Sketch(0.9, 3.0, 80), Sketch(0.9, 3.0, 80)
    for sign in (round_sign, square_sign):
        sign.box(0.42, 0, 0.48, 2.6, (1, 0.25, 0))
    round_sign.oval(0.45, 2.6, 0.34, 0.34, (0, 0, 1))
    round_sign.oval(0.45, 2.6, 0.24, 0.24, (0, 1, 0))
    round_sign.box(0.32, 2.55, 0.58, 2.65, (0.3, 0, 0))
    square_sign.box(0.14, 2.3, 0.76, 2.92, (0, 0, 1))
    square_sign.polygon([(0.23, 2.39), (0.67, 2.39), (0.45, 2.83)], (0, 1, 0))
    sketches = [*map(_tree, range(_TREES)), lamp, round_sign, square_sign]
    return np.array([Texture(sketch.texels) for sketch in sketches])


def _tree(variant: int) -> Sketch:
    """Draw a tree. Its inks are leaves, bark, and the light on the leaves."""
    rng = np.random.default_rng(variant)
    sketch = Sketch(4.6, 7.0, 44)
    sketch.polygon([(2.1, 0), (2.5, 0), (2.42, 0.6), (2.37, 4), (2.23, 4), (2.17, 0.6)], (0, 0.9, 0))
    sketch.polygon([(2.34, 0), (2.5, 0), (2.42, 0.6), (2.37, 4), (2.32, 4)], (0, 0.6, 0))
    for tip in (1.2, 1.9, 3.3):
        sketch.polygon([(2.3, 2.1), (2.3, 2.45), (tip, 4.0)], (0, 0.7, 0))
    sketch.oval(2.3, 4.8, 1.35, 1.5, (0.45, 0, 0))
    for _ in range(34):
        angle, radius = rng.uniform(0, 2 * np.pi), rng.random() ** 0.4
        clump = np.array([2.3 + 1.5 * radius * np.cos(angle), 4.75 + 1.5 * radius * np.sin(angle)])
        for dx, dy in rng.normal(0, 0.27, (22, 2)).clip(-0.55, 0.55):
            sunny = np.clip(0.4 + 0.9 * dy + 0.14 * (clump[1] - 4.75) + rng.normal(0, 0.12), 0, 1)
            sketch.oval(clump[0] + dx, clump[1] + dy, 0.13, 0.09, (0.45 + 0.55 * sunny, 0, 0.8 * sunny**2))
    return sketch


@functools.cache
def _dapple() -> Texture:
    ramp = np.linspace(-1, 1, 64) ** 2
    leaves = 3.2 * (0.72 - np.sqrt(ramp + ramp[:, None])) + 0.55 * noise(3, (64, 64), 5.0, 0.3)
    cover = np.clip(leaves + 0.5, 0, 1) * np.clip(6 * (1 - np.sqrt(ramp + ramp[:, None])), 0, 1)
    return Texture(cv2.merge([np.rint(255 * cover).astype(np.uint8)] * 4))
