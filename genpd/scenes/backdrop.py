"""The sky and the ground, which fill the picture before anything is painted on it.

Markings are functions of the place on the street plan, averaged over each pixel's footprint there,
so they stay sharp close by and do not shimmer far away.
"""

import functools
import math

import cv2
import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.light import LAMP_COLOUR, Light
from genpd.scenes.textures import noise
from genpd.scenes.town import PARKING_WIDTH_M, Array, Town, wrapped

_FARTHEST_M = 1500.0
_SKY_STEP_PX = 4
_CLOUD_TEXELS = 256
_GRAIN_TEXELS = 256
# Each layer of road grain: the size of a texel in metres, and its contrast.
_GRAINS = ((0.022, 0.05), (0.11, 0.04), (0.6, 0.045))
_CORNER_RADIUS_M = 3.0
_SLAB_M = 1.1
_ZEBRA_HALF_WIDTH_M = 1.6


class Backdrop:
    """One seed's sky and road surface."""

    def __init__(self, town: Town, light: Light) -> None:
        self._town, self._light = town, light
        rng = town.rng("backdrop")
        self._cloud_shift = rng.uniform(0, _CLOUD_TEXELS)
        self._grain = rng.uniform(0.7, 1.6)
        self._dash_m = rng.uniform(6, 10)
        asphalt = rng.uniform(0.24, 0.42) * rng.uniform(0.97, 1.03, 3)
        paving = rng.uniform(0.48, 0.6) * np.array([rng.uniform(1.0, 1.12), 1.0, rng.uniform(0.88, 1)])
        paint = np.array([0.85, 0.85, 0.85 if rng.random() < 0.8 else 0.4]) * rng.uniform(0.8, 1)
        surfaces = np.array([asphalt, paving - asphalt, paint - asphalt]) * light.on_ground
        self._ground_colours = _colour_matrix([*surfaces, light.horizon, np.zeros(3)])
        sky = [light.zenith - light.horizon, light.cloud - light.horizon]
        self._sky_colours = _colour_matrix([*sky, light.horizon])

    def paint(self, camera: Camera) -> Array:
        """Return a float32 (H, W, 4) canvas: RGB from 0 to 255, and a spare channel."""
        width, height = camera.size
        to_ray = np.linalg.inv(camera.projection)
        horizon = -(to_ray[1, 0] * np.array([0, width]) + to_ray[1, 2]) / to_ray[1, 1]
        split = int(np.clip(horizon.min() - 1, 0, height))
        canvas = np.empty((height, width, 4), np.float32)
        if split > 0:
            canvas[:split] = self._sky(to_ray, width, split)
        if split < height:
            rays = _rays(to_ray, np.arange(width), np.arange(split, height))
            cv2.transform(self._ground(camera, *rays), self._ground_colours, canvas[split:])
        return canvas

    def _sky(self, to_ray: Array, width: int, height: int) -> Array:
        columns, rows = (
            (np.arange(math.ceil(count / _SKY_STEP_PX)) + 0.5) * _SKY_STEP_PX - 0.5 for count in (width, height)
        )
        x, y, z = _rays(to_ray, columns, rows)
        length = np.sqrt(x * x + y * y + z * z)
        rise = np.maximum(y / length, 0)
        spread = 42 / (length * (rise + 0.22))
        cloud = _tiled(_clouds(), x * spread + self._cloud_shift, z * spread)
        cloud = np.clip(0.45 * cloud + self._light.cloud_cover - 0.5, 0, 1) * np.minimum(6 * rise, 0.9)
        blue = (1 - np.exp(-3.5 * rise)) * (1 - cloud)
        colour = cv2.transform(cv2.merge([blue, cloud]), self._sky_colours)
        return cv2.resize(colour, None, fx=_SKY_STEP_PX, fy=_SKY_STEP_PX)[:height, :width]

    def _ground(self, camera: Camera, x: Array, y: Array, z: Array) -> Array:
        """Return how much asphalt, paving, paint and haze each ray shows, (H, W, 4)."""
        eye_m = float(camera.eye[1])
        depth = -eye_m / np.minimum(y, -eye_m / _FARTHEST_M)
        x, z = x * depth, z * depth
        gain = self._grain_gain(camera, x, z, depth)
        if self._light.lamps:
            gain *= 1 + self._light.lamps**2 * _headlight(camera, x, z)
        x, z = self._town.to_plan_offsets(camera.plan, x, z)
        paving, paint, wear = self._surface(camera.plan, x, z)
        haze = np.minimum(self._light.haze(depth) + depth * (0.3 / _FARTHEST_M), 1)
        gain *= wear * (1 - haze)
        return cv2.merge([gain, gain * paving, gain * paint, haze])

    def _grain_gain(self, camera: Camera, x: Array, z: Array, depth: Array) -> Array:
        gain = np.ones_like(x)
        row_step_m = depth[:, depth.shape[1] // 2, None] ** 2 / float(camera.focal_px * camera.eye[1])
        for texel_m, contrast in _GRAINS:
            # A layer fades out where one row of pixels would step over its bumps.
            weight = self._grain * contrast * np.clip(1.3 - row_step_m / (3.5 * texel_m), 0, 1)
            first = int(np.count_nonzero(weight == 0))
            if first < len(x):
                start_x, start_z = (camera.eye[::2] / texel_m % _GRAIN_TEXELS).tolist()
                u, v = x[first:] * (1 / texel_m) + start_x, z[first:] * (1 / texel_m) + start_z
                gain[first:] += weight[first:] * _tiled(_grain(), u, v)
        return gain

    def _surface(self, origin: Array, x: Array, z: Array) -> tuple[Array, Array, Array]:
        """Return the shares of paving and of paint, and the darkening by joints and tyres."""
        town = self._town
        blur_x, blur_z = _footprint(x), _footprint(z)
        start_x, start_z = (origin % town.pitch_m).tolist()
        x = np.abs(wrapped(x + start_x, town.pitch_m))
        z = np.abs(wrapped(z + start_z, town.pitch_m))
        # Streets are symmetric, so all that matters is the distance from the nearer centre line,
        # and the distance along that street from the junction.
        across, along = np.minimum(x, z), np.maximum(x, z)
        swap = (x < z) * (blur_x - blur_z)
        blur_across, blur_along = blur_z + swap, blur_x - swap

        corner = town.kerb_m + _CORNER_RADIUS_M
        past_kerb = _CORNER_RADIUS_M - cv2.magnitude(np.maximum(corner - across, 0), np.maximum(corner - along, 0))
        paving = _step(past_kerb, blur_across)
        joints = _stripes(along, _SLAB_M, 0.05, blur_along) + _stripes(across, _SLAB_M, 0.05, blur_across)
        wear = 1 - 0.3 * paving * joints - 0.45 * _band(past_kerb, 0.2, blur_across)
        wear += 0.25 * _band(past_kerb - 0.24, 0.26, blur_across)
        wear += 0.045 * (1 - paving) * np.cos(across * (2 * math.tau / town.lane_m)) / (1 + blur_across)

        dashes = _stripes(along, self._dash_m, 0.4 * self._dash_m, blur_along)
        lines = _band(across - (town.kerb_m - PARKING_WIDTH_M), 0.12, blur_across)
        lines += dashes * _band(across - (town.lanes - 1) * town.lane_m, 0.15, blur_across)
        if town.lanes > 1:
            lines += _band(across - 0.15, 0.12, blur_across)
        lines *= _step(along - town.stop_line_m, blur_along)
        zebra = _band(along - town.crossing_m, 2 * _ZEBRA_HALF_WIDTH_M, blur_along)
        zebra *= _stripes(across, 1.0, 0.5, blur_across) * _step(-0.4 - past_kerb, blur_across)
        return paving, lines + zebra, wear


def _colour_matrix(colours: list[Array]) -> Array:
    return 255 * np.pad(np.array(colours).T, ((0, 1), (0, 0)))


def _rays(to_ray: Array, columns: Array, rows: Array) -> list[Array]:
    """Return the x, y and z, each float32 (rows, columns), of rays that reach a depth of 1."""
    return [(a * columns).astype(np.float32) + (b * rows + c).astype(np.float32)[:, None] for a, b, c in to_ray]


def _headlight(camera: Camera, x: Array, z: Array) -> Array:
    sine, cosine = camera.forward.tolist()
    ahead = x * sine + z * cosine
    aside = (x * cosine - z * sine) / (1.0 + 0.25 * np.abs(ahead))
    return 1.9 * float(LAMP_COLOUR[1]) / ((1 + aside * aside) * (1 + np.square((ahead - 7) / 10)))


def _footprint(coordinate: Array) -> Array:
    """Return the stretch of a coordinate that each pixel averages over."""
    steps = (
        cv2.Sobel(coordinate, -1, dx, 1 - dx, ksize=1, scale=0.7, borderType=cv2.BORDER_REPLICATE) for dx in (0, 1)
    )
    return cv2.magnitude(*steps) + 0.004


def _step(offset: Array, blur: Array) -> Array:
    return (offset / blur + 0.5).clip(0, 1)


def _band(offset: Array, width: float, blur: Array) -> Array:
    overlap = (0.5 * (blur + width) - np.abs(offset)).clip(0, width)
    return np.minimum(overlap / blur, 1)


def _stripes(offset: Array, period: float, width: float, blur: Array) -> Array:
    mean = width / period
    resolved = (2 - blur * (2.2 / period)).clip(0, 1)
    return mean + resolved * (_band(wrapped(offset, period), width, blur) - mean)


def _tiled(tile: Array, u: Array, v: Array) -> Array:
    # Wrapping here is several times faster than OpenCV's wrapping border.
    period = len(tile) - 1
    u, v = (value - period * np.floor(value * (1 / period)) for value in (u, v))
    return cv2.remap(tile, u, v, cv2.INTER_LINEAR)


@functools.cache
def _grain() -> Array:
    return np.pad(noise(0, (_GRAIN_TEXELS, _GRAIN_TEXELS), 4.0, 0.5), (0, 1), mode="wrap")


@functools.cache
def _clouds() -> Array:
    return np.pad(noise(1, (_CLOUD_TEXELS, _CLOUD_TEXELS), 4.0, 1.3), (0, 1), mode="wrap")
