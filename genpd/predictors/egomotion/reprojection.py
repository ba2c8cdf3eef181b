"""Redrawing a predicted flow from the place that the signals say the camera has reached."""

import cv2
import numpy as np

from genpd.predictors.egomotion.calibration import Calibration
from genpd.predictors.egomotion.camera import Pose
from genpd.predictors.egomotion.ground import free_road
from genpd.predictors.egomotion.odometry import Odometry
from genpd.predictors.egomotion.pair import FramePair
from genpd.predictors.egomotion.reckoning import Course

MAX_SPEED_UP = 1.5  # the flow's own depths are stretched this far; more travel goes by the ground's
CREEPING = 0.1  # flow over less travel than this says little about depth
NEAR_ROWS, MIN_ROAD_SHARE = 3, 0.6
STREET_NEARNESS = 0.15  # of what lines a street, where its depth is not known


class Reprojection:
    """Corrects the flows of one forecast.

    A flow already holds the scene's depth, and the turn that the pictures foretold. It is scaled to the distance that
    the signals give, and what is left of the difference is a small move of the predicted camera. Where the course is
    known precisely, the free road is drawn as the plane that it is.

    Args:
        calibration: As it stands after `pair`.
        pair: The newest frames.
        odometry: Their fit.

    Attributes:
        bonnet: bool (rows, columns): the cells that are to stay as they are; None if there are none.
    """

    def __init__(self, calibration: Calibration, pair: FramePair, odometry: Odometry) -> None:
        assert calibration.mounting
        self._camera = camera = calibration.camera
        self._grid = grid = pair.grid
        self._rotation_filter = odometry.rotation_filter
        ground, is_open = camera.ground(grid.points), calibration.mounting.is_open
        beside = STREET_NEARNESS * np.abs(grid.points[0] - np.float32(camera.heading[0]))
        self._street_rays, self._ground_rays = grid.rays(np.maximum(ground, beside)), grid.rays(ground)
        self._cells = cv2.merge(np.meshgrid(*(np.arange(count, dtype=np.float32) for count in grid[:2])))
        self.bonnet = None if is_open.all() else ~is_open
        self._last_open_rows = is_open.sum(axis=0, dtype=np.float32) - 1
        self._road = None
        if calibration.precision:
            self._road = free_road(camera, pair, odometry.motion, is_open) * np.float32(calibration.precision)

    def is_road_marking(self, body: np.ndarray) -> bool:
        """Return whether a shape, as shares of the cells, runs under the vehicle and moves as the road does.

        A painted line shows no motion along itself, so from the pictures alone it can pass for a road user.
        """
        if self._road is None:
            return False
        rows, columns = body.nonzero()
        reaches_vehicle = (rows >= self._last_open_rows[columns] - NEAR_ROWS).any()
        return bool(reaches_vehicle and (body * self._road).sum() > MIN_ROAD_SHARE * body.sum())

    def turn_of(self, flow: np.ndarray) -> np.ndarray:
        """Return the yaw, pitch and roll in a backward flow (rows, columns, 2)."""
        return self._rotation_filter @ flow.ravel()

    def corrected(self, flow: np.ndarray, course: Course) -> np.ndarray:
        """Return the backward flow, in cells, for a camera that followed `course` instead."""
        steady, focal = course.steady_travel, self._camera.focal
        wanted = min(max(course.travel / (steady or 1), 0), MAX_SPEED_UP)
        scale = 1 + (wanted - 1) * steady**2 / (steady**2 + CREEPING**2)
        foretold = self.turn_of(flow).tolist()
        turn = [
            own + share * (other - own) for own, other, share in zip(foretold, course.turn, course.trust, strict=True)
        ]
        drift = course.trust[0] * course.drift + (1 - course.trust[0]) * course.travel * foretold[0] / 2
        whole = Pose(turn[0], turn[1], turn[2], course.travel, (drift + self._camera.lever * turn[0]) / focal)
        in_flow = (*foretold, steady, (scale * steady / 2 + self._camera.lever) * foretold[0] / focal)
        rest = Pose(*(part - scale * done for part, done in zip(whole, in_flow, strict=True)))

        sources = self._camera.sources(rest, self._grid, self._street_rays)
        cv2.scaleAdd(_read(flow, sources), scale, sources, sources)
        if self._road is not None:
            on_ground = self._camera.sources(whole, self._grid, self._ground_rays)
            share = _read(self._road, on_ground)
            sources += (on_ground - sources) * cv2.merge([share, share])
        if self.bonnet is not None:  # the road is never drawn from it
            np.minimum(sources[..., 1], self._last_open_rows, out=sources[..., 1])
        return sources - self._cells


def _read(field: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return cv2.remap(field, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
