"""Differentiable resampling: the torch counterpart of `fields`.

All fields are (N, C, h, w), and flows are in their grid's own pixels.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

T = TypeVar("T")
SUBSTEPS = 4
NEGLIGIBLE_WEIGHT = 1e-4  # far smaller ones become denormal numbers, which are slow


def constant(make: Callable[..., T]) -> Callable[..., T]:
    """Keep the tensors that `make` returns, in a form that training can use after a forecast has made them."""
    return lru_cache(maxsize=32)(torch.inference_mode(False)(make))


class Grid(NamedTuple):
    """Each pixel's (x, y) from -1 to 1, as (2, h, w), and the size of a pixel in those units, as (2, 1, 1)."""

    places: Tensor
    scale: Tensor


def grid_of(field: Tensor) -> Grid:
    """Return the grid that a field lies on."""
    return _grid(field.shape[-2], field.shape[-1], field.device)


@constant
def _grid(height: int, width: int, device: torch.device) -> Grid:
    rows, columns = (torch.arange(side, device=device, dtype=torch.float32) for side in (height, width))
    pixels = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
    scale = pixels.new_tensor([2 / width, 2 / height])[:, None, None]
    return Grid((pixels + 0.5) * scale - 1, scale)


def sample(field: Tensor, flow: Tensor) -> Tensor:
    """Read `field` where `flow` points, repeating the border."""
    places, scale = grid_of(flow)
    grid = torch.addcmul(places, flow, scale)
    return functional.grid_sample(field, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


def follow(velocity_and_change: Tensor, steps: Tensor) -> Tensor:
    """Trace each future pixel back through a field that stays in place, as the flow of a road or a wall does.

    Args:
        velocity_and_change: The backward velocity now, and its change per step: (N, 4, h, w).
        steps: How far ahead the future frame lies, (N, 1, 1, 1).
    """
    stride = steps / SUBSTEPS
    flow = torch.zeros_like(velocity_and_change[:, :2])
    for substep in range(SUBSTEPS):
        velocity, change = (sample(velocity_and_change, flow) if substep else velocity_and_change).chunk(2, 1)
        flow = torch.addcmul(flow, torch.addcmul(velocity, change, stride, value=SUBSTEPS - substep - 0.5), stride)
    return flow


# At these sizes two matrix products are quicker than a convolution or `interpolate`, and so are their gradients.
def blur(field: Tensor, sigma: float) -> Tensor:
    """Blur with a Gaussian of `sigma` pixels."""
    rows, columns = (_gaussian(side, sigma, field.device) for side in field.shape[-2:])
    return rows.T @ (field @ columns)


def enlarge(field: Tensor, factor: int) -> Tensor:
    """Enlarge bilinearly."""
    rows, columns = (_interpolation(side, factor, field.device) for side in field.shape[-2:])
    return rows.T @ (field @ columns)


@constant
def _gaussian(side: int, sigma: float, device: torch.device) -> Tensor:
    places = torch.arange(side, device=device, dtype=torch.float32)
    weights = functional.threshold((-(((places[:, None] - places) / sigma) ** 2) / 2).exp(), NEGLIGIBLE_WEIGHT, 0)
    return weights / weights.sum(0)


@constant
def _interpolation(side: int, factor: int, device: torch.device) -> Tensor:
    return functional.interpolate(
        torch.eye(side, device=device, dtype=torch.float32)[None], side * factor, mode="linear"
    )[0]
