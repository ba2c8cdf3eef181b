"""`flow`: tuned motion extrapolation, with no learning."""

import math
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from genpd.predictors.motion.fields import warp
from genpd.predictors.motion.forecast import MotionPredictor
from genpd.predictors.motion.keyframes import Flows
from genpd.predictors.motion.measure import confidence
from genpd.predictors.motion.track import Track

# How many steps back each part of the motion is averaged. Turning persists, whereas bouncing averages out.
LOCAL_MEMORY, TURN_MEMORY, BOUNCE_MEMORY = 0.6, 0.7, 8.0
SPEED_KEPT_PER_STEP = 0.985
SMOOTHING_CELLS = 1.5  # less lets noise ripple through vehicles; more drags the scenery along with them
# A cell moves to the extent that its flow explains the newest pair better than stillness does.
TRUST_BLUR_CELLS, TRUST_SHARPNESS, TRUST_FLOOR_LEVELS, TRUST_GAIN = 0.6, 6, 0.1, 1.05


class Flow(MotionPredictor):
    """Averages the recent optical flow, and carries the newest frame's pixels along it."""

    def extrapolate(self, track: Track) -> Flows:
        return partial(_follow, _smoothed(_velocity(track) * _trust(track)[..., None], track))


def _follow(velocity: np.ndarray, steps: Sequence[float]) -> np.ndarray:
    """Follow a steady field (h, w, 2), in cells per step, back from each cell to its source."""
    flows = np.zeros((len(steps), *velocity.shape), np.float32)
    for flow, ahead in zip(flows, steps, strict=True):
        for step in range(math.ceil(ahead)):
            flow += warp(velocity, flow) * (min(1.0, ahead - step) * SPEED_KEPT_PER_STEP ** (step + 1))
    return flows


def _velocity(track: Track) -> np.ndarray:
    """Return the backward flow to expect of each coming step: (h, w, 2), in cells."""
    flows = np.stack([track.pair(index).flow / span for index, span in enumerate(track.spans.tolist())])
    whole = np.median(flows[:, ::2, ::2].reshape(track.pairs, -1, 2), axis=1)
    ages = (np.cumsum(track.intervals_s) - track.intervals_s) / track.step_s

    def average(values: np.ndarray, memory: float) -> np.ndarray:
        weights = np.exp(-ages / memory)
        return np.tensordot((weights / weights.sum()).astype(np.float32), values, axes=1)

    local = average(flows - whole[:, None, None], LOCAL_MEMORY)
    return local + np.stack([average(whole[:, 0], TURN_MEMORY), average(whole[:, 1], BOUNCE_MEMORY)])


def _smoothed(velocity: np.ndarray, track: Track) -> np.ndarray:
    """Blur a field (h, w, 2) so that textured cells lend their motion to plain ones."""
    votes = confidence(cv2.merge(list(track.pair(0).evidence[:2])))
    spread, total = (
        cv2.GaussianBlur(field, (0, 0), SMOOTHING_CELLS, borderType=cv2.BORDER_REPLICATE)
        for field in (velocity * votes, votes)
    )
    return spread / total


def _trust(track: Track) -> np.ndarray:
    """Return how far to believe that each cell moves: (h, w), 0 to 1. It keeps bonnets and overlays in place."""
    moved, still = (
        cv2.GaussianBlur(mismatch, (0, 0), TRUST_BLUR_CELLS) + TRUST_FLOOR_LEVELS
        for mismatch in track.pair(0).evidence[2:]
    )
    return np.minimum(1, TRUST_GAIN / (1 + (moved / still) ** TRUST_SHARPNESS))
