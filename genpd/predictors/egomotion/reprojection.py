"""Redrawing a predicted flow from the place that the signals say the camera has reached."""

import cv2
import numpy as np

from genpd.predictors.egomotion.camera import Camera, Pose
from genpd.predictors.egomotion.reckoning import Course
from genpd.predictors.egomotion.survey import Survey

MAX_SPEED_UP = 1.5  # the flow's own depths are stretched this far; more travel goes by the ground's
CREEPING = 0.1  # flow over less travel than this says little about depth
STREET_NEARNESS = 0.15  # of what lines a street, where its depth is not known


class Reprojection:
    """Corrects the flows of one forecast.

    A flow already holds the scene's depth, and the turn that the pictures foretold. It is scaled to the distance that
    the signals give, and what is left of the difference is a small move of the predicted camera.

    Args:
        camera: The lens and mounting.
        survey: Gives the grid and the bonnet.
        rotation_filter: Reads the turn off a flow of this scene.
    """

    def __init__(self, camera: Camera, survey: Survey, rotation_filter: np.ndarray) -> None:
        self.camera = camera
        self.grid = grid = survey.grid
        self.rotation_filter = rotation_filter
        beside = STREET_NEARNESS * np.abs(grid.points[0] - np.float32(camera.heading[0]))
        self.rays = grid.rays(np.maximum(camera.ground(grid.points), beside))
        self.cells = np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (grid.columns, grid.rows))))
        self.bonnet_rows = survey.bonnet_rows
        self.bonnet = None if self.bonnet_rows is None else (self.cells[..., 1] >= self.bonnet_rows).view(np.uint8)

    def turn_of(self, flow: np.ndarray) -> np.ndarray:
        """Return the yaw, pitch and roll in a backward flow (rows, columns, 2)."""
        return self.rotation_filter @ flow.ravel()

    def corrected(self, flow: np.ndarray, course: Course) -> np.ndarray:
        """Return the backward flow, in cells, for a camera that followed `course` instead."""
        steady = course.steady_travel
        wanted = min(max(course.travel / (steady or 1), 0), MAX_SPEED_UP)
        scale = 1 + (wanted - 1) * steady**2 / (steady**2 + CREEPING**2)
        if scale == 1 and course.travel == steady and not any(course.trust):
            return flow
        foretold = self.turn_of(flow).tolist()
        yaw, pitch, roll = (
            own + trust * (turn - own) - scale * own
            for own, turn, trust in zip(foretold, course.turn, course.trust, strict=True)
        )
        left = course.trust[0] * (course.drift - scale**2 * steady * foretold[0] / 2) + self.camera.lever * yaw
        pose = Pose(yaw, pitch, roll, course.travel - scale * steady, left / self.camera.focal)
        sources = self.camera.sources(pose, self.grid, self.rays)
        onward = cv2.remap(flow, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        cv2.scaleAdd(onward, scale, sources, sources)
        if self.bonnet is None or self.bonnet_rows is None:
            return sources - self.cells
        np.minimum(sources[..., 1], self.bonnet_rows - 1, out=sources[..., 1])  # the road is never drawn from it
        return cv2.copyTo(flow, self.bonnet, sources - self.cells)
