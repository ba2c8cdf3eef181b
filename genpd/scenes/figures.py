"""Turns a crowd into quads: jointed walking figures whose parts turn to face the camera."""

import functools

import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import Light
from genpd.scenes.pedestrians import REACH_M, Crowd
from genpd.scenes.quads import BLACK, Layer, Quads, fade_by, flat_frames, frames
from genpd.scenes.textures import Sketch, Texture, blob
from genpd.scenes.town import Array, Town, lifted, pick, right_of

_STRIDE_M = 1.45
_HIP_M, _SHOULDER_M = 0.92, 1.45
_THIGH_M, _SHIN_M, _ARM_M = 0.44, 0.48, 0.66
# The parts are two shins, two thighs, the torso, the head and two arms.
_SHINS, _THIGHS, _TORSO, _HEAD, _ARMS = slice(0, 2), slice(2, 4), 4, 5, slice(6, 8)
_WIDTHS_M = np.array([0.2, 0.2, 0.22, 0.22, 0.44, 0.23, 0.13, 0.13])
_ASIDE_M = np.array([-0.09, 0.09, -0.09, 0.09, 0, 0, -0.22, 0.22])
_OVERLAP = 1.14
_TOPS = np.array([
    (0.75, 0.14, 0.13), (0.14, 0.28, 0.62), (0.9, 0.9, 0.87), (0.13, 0.13, 0.15), (0.88, 0.68, 0.16),
    (0.2, 0.46, 0.3), (0.55, 0.42, 0.3), (0.8, 0.42, 0.55), (0.35, 0.6, 0.75), (0.9, 0.42, 0.12),
])  # fmt: skip
_TROUSERS = np.array([(0.14, 0.2, 0.36), (0.1, 0.1, 0.11), (0.24, 0.32, 0.48), (0.5, 0.44, 0.33)])
_SKINS = np.array([(0.92, 0.73, 0.6), (0.8, 0.6, 0.45), (0.6, 0.41, 0.28), (0.38, 0.25, 0.18)])
_HAIRS = np.array([(0.08, 0.06, 0.05), (0.25, 0.15, 0.08), (0.12, 0.09, 0.07), (0.6, 0.48, 0.25)])


def figure_quads(town: Town, light: Light, crowd: Crowd, camera: Camera, t_s: float) -> list[Quads]:
    """Return a crowd's quads, in an order that does not depend on the camera or the time."""
    plan, direction = crowd.places(t_s)
    foot, forward = town.poses(plan, direction)
    draws = town.draws(crowd.ids)
    scale = 0.9 + 0.18 * draws[:, :1]
    facing, right = camera.facing(foot), right_of(forward)
    away, sideways = (facing * forward).sum(axis=1), (facing * right).sum(axis=1)

    joints = _joints(crowd.walked_m(t_s) / scale[:, 0]) * scale[..., None]
    ground = joints[..., :1] * forward[:, None] + _ASIDE_M[:, None] * (right * scale)[:, None]
    top, bottom = lifted(foot[:, None] + ground, joints[..., 1])
    widths_m = _WIDTHS_M * scale
    widths_m[:, _TORSO] *= np.hypot(away, 0.66 * sideways)
    down = (bottom - top) * _OVERLAP
    screen_right = right_of(facing)[:, None]
    slant = (down[..., ::2] * screen_right).sum(axis=2)
    across = lifted(screen_right * -down[..., 1:2], slant)
    across *= (widths_m / np.hypot(slant, down[..., 1]))[..., None]

    lit = 0.92 * light.on_ground + 0.12 * light.lamps
    shirt, trousers, skin, hair = (
        lit * pick(choices, draws[:, column])
        for column, choices in enumerate((_TOPS, _TROUSERS, _SKINS, _HAIRS), start=1)
    )
    colours = np.zeros((len(foot), 8, 4, 3))
    colours[:, :, :3] = np.stack([shirt, trousers, skin], axis=1)[:, None]
    # The head's inks are hair, and its left and right halves: face or hair, by where it looks.
    face = np.clip(0.5 - 1.2 * away[:, None] + 1.2 * sideways[:, None] * (1, -1), 0, 1)[..., None]
    colours[:, _HEAD, 0] = hair
    colours[:, _HEAD, 1:3] = hair[:, None] + face * (skin - hair)[:, None]

    fade = fade_by(np.hypot(*(plan - camera.plan).T), REACH_M)
    within_m = 1e-3 * (_ASIDE_M * sideways[:, None] - 0.01 * np.arange(8))
    distance_m = np.abs(plan - camera.plan).sum(axis=1, keepdims=True) + within_m
    bodies = Quads.of(
        frames(across, down, (top + bottom) / 2), _textures(), colours, Layer.STANDING,
        fade=fade[:, None], distance_m=distance_m, owner=crowd.ids[:, None],
    )  # fmt: skip
    shadows = Quads.of(
        flat_frames(foot, forward, 0.9, 1.2), blob(2, 0.8), BLACK, Layer.ON_ROAD,
        opacity=0.45, fade=fade, owner=crowd.ids,
    )  # fmt: skip
    return [bodies, shadows]


