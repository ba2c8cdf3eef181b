"""The public face of the renderer."""

import cmath
import math
import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from genpd.core.errors import InputError
from genpd.scenes.camera import Mount, Pose
from genpd.scenes.world import DrawList, World

MAX_SIDE_PX = 4096
MAX_TIME_S = 1e7
DRIVING_MOUNT = Mount(field_of_view_deg=90.0, height_m=1.8)
_STEP_S = 0.05  # over which the route is differenced

#: Takes road users' ids, and gives a picture that shows, inside their masks, what they hide. The rest is unfinished.
Uncover = Callable[[Collection[int]], NDArray[np.uint8]]


@dataclass(frozen=True)
class View:
    """A picture and the truth about it.

    Attributes:
        image: uint8 RGB, (H, W, 3).
        instances: int32 (H, W): the id of the road user seen at each pixel, or 0. A road user keeps
            its id for as long as it exists. Shadows are not part of it.
        classes: The COCO class of each id in `instances`: "car", "truck", "bus" or "person".
        depth_m: float32 (H, W), along the camera's axis. The sky is at `SKY_DEPTH_M`.
    """

    image: NDArray[np.uint8]
    instances: NDArray[np.int32]
    classes: dict[int, str]
    depth_m: NDArray[np.float32]


class StreetScene:
    """An endless drive through a town, as a pure function of a seed and the time.

    In every method `t_s` is in seconds, `size` is (width, height), and `without` holds the ids of
    road users to leave out, with their shadows. Sizes of one aspect ratio show the same view.
    """

    def __init__(self, seed: int) -> None:
        if not isinstance(seed, numbers.Integral):
            raise InputError(f"A scene's seed must be a whole number, not {seed!r}.")
        self.seed: int = int(seed)

    def __reduce__(self) -> tuple[type["StreetScene"], tuple[int]]:
        """Pickle the seed alone; the rest is rebuilt on first use."""
        return type(self), (self.seed,)

    def render(self, t_s: float, size: tuple[int, int], without: Collection[int] = ()) -> NDArray[np.uint8]:
        """Return the picture: uint8 RGB, (H, W, 3)."""
        return _to_bytes(self._world.rasterise(self._lay_out(t_s, size), without).canvas)

    def view(self, t_s: float, size: tuple[int, int], without: Collection[int] = ()) -> View:
        """Return the picture with its instance masks, classes and depth."""
        return self._view(self._lay_out(t_s, size), without)

    def layered_view(self, t_s: float, size: tuple[int, int]) -> tuple[View, Uncover]:
        """Return `view`, and a quick way to see behind its road users."""
        draw_list = self._lay_out(t_s, size)
        view = self._view(draw_list, ())

        def uncover(ids: Collection[int]) -> NDArray[np.uint8]:
            boxes = np.reshape([cv2.boundingRect((view.instances == key).view(np.uint8)) for key in ids], (-1, 4))
            boxes[:, 2:] += boxes[:, :2]
            return _to_bytes(self._world.rasterise(draw_list, ids, only=boxes).canvas)

        return view, uncover

    def flow(
        self, t_s: float, to_s: float, size: tuple[int, int], without: Collection[int] = ()
    ) -> NDArray[np.float32]:
        """Return how far what each pixel shows at `t_s` has moved by `to_s`, earlier or later.

        The result is float32 (H, W, 2), as (x, y) in pixels. It is given whether or not the point
        is still visible; one that has passed behind the camera lands far outside the picture.
        """
        to_s, draw_list = _checked_time(to_s), self._lay_out(t_s, size)
        shot = self._world.rasterise(draw_list, without, labelled=True)
        return shot.flow(*self._world.follow(draw_list.visible, to_s, shot.camera.size))

    def _lay_out(self, t_s: float, size: tuple[int, int]) -> DrawList:
        return self._world.lay_out(_checked_time(t_s), _checked_size(size))

    def _view(self, draw_list: DrawList, without: Collection[int]) -> View:
        shot, names = self._world.rasterise(draw_list, without, labelled=True), self._world.classes(draw_list.visible)
        instances = shot.instances()
        classes = {key: names[key] for key in np.unique(instances[instances > 0]).tolist()}
        return View(_to_bytes(shot.canvas), instances, classes, shot.depth_m())

    @cached_property
    def _world(self) -> World:
        return World(self.seed)


class DrivingScene:
    """A seed's town from a vehicle that is steered, with the route painted on the road.

    The traffic keeps to its schedule, so it avoids only a vehicle that is near `on_route(t_s)`. Every seed has the
    camera `DRIVING_MOUNT`.
    """

    def __init__(self, seed: int) -> None:
        self._world = World(StreetScene(seed).seed, DRIVING_MOUNT)

    def render(self, t_s: float, size: tuple[int, int], pose: Pose) -> NDArray[np.uint8]:
        """Return the picture from a vehicle at `pose`: uint8 RGB, (H, W, 3)."""
        if not all(map(math.isfinite, pose)):
            raise InputError(f"A scene cannot be drawn from {pose}. Give finite numbers.")
        draw_list = self._world.lay_out(_checked_time(t_s), _checked_size(size), pose)
        return _to_bytes(self._world.rasterise(draw_list).canvas)

    def line(self, t_s: float, ahead_m: NDArray[np.float64]) -> NDArray[np.complex128]:
        """Return points of the painted line as x + iy, at distances (N,) along it from where the route is at `t_s`."""
        route = self._world.route
        x, z = self._world.town.to_world(route.place(route.distance_m(np.array(t_s)) + ahead_m)[0]).T
        return z - 1j * x

    def on_route(self, t_s: float) -> Pose:
        """Return the pose of a vehicle that keeps to the line and to the schedule."""
        before_m, now_m, after_m = self._world.route.distance_m(t_s + _STEP_S * np.array([-1, 0, 1]))
        behind, here, ahead, earlier, later = self.line(t_s, np.array([-1, 0, 1, before_m - now_m, after_m - now_m]))
        speed_mps = abs(later - earlier) / (2 * _STEP_S)
        curvature = 2 * cmath.phase((ahead - here) / (here - behind)) / abs(ahead - behind)
        return Pose(here.real, here.imag, cmath.phase(ahead - behind), speed_mps, speed_mps * curvature)


def _to_bytes(canvas: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.asarray(cv2.cvtColor(cv2.convertScaleAbs(canvas), cv2.COLOR_RGBA2RGB), np.uint8)


def _checked_time(t_s: float) -> float:
    if not (math.isfinite(t_s) and 0 <= t_s <= MAX_TIME_S):
        raise InputError(f"A scene has no time {t_s} s. Give one from 0 to {MAX_TIME_S:,.0f} s.")
    return float(t_s)


def _checked_size(size: tuple[int, int]) -> tuple[int, int]:
    legal = [isinstance(side, numbers.Integral) and 1 <= side <= MAX_SIDE_PX for side in size]
    if legal != [True, True]:
        raise InputError(
            f"A scene cannot be drawn at size {size}. Give (width, height) as whole numbers from 1 to {MAX_SIDE_PX}."
        )
    return int(size[0]), int(size[1])
