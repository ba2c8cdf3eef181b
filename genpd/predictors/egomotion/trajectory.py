"""The camera's last seconds of motion, as the pictures showed it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from genpd.core.signals import Series
from genpd.predictors.egomotion.channels import SEEN_MOVING, SEEN_TRAVEL, Motion
from genpd.predictors.egomotion.odometry import Odometry
from genpd.predictors.egomotion.pair import FramePair

KEPT_S = 2.5
RECENT_S = 0.12  # what counts as the present motion
SMOOTHING_S = 0.4
MIN_SEEN = 0.6  # the share of a stretch of time that steps must cover to tell its motion
# The flow that a quarter of the textured cells exceed, in picture widths a second. Passers-by alone stay under it.
AT_REST, UNDER_WAY = 0.003, 0.015
MIN_TEXTURE = 8.0


class Step(NamedTuple):
    """The camera's motion over a stretch of time.

    Attributes:
        start_s: Its start.
        end_s: Its end.
        rates: Yaw, pitch, roll and travel a second, (4,).
        moving: 0 for a vehicle at rest, and 1 for one under way.
    """

    start_s: float
    end_s: float
    rates: np.ndarray
    moving: float

    @classmethod
    def measured(cls, pair: FramePair, odometry: Odometry) -> Self:
        duration_s = pair.end_s - pair.start_s
        flow = pair.flow[pair.texture.sum(axis=0) > MIN_TEXTURE] * pair.grid.cell
        lengths = np.sort(np.hypot(*flow.T))
        speed = float(lengths[len(lengths) * 3 // 4]) / duration_s if len(lengths) else 0.0
        moving = min(max((speed - AT_REST) / (UNDER_WAY - AT_REST), 0.0), 1.0)
        return cls(pair.start_s, pair.end_s, odometry.motion[: Motion.SPEED] / duration_s, moving)

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Steps that do not overlap, oldest first."""

    steps: tuple[Step, ...] = ()

    @property
    def end_s(self) -> float:
        return self.steps[-1].end_s if self.steps else -math.inf

    def extended(self, step: Step) -> Self:
        return type(self)((*(kept for kept in self.steps if kept.end_s > step.end_s - KEPT_S), step))

    def over(self, start_s: float, end_s: float) -> Step | None:
        """Return the mean motion of a stretch of time, or None if too little of it was seen."""
        overlaps_s = np.array([max(0, min(step.end_s, end_s) - max(step.start_s, start_s)) for step in self.steps])
        if overlaps_s.sum() < MIN_SEEN * (end_s - start_s):
            return None
        *rates, moving = overlaps_s @ [[*step.rates, step.moving] for step in self.steps] / overlaps_s.sum()
        return Step(start_s, end_s, np.array(rates), moving)

    @cached_property
    def recent(self) -> Step:
        """The newest whole steps, as one."""
        start_s = next(step.start_s for step in self.steps if step.end_s > self.end_s - RECENT_S)
        return self.over(start_s, self.end_s) or self.steps[-1]

    @cached_property
    def series(self) -> dict[str, Series]:
        """The smoothed rate of travel, and whether the vehicle moves."""
        rows = [((step.start_s + step.end_s) / 2, step.rates[Motion.TRAVEL], step.moving) for step in self.steps]
        middles_s, travel, moving = np.array(rows).T.copy()
        nearness = np.maximum(0, 1 - np.abs(middles_s - middles_s[:, None]) / SMOOTHING_S)
        smoothed = nearness @ travel / nearness.sum(axis=1) * moving
        return {SEEN_TRAVEL: Series(middles_s, smoothed), SEEN_MOVING: Series(middles_s, moving)}