def _joints(walked_m: Array) -> Array:
    """Return the top and bottom of each part as (forward, up) in metres, (2, N, 8, 2)."""
    phase = 2 * np.pi * walked_m[:, None] / _STRIDE_M + (0, np.pi)
    thigh = 0.08 + 0.4 * np.sin(phase)
    # The knee bends while its leg swings forward.
    shin = thigh - 0.08 - 0.85 * np.maximum(np.cos(phase + 0.5), 0) ** 2
    joints = np.zeros((2, len(phase), 8, 2))
    top, bottom = joints
    top[:, _THIGHS, 1] = _HIP_M
    bottom[:, _THIGHS] = top[:, _SHINS] = top[:, _THIGHS] + _THIGH_M * _hanging(thigh)
    bottom[:, _SHINS] = top[:, _SHINS] + _SHIN_M * _hanging(shin)
    top[:, _TORSO], bottom[:, _TORSO] = (0.03, _SHOULDER_M + 0.05), (0, _HIP_M - 0.04)
    top[:, _HEAD], bottom[:, _HEAD] = (0.05, 1.76), (0.04, 1.52)
    top[:, _ARMS] = (0.02, _SHOULDER_M - 0.04)
    bottom[:, _ARMS] = top[:, _ARMS] + _ARM_M / _OVERLAP * _hanging(0.05 - 0.36 * np.sin(phase))
    joints[..., 1] += 0.02 * np.cos(2 * phase[:, :1])
    return joints


def _hanging(angle: Array) -> Array:
    return np.stack([np.sin(angle), -np.cos(angle)], axis=-1)


@functools.cache
def _textures() -> Array:
    """Draw the parts on unit squares. The inks are shirt, trousers and skin."""
    shin, thigh, torso, head, arm = sketches = [Sketch(1, 1, 56) for _ in range(5)]
    shin.polygon([(0.14, 0.9), (0.5, 0.99), (0.86, 0.9), (0.74, 0.14), (0.26, 0.14)], (0, 1, 0))
    shin.oval(0.5, 0.11, 0.45, 0.08, (0, 0.15, 0.08))
    thigh.polygon([(0.06, 0.95), (0.94, 0.95), (0.82, 0.1), (0.5, 0.02), (0.18, 0.1)], (0, 1, 0))
    torso.box(0.4, 0.85, 0.6, 0.99, (0, 0, 0.85))
    torso.box(0.13, 0.03, 0.87, 0.25, (0, 1, 0))
    half = [(0.1, 0.17), (0.14, 0.42), (0.03, 0.76), (0.12, 0.87), (0.38, 0.92), (0.5, 0.87)]
    torso.polygon([*half, *((1 - x, y) for x, y in reversed(half))], (1, 0, 0))
    head.oval(0.5, 0.55, 0.44, 0.42, (1, 0, 0))
    half = [(0.5, 0.74), (0.24, 0.7), (0.13, 0.45), (0.22, 0.17), (0.4, 0.04), (0.5, 0.03)]
    head.polygon(half, (0, 1, 0))
    head.polygon([(1 - x, y) for x, y in half], (0, 0, 1))
    for eye in (0.34, 0.66):
        head.oval(eye, 0.52, 0.06, 0.03, (1, 0, 0))
    arm.oval(0.5, 0.12, 0.3, 0.1, (0, 0, 1))
    arm.polygon([(0.06, 0.9), (0.5, 0.99), (0.94, 0.9), (0.8, 0.2), (0.2, 0.2)], (0.85, 0, 0))
    for sketch in sketches:
        sketch.shade(np.array([[0.8, 1.0, 1.0, 0.9, 0.68]]))
    return np.array([Texture(sketch.texels) for sketch in sketches])[[0, 0, 1, 1, 2, 3, 4, 4]]
