"""warpnet's training examples: measured clips, and the moments of them that a step of training sees.

They are in grey, since the network's output is the same for every colour.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genpd.predictors.motion.cues import Past, stack_pairs
from genpd.predictors.motion.measure import measure_pair
from genpd.predictors.motion.shake import PAIRS
from genpd.predictors.motion.thumbnail import CELL
from genpd.predictors.motion.track import MAX_PAIRS
from genpd.predictors.motion.transport import sample

TARGETS_PER_CLIP = 3
SHORT_CONTEXT_SHARE = 0.1  # so that it learns to start from two frames


class Moments(NamedTuple):
    """A present in each of B clips, and N = B * TARGETS_PER_CLIP frames to predict. Pictures are in [0, 1].

    Attributes:
        past: What leads up to each present.
        steps: (B, TARGETS_PER_CLIP): how far ahead the targets are.
        newest: (N, 1, H, W): the picture to draw each target from.
        truth: (N, 1, H, W): the targets.
        hindsight: (N, 2, h, w): the measured flow from each target back to the present.
        stale_error: (N,): the newest picture's mean error over the whole horizon.
    """

    past: Past
    steps: Tensor
    newest: Tensor
    truth: Tensor
    hindsight: Tensor
    stale_error: Tensor


def make_example(clip: np.ndarray, intervals: np.ndarray) -> dict[str, Tensor]:
    """Measure uint8 grey frames (T, H, W) of the working size. The first are the context, `intervals` apart."""
    flows, evidence = stack_pairs(list(map(measure_pair, clip[1:], clip[:-1])), with_evidence=len(intervals))
    fields = {"flows": flows, "evidence": evidence, "intervals": intervals}
    return {"pictures": torch.from_numpy(clip)} | {name: torch.from_numpy(part).half() for name, part in fields.items()}


def choose_moments(batch: dict[str, Tensor]) -> Moments:
    """Choose at random. Any frame that has a full track behind it can be the present, so a long context holds many."""
    pictures, (count, last) = batch["pictures"], batch["intervals"].shape
    device, horizon, longest = pictures.device, pictures.shape[1] - last - 1, min(MAX_PAIRS, last)
    now = torch.randint(longest, last + 1, (count, 1), device=device)
    fewer = torch.randint_like(now, 1, longest + 1)
    pairs = fewer.where(torch.rand(count, 1, device=device) < SHORT_CONTEXT_SHARE, longest)
    chosen = torch.rand(count, horizon, device=device).argsort(1)[:, :TARGETS_PER_CLIP]
    clips = torch.arange(count, device=device)[:, None]

    def take(name: str, indices: Tensor) -> Tensor:
        rows = (clips * batch[name].shape[1] + indices).flatten()  # whole frames are copied quicker than indexed
        return batch[name].flatten(0, 1).index_select(0, rows).unflatten(0, indices.shape).float()

    ages, ahead = torch.arange(PAIRS + 1, device=device), torch.arange(horizon, device=device)
    behind = now - 1 - ages[:-1].minimum(pairs - 1)
    frames, intervals = take("pictures", now - ages.minimum(pairs)), take("intervals", behind)
    past = Past(
        flows=take("flows", behind),
        evidence=take("evidence", behind[:, :2]),
        spans=intervals / intervals[:, :MAX_PAIRS].median(1, keepdim=True).values,
        cells=functional.avg_pool2d(frames, CELL),
        pairs=pairs[:, 0].float(),
    )
    newest, future = frames[:, :1], take("pictures", now + 1 + ahead)
    hindsight = _chained(take("flows", now + ahead))[clips, chosen].flatten(0, 1)
    stale_error = (future - newest).abs().mean((1, 2, 3)).repeat_interleave(chosen.shape[1]) / 255
    newest, truth = newest.repeat_interleave(chosen.shape[1], 0), take("pictures", now + 1 + chosen).flatten(0, 1)
    return Moments(past, chosen + 1.0, newest / 255, truth[:, None] / 255, hindsight, stale_error)


def mirrored(moments: Moments) -> Moments:
    """Swap left and right, which doubles the clips at no cost in encoding."""
    past = moments.past
    return moments._replace(
        past=past._replace(flows=mirror_flow(past.flows), evidence=past.evidence.flip(-1), cells=past.cells.flip(-1)),
        newest=moments.newest.flip(-1),
        truth=moments.truth.flip(-1),
        hindsight=mirror_flow(moments.hindsight),
    )


def mirror_flow(flow: Tensor) -> Tensor:
    """Swap left and right in (..., 2, h, w)."""
    across, down = flow.flip(-1).unbind(-3)
    return torch.stack([-across, down], -3)


def _chained(flows: Tensor) -> Tensor:
    """Turn each frame's flow to the one before, (B, K, 2, h, w), into its flow to the frame before them all."""
    chained = [flows[:, 0]]
    for flow in flows[:, 1:].unbind(1):
        chained.append(flow + sample(chained[-1], flow))
    return torch.stack(chained, 1)
