"""What the network is told about a track: several measurements of its motion, and how well each fits the pictures.

It sees little of the scene's looks, which is why training on rendered streets carries over to real roads.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from genpd.predictors.motion.fields import resize, warp
from genpd.predictors.motion.measure import cell_grid, mismatch
from genpd.predictors.motion.track import MAX_PAIRS, Track

VELOCITIES, EVIDENCE, LAYERS = 9, 11, 4
SPREAD_CELLS = 3.0  # how far textured cells lend their flow to plain ones
LIGHTING_CELLS = 2.0  # the blur that leaves a picture's lighting and removes its objects
EXPOSURE_PAIRS, MAX_DRIFT = 3, 0.03  # a quicker change is a flash, which does not go on
DARK_LEVELS = 8.0  # keeps ratios of brightness finite


class Cues(NamedTuple):
    """A batch of tracks, on the grid of cells. Velocities point back in time, in cells per step.

    Attributes:
        velocities: (B, VELOCITIES, 2, h, w). Old ones have had the change in whole-image motion removed.
        evidence: (B, EVIDENCE, h, w): texture, and the mismatch left by each of several velocities.
        shake: (B, 2, MAX_PAIRS): the newest whole-image velocity, then how each older pair's differed from it.
        layers: (B, LAYERS, C, h, w), in [0, 1]: the newest picture, its lighting, the track's mean picture, and the
            change in the picture that one more step of exposure drift would make.
    """

    velocities: Tensor
    evidence: Tensor
    shake: Tensor
    layers: Tensor


def gather_cues(track: Track) -> Cues:
    """Measure one track, as a batch of one. A short track repeats its oldest pair."""
    flows = [track.flow(pair) / track.steps_in(pair) for pair in range(track.pairs)]
    flows += flows[-1:] * (MAX_PAIRS - track.pairs)
    texture = _texture(track.thumbnail(0).grey)
    strength = texture.sum(axis=0)
    shake = _whole_image_motion(np.stack(flows), strength)
    steady = [flows[0], *(flow - change for flow, change in zip(flows[1:], shake[1:], strict=True))]
    fine = track.fine_flow / track.steps_in(0)
    followed = _followed_back(flows, steady)
    in_place = [steady[1], steady[2], np.mean(steady[3:], axis=0)]
    on_objects = [followed[0], followed[1], np.mean(followed[2:], axis=0)]
    velocities = [fine, flows[0], _spread(fine, strength), *in_place, *on_objects]

    cells = np.stack([track.thumbnail(index).cells for index in range(track.pairs + 1)]) / 255
    newer, older = track.newest_greys
    tested = *velocities[:3], in_place[0], in_place[-1]
    mismatches = [mismatch(newer, warp(older, velocity * track.steps_in(0))) for velocity in tested]
    restlessness = np.abs(cells[1:, ..., 1] - cells[0, ..., 1]).mean(axis=0) * 255
    levels = np.log1p(np.stack([*texture, *mismatches, mismatch(newer, older), restlessness])) - 1.5
    extras = [cells[0, ..., 1] * 2 - 1, np.full_like(strength, 1 / track.pairs)]

    lighting = cv2.GaussianBlur(cells[0], (0, 0), LIGHTING_CELLS)
    layers = [cells[0], lighting, cells.mean(axis=0), cells[0] * _exposure_drift(track)]
    parts = _planar(velocities), np.concatenate([levels, extras]), shake.T, _planar(layers)
    return Cues(*(torch.from_numpy(np.ascontiguousarray(part, np.float32))[None] for part in parts))


def _planar(images: list[np.ndarray]) -> np.ndarray:
    return np.stack(images).transpose(0, 3, 1, 2)


def _texture(grey: np.ndarray) -> np.ndarray:
    """Return each cell's mean absolute gradient across and down: (2, h, w), in grey levels per pixel."""
    gradients = (cv2.convertScaleAbs(gradient, alpha=0.5) for gradient in cv2.spatialGradient(grey))
    return np.stack([resize(gradient, cell_grid(grey)) for gradient in gradients]).astype(np.float32) / 4


def _whole_image_motion(flows: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Return `Cues.shake` as (MAX_PAIRS, 2), from the better-textured cells.

    Differences between flows cancel the scene's own parallax, and leave the camera's change of rotation.
    """
    sparse = strength[::2, ::2]
    samples = flows[:, ::2, ::2][:, sparse >= np.median(sparse)]
    samples[1:] -= samples[0]
    quarter = samples.shape[1] // 4
    return np.sort(samples, axis=1)[:, quarter:-quarter].mean(axis=1)


def _followed_back(flows: list[np.ndarray], steady: list[np.ndarray]) -> list[np.ndarray]:
    """Return the velocity that each cell's content had in each older pair, wherever it was then."""
    offset, followed = flows[0], []
    for flow, velocity in zip(flows[1:], steady[1:], strict=True):
        followed.append(warp(velocity, offset))
        offset = offset + followed[-1] + (flow[0, 0] - velocity[0, 0])
    return followed


def _spread(flow: np.ndarray, strength: np.ndarray) -> np.ndarray:
    weight = np.square(strength + 0.1)[..., None]
    blurred = cv2.GaussianBlur(np.concatenate([flow * weight, weight], axis=-1), (0, 0), SPREAD_CELLS)
    return blurred[..., :2] / blurred[..., 2:]


def _exposure_drift(track: Track) -> float:
    """Return the relative gain in brightness per step, over the newest pairs."""
    drifts = []
    for pair in range(min(EXPOSURE_PAIRS, track.pairs)):
        newer, older = track.thumbnail(pair).cells, warp(track.thumbnail(pair + 1).cells, track.flow(pair))
        ratios = (newer[::2, ::2, 1] + DARK_LEVELS) / (older[::2, ::2, 1] + DARK_LEVELS)
        drifts.append((np.median(ratios) - 1) / track.steps_in(pair))
    return float(np.clip(np.median(drifts), -MAX_DRIFT, MAX_DRIFT))
