"""Turns a fleet into quads: bodies, shadows and the glow of lamps."""

import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import Light
from genpd.scenes.quads import BLACK, Layer, Quads, centres_of, fade_by, first_ink, flat_frames, frames
from genpd.scenes.textures import blob
from genpd.scenes.town import Array, Town, lifted, pick, right_of, wrapped
from genpd.scenes.traffic import LEAD_ID, Fleet, Traffic
from genpd.scenes.vehicle_models import models
from genpd.scenes.vehicle_shapes import SHAPES

# Indices into SHAPES, repeated by how common each is. The last two do not fit a parking bay.
_MIX = np.array([0] * 6 + [1] * 5 + [2] * 4 + [3] * 2 + [4, 5])
_SMALL_SHARE = 1 - 2 / len(_MIX)
_PAINTS = np.array([
    (0.92, 0.92, 0.9), (0.88, 0.88, 0.9), (0.64, 0.66, 0.69), (0.36, 0.38, 0.41), (0.1, 0.1, 0.12),
    (0.72, 0.1, 0.09), (0.45, 0.08, 0.12), (0.1, 0.22, 0.55), (0.25, 0.48, 0.75), (0.12, 0.36, 0.26),
    (0.92, 0.72, 0.12), (0.7, 0.62, 0.48), (0.85, 0.38, 0.1),
])  # fmt: skip
_LONGEST_CHAIN = 3
_RED = np.array([1.0, 0.1, 0.07])
_WHITE = np.array([1.0, 0.97, 0.86])


class Vehicles:
    """Draws the traffic of one town."""

    def __init__(self, town: Town, light: Light, traffic: Traffic) -> None:
        self._town, self._light, self._traffic = town, light, traffic

    def classes(self, fleet: Fleet) -> dict[int, str]:
        """Return each vehicle's class by its id."""
        names = [SHAPES[shape].name for shape in self._shapes(fleet)]
        return dict(zip(fleet.ids.tolist(), names, strict=True))

    def quads(self, fleet: Fleet, camera: Camera, t_s: float) -> list[Quads]:
        """Return a fleet's quads, in an order that does not depend on the camera or the time."""
        light, built, shapes = self._light, models(), self._shapes(fleet)
        plan, direction, braking = self._traffic.places(fleet, t_s)
        centre, forward = self._town.poses(plan, direction)
        fade = fade_by(np.hypot(*(plan - camera.plan).T), fleet.reach_m)
        width, height, length = built.extents[shapes].T
        distance_m = _painting_distances(plan - camera.plan, direction, width, length)
        lamps = light.lamps * _is_driven(fleet)
        tail = np.maximum(0.65 * lamps, braking)

        counts = built.counts[shapes]
        car = np.repeat(np.arange(len(shapes)), counts)
        panel = np.arange(len(car)) + (np.cumsum(built.counts)[shapes] - np.cumsum(counts))[car]
        axes = np.stack([lifted(right_of(forward)), lifted(0 * forward, 1), lifted(forward)], axis=1)
        frame = built.frame[panel] @ axes[car]
        frame[:, 2] += lifted(centre)[car]
        lit = light.on((built.normal[panel, None] @ axes[car])[:, 0])
        red = _RED * (0.55 * lit + 0.85 * tail[car, None])
        white = _WHITE * (0.85 * lit + lamps[car, None])
        paint = pick(_PAINTS, self._town.draws(fleet.ids)[:, 3])[car] * lit
        sheen = light.horizon * (0.03 + 0.1 * built.normal[panel, 1:2] ** 2)
        lamp = np.where(built.is_nose[panel, None], white, red)
        colours = np.stack([0.92 * paint, lit * (0.86, 0.9, 0.96), lamp, sheen], axis=1)
        # Within a body, far panels go first and the sides last.
        middle = centres_of(frame) - camera.eye
        within = 1e-6 * np.abs(middle).sum(axis=1) * ~built.is_side[panel]
        bodies = Quads.of(
            frame, built.texture[panel], colours, Layer.STANDING,
            fade=fade[car], distance_m=distance_m[car] + within, owner=fleet.ids[car],
        )  # fmt: skip

        cast = centre - 0.35 * light.shadow * height[:, None] * light.sun[::2] / light.sun[1]
        shadows = Quads.of(
            flat_frames(cast, forward, width + 1.2, length + 1.5), blob(6, 0.36), BLACK,
            Layer.ON_ROAD, opacity=0.78, fade=fade, owner=fleet.ids,
        )  # fmt: skip
        if not light.lamps:
            return [bodies, shadows]

        # One glow for each lamp at the end that faces the camera, dimming as it turns away.
        facing = camera.facing(centre)
        away = (facing * forward).sum(axis=1)
        end = centre - np.sign(away)[:, None] * forward * length[:, None] / 2
        pair = np.array([-1, 1])[:, None, None] * right_of(forward) * (width[:, None] / 2 - 0.25)
        spots = lifted(end + pair, built.lamp_heights[shapes, (away < 0).astype(int)])
        glow = np.where(away[:, None] < 0, 0.8 * _WHITE * lamps[:, None], 0.6 * _RED * tail[:, None])
        glows = Quads.of(
            frames(lifted(1.2 * right_of(facing)), np.array([0, -1.0, 0]), spots), blob(2, 1.3),
            first_ink(glow), Layer.STANDING, opacity=0.0, fade=fade * away**2 * _is_driven(fleet),
            distance_m=distance_m - 1e-3, owner=fleet.ids,
        )  # fmt: skip
        return [bodies, shadows, glows]

    def _shapes(self, fleet: Fleet) -> Array:
        share = np.where(fleet.speed_mps > 0, 1.0, _SMALL_SHARE)
        return pick(_MIX, self._town.draws(fleet.ids)[:, 2] * share)


def _painting_distances(offset: Array, direction: Array, width_m: Array, length_m: Array) -> Array:
    """Return city-block distances (N,), raised where a long vehicle hides one whose centre is nearer."""
    half = (np.abs(direction) * length_m[:, None] + np.abs(right_of(direction)) * width_m[:, None]) / 2
    low, high = offset - half, offset + half
    # beyond[i, j, axis]: a gap along that axis parts i from j, and the camera is on j's side of it.
    beyond = (low[:, None] > np.maximum(high, 0)) | (high[:, None] < np.minimum(low, 0))
    behind = beyond.any(axis=2) & ~beyond.any(axis=2).T
    distance_m = np.abs(offset).sum(axis=1)
    bearing = np.arctan2(*offset.T)
    spread = (half * np.abs(offset[:, ::-1])).sum(axis=1) / (offset**2).sum(axis=1)
    behind &= np.abs(wrapped(bearing[:, None] - bearing, 2 * np.pi)) < spread[:, None] + spread
    for _ in range(_LONGEST_CHAIN):
        distance_m = np.maximum(distance_m, (behind * (distance_m + 0.01)).max(axis=1, initial=0))
    return distance_m


def _is_driven(fleet: Fleet) -> Array:
    return (fleet.speed_mps > 0) | (fleet.ids == LEAD_ID)
