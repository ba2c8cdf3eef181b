"""Textures, drawn in code, and their band-limited reductions.

A texture holds no colours. Its four channels are the amounts of three *inks* and the coverage, and
each quad says what the inks look like. So a small library serves every paint, light and seed.
"""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from genpd.scenes.town import Array

Ink = tuple[float, float, float]

BORDER = 3
_SUBPIXEL_BITS = 4
_BLUR_TEXELS = 0.55


class Texture:
    """A uint8 (H, W, 4) picture whose inks are premultiplied by its coverage."""

    def __init__(self, texels: Array) -> None:
        self.size = texels.shape[1], texels.shape[0]
        self.pyramid = [np.ascontiguousarray(texels)]
        while min(texels.shape[:2]) >= 8:
            half = texels.shape[1] // 2, texels.shape[0] // 2
            texels = cv2.resize(texels, half, interpolation=cv2.INTER_AREA)
            self.pyramid.append(texels)


@functools.lru_cache(maxsize=1500)
def reduced(texture: Texture, width: int, height: int) -> Array:
    """Return a texture filtered down to a size, with `BORDER` texels added all round.

    The first texel of the border repeats the edge, so that quads which meet leave no crack. The rest
    are clear, which antialiases the outline.
    """
    source = next(level for level in reversed(texture.pyramid) if level.shape[1] >= width and level.shape[0] >= height)
    texels = cv2.resize(source, (width, height), interpolation=cv2.INTER_AREA)
    texels = cv2.copyMakeBorder(texels, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    clear = BORDER - 1
    texels = cv2.copyMakeBorder(texels, clear, clear, clear, clear, cv2.BORDER_CONSTANT)
    return cv2.GaussianBlur(texels, (3, 3), _BLUR_TEXELS)


class Sketch:
    """A texture being drawn, in the drawer's own units, with y pointing up."""

    def __init__(self, width: float, height: float, texels_per_unit: float) -> None:
        shape = max(round(height * texels_per_unit), 4), max(round(width * texels_per_unit), 4)
        self.texels: Array = np.zeros((*shape, 4), np.uint8)
        self._scale = np.array([shape[1] / width, -shape[0] / height])
        self._origin = np.array([-0.5, shape[0] - 0.5])

    def polygon(self, points: Sequence[Sequence[float]] | Array, ink: Ink) -> None:
        """Fill a polygon."""
        fixed = (np.asarray(points) * self._scale + self._origin) * 2**_SUBPIXEL_BITS
        colour = [255.0 * amount for amount in (*ink, 1)]
        cv2.fillPoly(self.texels, [np.rint(fixed).astype(np.int32)], colour, shift=_SUBPIXEL_BITS)

    def box(self, left: float, bottom: float, right: float, top: float, ink: Ink) -> None:
        """Fill a rectangle."""
        self.polygon([(left, bottom), (right, bottom), (right, top), (left, top)], ink)

    def oval(self, x: float, y: float, radius_x: float, radius_y: float, ink: Ink) -> None:
        """Fill an ellipse."""
        self.polygon(_CIRCLE * (radius_x, radius_y) + (x, y), ink)

    def shade(self, gain: Array) -> None:
        """Multiply the inks by a map, which is stretched over the whole sketch."""
        gain = cv2.resize(gain.astype(np.float32), self.texels.shape[1::-1])
        self.texels = cv2.multiply(self.texels, cv2.merge([gain, gain, gain, np.ones_like(gain)]), dtype=cv2.CV_8U)


_ANGLES = np.linspace(0, 2 * np.pi, 28, endpoint=False)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


def noise(seed: int, shape: tuple[int, int], smallest: float, slope: float) -> Array:
    """Return tiling float32 noise of unit variance.

    Args:
        seed: Chooses the pattern.
        shape: Rows and columns.
        smallest: The shortest wavelength of note, in texels.
        slope: 0 for white noise; the larger, the more that long wavelengths dominate.
    """
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    frequency[0, 0] = 1e3
    spectrum = np.fft.rfft2(np.random.default_rng(seed).standard_normal(shape))
    field = np.fft.irfft2(spectrum * np.exp(-((frequency * smallest) ** 2)) / frequency**slope, shape)
    return (field / field.std()).astype(np.float32)


@functools.cache
def blob(squareness: float, softness: float) -> Texture:
    """Return a soft patch of the first ink, for shadows and glows; a squareness of 2 is round."""
    ramp = np.abs(np.linspace(-1, 1, 48)) ** squareness
    inside = np.clip((1 - (ramp + ramp[:, None]) ** (1 / squareness)) / softness, 0, 1)
    amount = np.rint(255 * inside**2 * (3 - 2 * inside)).astype(np.uint8)
    return Texture(amount[..., None] * np.array([1, 0, 0, 1], np.uint8))
