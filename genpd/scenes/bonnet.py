"""The vehicle's own bonnet, which some cameras see at the bottom of the picture."""

import functools

import numpy as np

from genpd.scenes.light import Light
from genpd.scenes.town import Array, Town

_SHARE_OF_SEEDS = 0.4


class Bonnet:
    """A glossy curved panel that never moves in the picture; on most seeds it has no height."""

    def __init__(self, town: Town, light: Light, may_show: bool = True) -> None:
        rng = town.rng("bonnet")
        self._height_share = rng.uniform(0.07, 0.18) * (rng.random() < _SHARE_OF_SEEDS and may_show)
        self._droop = rng.uniform(0.25, 0.9)
        self._middle = rng.uniform(-0.15, 0.15)
        self._paint = rng.uniform(0.08, 0.55) * rng.uniform(0.6, 1.2, 3) ** 0.7 * light.on_ground
        self._sky = light.horizon
        self._layers = functools.lru_cache(maxsize=2)(self._draw)

    def paint(self, canvas: Array) -> Array:
        """Paint over a canvas (H, W, 4); return which pixels of its last rows are covered."""
        colour, keep = self._layers(canvas.shape[1], canvas.shape[0])
        rows = canvas[len(canvas) - len(keep) :]
        rows *= keep
        rows += colour
        return keep[..., 0] < 0.5

    def _draw(self, width: int, height: int) -> tuple[Array, Array]:
        tall_px = self._height_share * height
        rise_px = np.arange(np.ceil(tall_px))[::-1, None] + 0.5
        x = (np.arange(width) + 0.5) / width * 2 - 1 - self._middle
        inside_px = tall_px * (1 - self._droop * np.abs(x) ** 2.4) - rise_px
        cover = np.clip(inside_px + 0.5, 0, 1)[..., None]
        inside = np.maximum(inside_px, 0) / max(tall_px, 1)
        crease = np.abs(x) - 0.35 - 0.3 * inside
        shade = 0.95 - 0.35 * inside - 5 * crease * np.exp(-np.square(crease / 0.04))
        gloss = 0.08 + 0.3 * np.exp(-5 * inside)
        rgb = shade[..., None] * self._paint + gloss[..., None] * self._sky
        colour = np.pad(255 * rgb * cover, ((0, 0), (0, 0), (0, 1)))
        return colour.astype(np.float32), np.repeat(1 - cover, 4, axis=2).astype(np.float32)
