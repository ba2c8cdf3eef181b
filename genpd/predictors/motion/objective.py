"""What warpnet is trained on, and what it minimises. Both are in grey: its output is the same for every colour."""

from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genpd.predictors.base import cpu_has_bfloat16
from genpd.predictors.history import Frame, History
from genpd.predictors.motion.canvas import draw_differentiably
from genpd.predictors.motion.cues import Cues, gather_cues
from genpd.predictors.motion.fields import warp
from genpd.predictors.motion.measure import CELL, COARSE, measure_flow
from genpd.predictors.motion.network import MotionNetwork
from genpd.predictors.motion.track import Track, find_track

TARGETS_PER_CLIP = 2
# These keep a clip in which nothing happens from dominating the loss.
QUIET_ERROR, QUIET_CELLS = 2 / 255, 0.2
# Weights beside the pixel error. Alone, that would fade whatever is uncertain and bend straight edges.
FADE_PENALTY, BEND_PENALTY, HINDSIGHT_WEIGHT = 0.04, 0.1, 0.3


def make_example(past: np.ndarray, times_s: np.ndarray, future: np.ndarray, fps: float) -> dict[str, Tensor]:
    """Encode uint8 grey frames of the working size: `past` (T, H, W) at `times_s`, and `future` (K, H, W) at `fps`."""
    frames = [Frame(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB), t_s) for image, t_s in zip(past, times_s, strict=True)]
    history = History(frames, fps, len(future))
    track = find_track(history) or Track(history, frames[:-3:-1])
    cues = gather_cues(track)
    cues = cues._replace(layers=cues.layers[:, :, :1])
    pictures = np.concatenate([past[-1:], future])
    return {name: cue[0].half() for name, cue in cues._asdict().items()} | {
        "pictures": torch.from_numpy(pictures),
        "steps": ((torch.tensor(history.future_times_s) - track.frames[0].time_s) / track.step_s).float(),
        "hindsight": _hindsight(pictures),
        "stale_error": torch.tensor(np.mean([cv2.absdiff(image, past[-1]).mean() for image in future]) / 255).float(),
    }


def _hindsight(pictures: np.ndarray) -> Tensor:
    """Return the flow from each later picture back to the first, as measured: (K, 2, h, w)."""
    flows: list[np.ndarray] = []
    for older, newer in pairwise(pictures):
        flow = measure_flow(newer, older, COARSE)
        flows.append(flow + warp(flows[-1], flow) if flows else flow)
    return torch.from_numpy(np.stack(flows)).permute(0, 3, 1, 2).half()


def rollout_loss(network: MotionNetwork, batch: dict[str, Tensor]) -> Tensor:
    """Return the error over that of the stale frame, with penalties, at a few random steps of each clip."""
    if torch.rand(()) < 0.5:
        batch = _mirrored(batch)
    pictures, steps = batch["pictures"], batch["steps"]
    chosen = torch.rand_like(steps).argsort(1)[:, :TARGETS_PER_CLIP]
    clips = torch.arange(len(steps), device=steps.device)[:, None].expand_as(chosen)
    newest, truth = (pictures[clips, index].flatten(0, 1)[:, None] / 255 for index in (0, chosen + 1))
    cues = Cues(*(batch[name].float() for name in Cues._fields))
    with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bfloat16()):
        strokes = network.paint(network.plan(cues), steps[clips, chosen])

    detail = _detail(truth)
    faded = _mean((1 - strokes.strength) * detail) / _mean(detail).clamp(min=1e-4)
    error = _mean((draw_differentiably(newest, strokes) - truth).abs())
    error = error / (batch["stale_error"][clips].flatten() + QUIET_ERROR)

    hindsight = batch["hindsight"][clips, chosen].flatten(0, 1).float()
    reach = _mean(hindsight.abs()) + QUIET_CELLS
    bend = sum(_mean(strokes.flow.diff(n=2, dim=dim).abs()) for dim in (2, 3)) / reach
    # The pixel error gives no direction once an edge is more than a few pixels off; measured flow does.
    miss = ((strokes.flow - hindsight).abs() / reach[:, None, None, None]).log1p()
    miss = _mean(miss * detail) / _mean(detail).clamp(min=1e-4)
    return (error + FADE_PENALTY * faded + BEND_PENALTY * bend + HINDSIGHT_WEIGHT * miss).mean()


def _mirrored(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Swap left and right, which doubles the clips at no cost in encoding."""
    signs = batch["shake"].new_tensor([[-1], [1]])
    return (
        batch
        | {name: batch[name].flip(-1) for name in ("pictures", "evidence", "layers")}
        | {name: batch[name].flip(-1) * signs[..., None] for name in ("velocities", "hindsight")}
        | {"shake": batch["shake"] * signs}
    )


def _detail(pictures: Tensor) -> Tensor:
    """Return the mean absolute gradient in each cell."""
    corner = pictures[..., ::2, ::2]
    return functional.avg_pool2d(
        (pictures[..., 1::2, ::2] - corner).abs() + (pictures[..., ::2, 1::2] - corner).abs(), CELL // 2
    )


def _mean(fields: Tensor) -> Tensor:
    return fields.mean((1, 2, 3))
