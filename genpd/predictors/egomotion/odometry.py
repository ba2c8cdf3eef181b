"""Visual odometry: the camera's motion that explains a flow field.

Travel moves each point along the line from the heading, by an amount that depends on its depth. So the flow across
those lines gives the rotation whatever the depth, and the flow along them, on the ground, gives the travel.
"""

from typing import NamedTuple

import cv2
import numpy as np

from genpd.predictors.egomotion.camera import WALL_NEARNESS, Camera, Grid
from genpd.predictors.egomotion.ground import aligned_travel
from genpd.predictors.egomotion.pair import FramePair

ITERATIONS = 5
SAMPLED = np.s_[..., ::2, ::2]  # a quarter of the cells fit as well as all
NOISE, RELATIVE_NOISE = 0.0008, 0.05  # of good flow: in picture widths, and as a share of its length
GROUND_SPREAD, SCENERY_SPREAD = 0.2, 0.6  # how far depths stray from the model's, as a share
PLAIN_TEXTURE = 4.0  # a mean squared gradient, in grey levels
# The unknowns: yaw, pitch, roll and travel; the ground's slide; the lens's error; the depth left, right and above.
RIDGE = np.diag([0.01, 0.01, 10, 0.1, 10, 10, 1, 1, 100])


class Odometry(NamedTuple):
    """The fit of one pair.

    Attributes:
        motion: Yaw, pitch, roll and travel, then how far the ground slid to the left beyond what they explain: (5,).
        heading_equations: The normal equations (2, 3) of a correction to the camera's heading.
        rotation_filter: (3, N): gives the yaw, pitch and roll of any flow of this scene, flattened.
    """

    motion: np.ndarray
    heading_equations: np.ndarray
    rotation_filter: np.ndarray


def measure_motion(camera: Camera, pair: FramePair, is_open: np.ndarray) -> Odometry:
    """Fit a pair's flow by iteratively reweighted least squares, in the cells that are not the bonnet's."""
    points = pair.grid.points[SAMPLED].reshape(2, -1)
    flow = pair.flow.transpose(2, 0, 1)[SAMPLED].reshape(2, -1) * pair.grid.cell[:, None]
    belief = pair.texture / (pair.texture + PLAIN_TEXTURE + 2 * cv2.blur(pair.mismatch, (3, 3)) ** 2)
    belief = (belief * is_open)[SAMPLED].reshape(2, -1)
    shift = (flow * belief).sum(axis=1) / (belief.sum(axis=1) + 1e-6)

    heading = np.array(camera.heading)[:, None]
    outward = points + flow - heading - shift[:, None] / 2
    radius = np.hypot(*outward) + 1e-6
    along = outward / radius
    directions = np.array([[-along[1], along[0]], along])  # (across and along, x and y, N)
    ground, beside = camera.ground(points), WALL_NEARNESS * (points[0] - heading[0])
    is_ground = ground > np.abs(beside)
    depths = np.array([ground, np.maximum(-beside - ground, 0), np.maximum(beside - ground, 0), ground == 0])
    expansions = -depths[:, None] * outward
    slide, keystone = [-ground, np.zeros_like(ground)], points[0] * points
    fields = np.array([*camera.turning(points + flow / 2), expansions[0], slide, keystone, *expansions[1:]])
    basis = np.einsum("kcn,dcn->kdn", fields, directions).reshape(len(fields), -1)
    target = (directions * flow).sum(axis=1).ravel()
    seen = (directions**2 * belief).sum(axis=1).ravel()

    spreads = np.array([np.full_like(ground, RELATIVE_NOISE), np.where(is_ground, GROUND_SPREAD, SCENERY_SPREAD)])
    expansion, residual = np.hypot(*flow), np.zeros_like(target)
    for remaining in reversed(range(ITERATIONS)):
        noise = NOISE + RELATIVE_NOISE * np.hypot(*shift) * 2.0 ** (remaining - 1)
        weight = seen / ((noise + spreads * expansion).ravel() ** 2 + residual**2)
        weighted = basis * weight
        solver = np.linalg.inv(weighted @ basis.T + RIDGE) @ weighted
        solution = solver @ target
        residual = target - solution @ basis
        shift, expansion = solution[:2], abs(solution[3]) * np.maximum(ground, np.abs(beside)) * radius

    # Moving the heading moves the centre of expansion, and with it the horizon that the ground's depth starts from.
    slopes = directions.transpose(1, 0, 2) * (solution[[3, 6, 7, 8]] @ depths)
    slopes[1, 1] += solution[3] * is_ground * radius
    slopes = slopes.reshape(2, -1)
    slopes -= (solver @ slopes.T).T @ basis
    equations = (slopes * weight) @ np.vstack([slopes, residual]).T
    solution[3] = aligned_travel(camera, pair, solution, is_open)
    return Odometry(solution[:5], equations, _on_grid(solver[:3], directions, pair.grid))


def _on_grid(solver: np.ndarray, directions: np.ndarray, grid: Grid) -> np.ndarray:
    """Turn rows that read the sampled cells' flow across and along into rows that read a whole flow, in cells."""
    rows = np.zeros((len(solver), grid.rows, grid.columns, 2), np.float32)
    sampled = rows.transpose(0, 3, 1, 2)[SAMPLED]
    by_axis = np.einsum("kdn,dcn->kcn", solver.reshape(len(solver), 2, -1), directions) * grid.cell[:, None]
    sampled[...] = by_axis.reshape(sampled.shape)
    return rows.reshape(len(solver), -1)
