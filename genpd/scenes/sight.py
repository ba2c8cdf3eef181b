"""What the buildings hide, worked out once per column of the picture.

Walls are upright and taller than anything in the street, so a view from above settles it.
"""

import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.town import Array

_NEAR_M = 0.2
# Roll and pitch bring a little more into the picture's corners than a level camera sees.
_MARGIN_SHARE = 0.05
_PROBES = np.linspace(-1, 1, 7)


class Sight:
    """Lines of sight from a camera past a set of walls.

    Attributes:
        camera: The camera.
        visible_walls: The indices of the walls that may show.
    """

    def __init__(self, camera: Camera, wall_frames: Array) -> None:
        self.camera = camera
        width = camera.size[0]
        self._margin = int(_MARGIN_SHARE * max(camera.size)) + 1
        self._centre = (width - 1) / 2 + self._margin
        columns = np.arange(width + 2 * self._margin, dtype=np.float32)

        start = wall_frames[:, 2, ::2]
        x, z = camera.level(np.stack([start, start + wall_frames[:, 0, ::2]]))
        dx, dz = x[1] - x[0], z[1] - z[0]
        facing = z[0] * dx - x[0] * dz
        clipped_z = np.maximum(z, _NEAR_M)
        clipped_x = x + (clipped_z - z) * dx / np.where(dz == 0, 1, dz)
        left, right = self._centre + camera.focal_px * clipped_x / clipped_z
        rows = np.flatnonzero((facing > 1e-3) & (z.max(axis=0) > _NEAR_M) & (right > 0) & (left < len(columns)))
        values = [left, right, dx, dz, facing, wall_frames[:, 2, 1] - camera.eye[1]]
        left, right, dx, dz, facing, rise = np.array(values, np.float32)[:, rows, None]

        cover = np.clip(np.minimum(right - columns, columns - left) + 0.5, 0, 1)
        slopes = (columns - self._centre) / float(camera.focal_px)
        nearness = (dx / facing - dz / facing * slopes) * (cover > 0)
        solid = nearness * (cover >= 1)
        self._nearness = solid.max(axis=0, initial=1e-6)
        skyline = (solid * rise * (solid >= self._nearness)).max(axis=0, initial=1e-6)
        in_front = (nearness >= self._nearness).any(axis=1)
        self.visible_walls = rows[in_front | (nearness * rise > skyline).any(axis=1)]
        picture = slice(self._margin, self._margin + width)
        self._wall_cover = cover[in_front, picture]
        self._wall_nearness = nearness[in_front, picture]

    def may_see(self, ground: Array, radius_m: float, reach_m: float) -> Array:
        """Return the indices of the discs, centred on world points (N, 2), that may show."""
        x, z = self.camera.level(ground)
        half_view = self._centre / self.camera.focal_px
        in_view = np.abs(x) < half_view * z + radius_m * np.hypot(1, half_view)
        rows = np.flatnonzero(in_view & (np.hypot(x, z) < reach_m))
        x, z = x[rows, None], np.maximum(z[rows, None], _NEAR_M)
        columns = self._centre + self.camera.focal_px * (x + 1.5 * radius_m * _PROBES) / z
        nearness = self._nearness.take(columns.astype(int), mode="clip")
        return rows[((z - radius_m) * nearness < 1).any(axis=1)]

    def is_blocked(self, left: Array, right: Array, depth_m: Array) -> Array:
        """Tell for each span of columns, at a depth, whether a wall hides any of it."""
        columns = np.arange(self.camera.size[0])
        nearest = self._wall_nearness.max(axis=0, initial=0)
        within = (columns >= left[:, None]) & (columns < right[:, None])
        return np.any(within & (nearest > (1 / depth_m[:, None]).astype(np.float32)), axis=1)

    def openness(self, left: int, right: int, depth_m: float) -> Array:
        """Return the share of each column, from `left` up to `right`, that is open to a depth."""
        nearer = self._wall_nearness[:, left:right] > 1 / depth_m
        return np.maximum(1 - (self._wall_cover[:, left:right] * nearer).sum(axis=0), 0)
