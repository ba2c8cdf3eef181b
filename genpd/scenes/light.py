"""The time of day: colours of the sun, the sky and the haze, all RGB with 1 for white."""

import math

import numpy as np

from genpd.scenes.town import Array, Town

# Ambient light, sunlight, zenith, horizon and cloud.
_PALETTES = {
    "day": [(0.66, 0.69, 0.76), (0.52, 0.47, 0.36), (0.24, 0.46, 0.84), (0.74, 0.83, 0.92), (1, 1, 1)],
    "overcast": [(0.8, 0.81, 0.83), (0.1, 0.1, 0.09), (0.6, 0.65, 0.72), (0.8, 0.82, 0.84), (0.9,) * 3],
    "dusk": [(0.44, 0.42, 0.5), (0.55, 0.3, 0.12), (0.2, 0.26, 0.5), (0.86, 0.62, 0.48), (0.9, 0.6, 0.55)],
    "night": [(0.34, 0.32, 0.33), (0.04, 0.04, 0.06), (0.02, 0.03, 0.08), (0.1, 0.1, 0.15), (0.12,) * 3],
}  # fmt: skip
_SHARES = (0.48, 0.2, 0.16, 0.16)
_LAMPS = {"dusk": 0.55, "night": 1.0}
LAMP_COLOUR = np.array([1.0, 0.84, 0.56])


class Light:
    """One seed's lighting.

    Attributes:
        lamps: How brightly lamps and windows shine, from 0 by day to 1 at night.
        shadow: How much of the ground's light a cast shadow removes.
        sun: The unit vector towards the sun, (3,).
    """

    def __init__(self, town: Town) -> None:
        rng = town.rng("light")
        name = str(rng.choice(list(_PALETTES), p=_SHARES))
        colours = np.array(_PALETTES[name]) * rng.uniform(0.9, 1.08) * rng.uniform(0.97, 1.03, 3)
        self._ambient, self._sunlight, self.zenith, self.horizon, self.cloud = colours
        self.lamps = _LAMPS.get(name, 0.0)
        self.shadow = 0.85 * float(self._sunlight.mean())
        self.cloud_cover = rng.uniform(0.3, 1.0)
        self.visibility_m = rng.uniform(260, 620)
        azimuth, elevation = rng.uniform(0, math.tau), rng.uniform(0.6, 1.1)
        flat = math.cos(elevation)
        self.sun = np.array([flat * math.sin(azimuth), math.sin(elevation), flat * math.cos(azimuth)])
        self.on_ground = self.on(np.array([0.0, 1.0, 0.0]))

    def on(self, normals: Array) -> Array:
        """Return the light (..., 3) that falls on surfaces with unit normals (..., 3)."""
        sunny = np.maximum(normals @ self.sun + 0.25, 0)[..., None] / 1.1
        return self._ambient * (0.92 + 0.08 * normals[..., 1:2]) + sunny * self._sunlight

    def haze(self, distance_m: Array) -> Array:
        """Return the share of a colour that the horizon's colour replaces at a distance."""
        return distance_m / (distance_m + float(self.visibility_m))
