"""Two differentiable ways to turn velocities into the flow from a future frame back to the newest one.

All fields are (N, C, h, w), and flows are in their grid's own pixels.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

SUBSTEPS = 4


def coordinates(like: Tensor) -> Tensor:
    """Return each pixel's (x, y) as (2, h, w)."""
    return _grid(*like.shape[-2:], like.device).pixels


class _Grid(NamedTuple):
    """Pixel positions, the same from -1 to 1 as `grid_sample` takes them, and a pixel's size in those units."""

    pixels: Tensor
    normalised: Tensor
    scale: Tensor


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # training reuses what a forecast has cached
def _grid(height: int, width: int, device: torch.device) -> _Grid:
    rows, columns = (torch.arange(side, device=device, dtype=torch.float32) for side in (height, width))
    pixels = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
    scale = pixels.new_tensor([2 / width, 2 / height])[:, None, None]
    return _Grid(pixels, (pixels + 0.5) * scale - 1, scale)


def sample(field: Tensor, flow: Tensor) -> Tensor:
    """Read `field` where `flow` points, repeating the border."""
    _, positions, scale = _grid(*flow.shape[-2:], flow.device)
    grid = torch.addcmul(positions, flow, scale)
    return functional.grid_sample(field, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


def follow(velocity_and_change: Tensor, steps: Tensor) -> Tensor:
    """Trace each future pixel back through a field that stays in place, as the flow of a road or a wall does.

    Args:
        velocity_and_change: The backward velocity now, and its change per step: (N, 4, h, w).
        steps: How far ahead the future frame lies, (N, 1, 1, 1).
    """
    flow, stride = torch.zeros_like(velocity_and_change[:, :2]), steps / SUBSTEPS
    for substep in range(SUBSTEPS):
        field = sample(velocity_and_change, flow) if substep else velocity_and_change
        velocity = torch.addcmul(field[:, :2], field[:, 2:], steps * (1 - (substep + 0.5) / SUBSTEPS))
        flow = torch.addcmul(flow, velocity, stride)
    return flow


def splat(values: Tensor, forward: Tensor) -> Tensor:
    """Add each pixel's values to the four pixels around where `forward` takes it. What leaves the grid is lost."""
    count, channels, height, width = values.shape
    x, y = (coordinates(forward) + forward.nan_to_num()).flatten(2).unbind(1)
    x, y = x.clamp(-1, width) + 1, y.clamp(-1, height) + 1  # onto a canvas whose margin takes the losses
    left, top = x.detach().floor(), y.detach().floor()
    right_share, lower_share = x - left, y - top
    stride = width + 3
    corner = (top * stride + left).long()
    canvas = values.new_zeros(count, channels, (height + 3) * stride)
    for row, row_share in ((0, 1 - lower_share), (stride, lower_share)):
        for column, column_share in ((0, 1 - right_share), (1, right_share)):
            index = (corner + (row + column))[:, None].expand(-1, channels, -1)
            canvas.scatter_add_(2, index, values.flatten(2) * (row_share * column_share)[:, None])
    return canvas.unflatten(2, (height + 3, stride))[..., 1:-2, 1:-2]
