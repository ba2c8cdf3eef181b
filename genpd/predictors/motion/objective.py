"""What training warpnet minimises."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from genpd.predictors.motion.cues import Past, gather_cues
from genpd.predictors.motion.distortion import distortion, edge_directions
from genpd.predictors.motion.examples import Moments, mirror_flow, mirrored
from genpd.predictors.motion.network import MotionNetwork
from genpd.predictors.motion.thumbnail import CELL
from genpd.predictors.motion.transport import enlarge, sample

# These keep a clip in which nothing happens from dominating the loss.
QUIET_ERROR, QUIET_CELLS = 2 / 255, 0.2
# Weights beside the pixel error. Alone, that would bend straight edges, and squeeze what is uncertain.
BEND_PENALTY, HINDSIGHT_WEIGHT, DISTORTION_PENALTY = 0.02, 0.05, 16.0


def rollout_loss(
    network: MotionNetwork, moments: Moments, symmetry: float, rigidity: float, dtype: torch.dtype
) -> Tensor:
    """Return the loss of a batch.

    With `symmetry`, each clip is predicted beside its mirror image, and their disagreement costs that much. Whatever
    differs between the two is chance, or learned by heart, and is an error on other footage.
    `rigidity` scales the cost of distorting shapes.
    """
    if symmetry:
        twins = mirrored(moments)
        past = Past(*_joined(moments.past, twins.past))
        moments = Moments(past, *_joined(moments[1:], twins[1:]))
    elif torch.rand(()) < 0.5:
        moments = mirrored(moments)
    flows = network.decode(network.encode(gather_cues(moments.past), dtype), moments.steps)
    reach = _mean(moments.hindsight.abs()) + QUIET_CELLS
    targets = moments.steps.shape[1]
    edges = edge_directions(moments.newest[::targets]).repeat_interleave(targets, 0)
    loss = (_target_losses(flows, moments, reach) + rigidity * DISTORTION_PENALTY * distortion(flows, edges)).mean()
    if symmetry:
        flow, twin_flow = flows.chunk(2)
        loss = loss + symmetry * (_mean((flow - mirror_flow(twin_flow)).abs()) / reach[: len(flow)]).mean()
    return loss


def draw_differentiably(pictures: Tensor, flows: Tensor) -> Tensor:
    """Warp `pictures` (N, C, H, W) of the working size by `flows` (N, 2, h, w) in cells, as `Canvas` warps scenery."""
    return sample(pictures, enlarge(flows * CELL, CELL))


def _target_losses(flows: Tensor, moments: Moments, reach: Tensor) -> Tensor:
    """Return each target's error over that of the stale frame, with penalties: (N,)."""
    error = _mean((draw_differentiably(moments.newest, flows) - moments.truth).abs())
    detail = _detail(moments.truth)
    bend = sum(_mean(flows.diff(n=2, dim=dim).abs()) for dim in (2, 3)) / reach
    # The pixel error gives no direction once an edge is more than a few pixels off; measured flow does.
    miss = _mean(((flows - moments.hindsight).abs() / reach[:, None, None, None]).log1p() * detail)
    penalties = BEND_PENALTY * bend + HINDSIGHT_WEIGHT * miss
    return error / (moments.stale_error + QUIET_ERROR) + penalties


def _joined(first: Sequence[Tensor], second: Sequence[Tensor]) -> list[Tensor]:
    return [torch.cat(pair) for pair in zip(first, second, strict=True)]


def _detail(pictures: Tensor) -> Tensor:
    """Return the absolute gradient in each cell, over the picture's mean."""
    corner = pictures[..., ::2, ::2]
    gradient = (pictures[..., 1::2, ::2] - corner).abs() + (pictures[..., ::2, 1::2] - corner).abs()
    return functional.avg_pool2d(gradient, CELL // 2) / gradient.mean((1, 2, 3), keepdim=True).clamp(min=1e-4)


def _mean(fields: Tensor) -> Tensor:
    return fields.mean((1, 2, 3))
