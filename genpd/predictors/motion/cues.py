"""What the network is told about a track: several estimates of its motion, and how well they fit the pictures.

It sees little of the scene's looks, which is why training on rendered streets carries over to real roads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from genpd.predictors.motion.measure import Pair, confidence
from genpd.predictors.motion.shake import PAIRS, measure_shake
from genpd.predictors.motion.track import Track
from genpd.predictors.motion.transport import blur, sample

VELOCITIES, EVIDENCE = 7, 10
SPREAD_CELLS = 3.0  # how far textured cells lend their flow to plain ones


class Past(NamedTuple):
    """A batch of tracks as they were measured, newest first. A short track repeats its oldest pair and frame.

    Attributes:
        flows: (B, PAIRS, 2, h, w), as in `Pair`.
        evidence: (B, 2, 4, h, w), of the two newest pairs.
        spans: (B, PAIRS): each pair's interval, in steps.
        cells: (B, PAIRS + 1, h, w): the frames' green, from 0 to 255.
        pairs: (B,): how many pairs are not repeats.
    """

    flows: Tensor
    evidence: Tensor
    spans: Tensor
    cells: Tensor
    pairs: Tensor


class Cues(NamedTuple):
    """A batch of tracks, on the grid of cells. Velocities point back in time, in cells per step.

    Attributes:
        velocities: (B, VELOCITIES, 2, h, w), the newest first. Old ones have had the shake since then removed.
        evidence: (B, EVIDENCE, h, w): texture, mismatches and brightness, each of a size of about 1.
        shake: (B, PAIRS, 2), from `measure_shake`.
        shortness: (B, 1, 1): one over the number of pairs.
    """

    velocities: Tensor
    evidence: Tensor
    shake: Tensor
    shortness: Tensor


def stack_pairs(pairs: Sequence[Pair], with_evidence: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs' flows (N, 2, h, w), and the evidence of the first so many."""
    flows = np.array([pair.flow.transpose(2, 0, 1) for pair in pairs])
    return flows, np.array([pair.evidence for pair in pairs[:with_evidence]])


def past_of(track: Track, device: torch.device) -> Past:
    """Return one track, as a batch of one."""
    pairs = [min(index, track.pairs - 1) for index in range(PAIRS)]
    cells = np.array([track.thumbnail(min(index, track.pairs)).cells[..., 1] for index in range(PAIRS + 1)])
    measured = stack_pairs([track.pair(index) for index in pairs], with_evidence=2)
    parts = *measured, track.spans[pairs], cells, np.array(track.pairs)
    return Past(*(torch.as_tensor(part[None], dtype=torch.float32, device=device) for part in parts))


def gather_cues(past: Past) -> Cues:
    """Work out the cues."""
    spans = past.spans[..., None, None, None]
    velocities, texture = past.flows / spans, past.evidence[:, 0, :2]
    votes = confidence(texture)
    shake = measure_shake(velocities, votes)
    newest, offsets = velocities[:, 0], shake[:, 1:, :, None, None]
    steady = velocities[:, 1:] - offsets
    spread, total = blur(torch.cat([newest * votes, votes], 1), SPREAD_CELLS).chunk(2, 1)
    followed = (_followed_back(past.flows[:, :4]) / spans[:, 1:4] - offsets[:, :3]).unbind(1)
    in_place = steady[:, 0], steady[:, 1], steady[:, 2:].mean(1)
    estimates = torch.stack([newest, spread / total, *in_place, followed[0], followed[1].lerp(followed[2], 0.5)], 1)

    restlessness = (past.cells[:, 1:] - past.cells[:, :1]).abs().mean(1, keepdim=True)
    levels = torch.cat([texture.sqrt(), past.evidence[:, :, 2:].flatten(1, 2), restlessness], 1)
    shortness = past.pairs.reciprocal()[:, None, None]
    extras = past.cells[:, :2] / 128 - 1, shortness[..., None].expand_as(restlessness)
    evidence = torch.cat([(levels + 1).log() - 1.2, *extras], 1)
    return Cues(estimates, evidence, shake, shortness)


def _followed_back(flows: Tensor) -> Tensor:
    """Return the flow that each cell's content had in each older pair, wherever it was then."""
    offset, *older = flows.unbind(1)
    followed = []
    for flow in older:
        followed.append(sample(flow, offset))
        offset = offset + followed[-1]
    return torch.stack(followed, 1)
