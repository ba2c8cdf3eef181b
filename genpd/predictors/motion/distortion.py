"""How far a warp changes the shape of what it draws.

A camera's travel enlarges things, but leaves upright edges upright and lines along the road pointing as they did. The
pixel error alone would tilt a near pedestrian to spare the background, so training pays for distortion too.
"""

import torch
from torch import Tensor
from torch.nn import functional

from genpd.predictors.motion.bounds import BONNET_ROWS, MAX_SHEAR, MAX_SQUEEZE, MAX_STRETCH
from genpd.predictors.motion.thumbnail import CELL
from genpd.predictors.motion.transport import grid_of, sample

FAINT_TEXTURE = 10 / 255**2  # the squared gradient at which a cell counts half
TOLERANCE, KNEE = 0.1, 0.2  # a lesser change of slope is free; its cost grows as a square up to the knee
SKY_WEIGHT, SKY_END, STREET_START = 0.15, -0.45, -0.1  # from -1 at the top; few road users are so high up
MIN_SHRINKAGE = 0.4
BOUND_MARGIN, BOUND_WEIGHT = 0.8, 0.06


def edge_directions(pictures: Tensor) -> Tensor:
    """Return the structure tensor (xx, yy, xy) of each cell of (N, 1, H, W), with a trace of under 1: (N, 3, h, w)."""
    across, down = torch.gradient(pictures, dim=(3, 2))
    moments = functional.avg_pool2d(torch.cat([across * across, down * down, across * down], 1), CELL)
    return moments / (moments[:, :2].sum(1, keepdim=True) + FAINT_TEXTURE)


def distortion(flows: Tensor, edges: Tensor) -> Tensor:
    """Return the cost (N,) of backward `flows` (N, 2, h, w) to pictures with those `edge_directions`.

    It counts edges that are turned, corners that are stretched one way, and slopes that `bounded` would hold back.
    """
    across, down = flows.diff(dim=3), flows.diff(dim=2)
    wide, skew = ((across[:, :, 1:] + across[:, :, :-1]) / 2).unbind(1)
    lean, tall = ((down[..., 1:] + down[..., :-1]) / 2).unbind(1)
    xx, yy, xy = functional.avg_pool2d(sample(edges, flows.detach()), 2, stride=1).unbind(1)
    turned = (lean * xx - skew * yy + (tall - wide) * xy).abs()
    stretched = (tall - wide).abs() * (xx * yy - xy * xy)
    change = (turned + stretched) / (1 + (wide + tall).detach() / 2).clamp(MIN_SHRINKAGE, 1)
    cost = functional.smooth_l1_loss((change - TOLERANCE).relu(), torch.zeros_like(change), reduction="none", beta=KNEE)
    street = (grid_of(flows).places[1, 1:, :1] - SKY_END) / (STREET_START - SKY_END)
    return (cost * street.clamp(SKY_WEIGHT, 1)).mean((1, 2)) + BOUND_WEIGHT * _beyond_bounds(across, down)


def _beyond_bounds(across: Tensor, down: Tensor) -> Tensor:
    above_bonnet = round((1 - BONNET_ROWS) * down.shape[2])
    slopes = (
        (across[:, 0], MAX_SQUEEZE),
        (-across[:, 0], MAX_STRETCH[0]),
        (down[:, 1, :above_bonnet], MAX_SQUEEZE),
        (down[:, 0].abs(), MAX_SHEAR[0]),
        (across[:, 1].abs(), MAX_SHEAR[1]),
    )
    return torch.stack([(slope - BOUND_MARGIN * bound).relu().mean((1, 2)) for slope, bound in slopes]).sum(0)
