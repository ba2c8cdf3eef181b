"""The route as a line on the road, for a driver to follow."""

import cv2
import numpy as np

from genpd.scenes.camera import Camera
from genpd.scenes.route import Route
from genpd.scenes.town import Array, Town, lifted, right_of

_COLOUR = np.array([235, 40, 215, 0], np.float32)  # no road, vehicle or building is magenta, and it glows at night
_WIDTH_M = 0.3
_ALONG_M = np.concatenate([np.arange(-8.0, 30.0, 0.5), np.arange(30.0, 81.0, 2.0)])
_NEAR_M = 0.5
_OVERSAMPLING = 4


def paint_route_line(canvas: Array, camera: Camera, town: Town, route: Route, t_s: float) -> None:
    """Paint the line round the route's place at `t_s` onto a canvas (H, W, 4) that shows the bare ground."""
    plan, direction = route.place(route.distance_m(np.array(t_s)) + _ALONG_M)
    edges = town.to_world(plan + np.array([-0.5, 0.5])[:, None, None] * _WIDTH_M * right_of(direction))
    projected = (lifted(edges) - camera.eye) @ camera.projection.T
    ahead = np.flatnonzero((projected[..., 2] > _NEAR_M).all(axis=0))
    if len(ahead) < 2:
        return
    width, height = camera.size
    mask = np.zeros((height * _OVERSAMPLING, width * _OVERSAMPLING), np.uint8)
    for run in np.split(ahead, np.flatnonzero(np.diff(ahead) > 1) + 1):
        outline = np.concatenate([projected[0, run], projected[1, run[::-1]]])
        pixels = (outline[:, :2] / outline[:, 2:] + 0.5) * _OVERSAMPLING - 0.5
        cv2.fillPoly(mask, [np.rint(pixels).astype(np.int32)], 255)
    halved = cv2.resize(mask, (2 * width, 2 * height), interpolation=cv2.INTER_AREA)  # by halves is the quick way
    cover = cv2.resize(halved, (width, height), interpolation=cv2.INTER_AREA).ravel()
    covered = np.flatnonzero(cover)
    pixels = canvas.reshape(-1, 4)
    pixels[covered] += (_COLOUR - pixels[covered]) * (cover[covered, None] / np.float32(255))
