"""Two differentiable ways to turn velocities into the flow from a future frame back to the newest one.

All fields are (N, C, h, w), and flows are in their grid's own pixels.
"""

import torch
from torch import Tensor
from torch.nn import functional

SUBSTEPS = 4


def coordinates(like: Tensor) -> Tensor:
    """Return each pixel's (x, y) as (2, h, w)."""
    rows, columns = (torch.arange(side, device=like.device, dtype=torch.float32) for side in like.shape[-2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def sample(field: Tensor, flow: Tensor) -> Tensor:
    """Read `field` where `flow` points, repeating the border."""
    scale = flow.new_tensor([2 / flow.shape[-1], 2 / flow.shape[-2]])[:, None, None]
    grid = torch.addcmul((coordinates(flow) + 0.5) * scale - 1, flow, scale)
    return functional.grid_sample(field, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


def follow(velocity_and_change: Tensor, steps: Tensor) -> Tensor:
    """Trace each future pixel back through a field that stays in place, as the flow of a road or a wall does.

    Args:
        velocity_and_change: The backward velocity now, and its change per step: (N, 4, h, w).
        steps: How far ahead the future frame lies, (N, 1, 1, 1).
    """
    flow = None
    for substep in range(SUBSTEPS):
        field = velocity_and_change if flow is None else sample(velocity_and_change, flow)
        velocity = torch.addcmul(field[:, :2], field[:, 2:], steps * (1 - (substep + 0.5) / SUBSTEPS))
        flow = velocity * (steps / SUBSTEPS) if flow is None else torch.addcmul(flow, velocity, steps / SUBSTEPS)
    assert flow is not None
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
