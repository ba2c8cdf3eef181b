"""Paired 95% intervals and rankings, for scores that are correlated within a drive."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from genpd.reporting.tables import Row

MIN_ROWS = 5
MIN_DRIVES = 3
MIN_STRETCHES, MAX_STRETCHES = 5, 8
MIN_STRETCH_FRAMES = 300  # of the source: 10 s at 30 FPS
ROUNDING = 1e-9


@dataclass(frozen=True)
class Interval:
    """A mean over journeys, with its 95% limits if there was enough footage for them."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def is_negative(self) -> bool | None:
        """Whether all of it is below zero; None without limits."""
        return None if self.high is None else self.high < -ROUNDING

    def columns(self, name: str) -> dict[str, float | None]:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Ranking:
    """Rivals by a score of which less is better.

    Attributes:
        means: Each one's mean over all rows, the lowest first.
        leaders: The lowest, and all that it does not beat by their paired interval. Empty without intervals.
    """

    means: dict[str, float]
    leaders: list[str]

    @property
    def lowest(self) -> str:
        return next(iter(self.means))


class Clusters:
    """Which clips or episodes are alike, and so count as one observation: those of one journey.

    One or two journeys are cut into a few long stretches instead, and an interval then speaks only of them.

    Args:
        rows: One for each clip or episode, with `drive`, and where known `journey` and `start` (a frame number).

    Attributes:
        count: The number of clusters.
        are_stretches: Whether they are parts of journeys.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        keys: Sequence[Hashable] = [row.get("journey") or row["drive"] for row in rows]
        self.are_stretches = len(set(keys)) < MIN_DRIVES
        if self.are_stretches:
            keys = _stretches(keys, [row.get("start", 0) for row in rows])
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self.count = len(numbers)
        self._labels = np.array([numbers[key] for key in keys], int)

    @property
    def are_enough(self) -> bool:
        """Whether there is enough footage for an interval, or for a verdict."""
        return self._suffice(np.ones(len(self._labels)))

    def interval(self, differences: np.ndarray, weights: np.ndarray | None = None) -> Interval:
        """Return the mean of the clusters' own means, with its t interval. `weights` count within a cluster.

        A long journey thus weighs no more than a short one. Unlike a bootstrap, this stays cautious with few clusters,
        and when some are noisier than others (Ibragimov and Müller, 2010).
        """
        weights = np.ones(len(differences)) if weights is None else weights
        totals, sizes = (np.bincount(self._labels, values) for values in (differences * weights, weights))
        means = totals[sizes > 0] / sizes[sizes > 0]
        mean = float(means.mean())
        if not self._suffice(weights):
            return Interval(mean)
        margin = t_quantile(len(means) - 1) * float(means.std(ddof=1) / np.sqrt(len(means)))
        return Interval(mean, mean - margin, mean + margin)

    def rank(self, scores: Mapping[str, np.ndarray], weights: np.ndarray | None = None) -> Ranking:
        """Rank rivals that each have a score for every row. Of equals, the first given comes first."""
        means = {name: float(np.average(values, weights=weights)) for name, values in scores.items()}
        order = sorted(means, key=means.__getitem__)
        beaten = {name: self.interval(scores[order[0]] - scores[name], weights).is_negative for name in order}
        return Ranking({name: means[name] for name in order}, [name for name in order if beaten[name] is False])

    def _suffice(self, weights: np.ndarray) -> bool:
        labels = self._labels[weights > 0]
        return len(labels) >= MIN_ROWS and len(np.unique(labels)) >= (
            MIN_STRETCHES if self.are_stretches else MIN_DRIVES
        )


def requirement(rows: str) -> str:
    """Say how much footage an interval takes. `rows` is what they are, such as "clips"."""
    enough, frames = f"{MIN_ROWS} {rows} from {MIN_DRIVES} drives", MIN_STRETCHES * MIN_STRETCH_FRAMES
    return f"A 95% interval takes {enough}, or from one long drive of {frames:,} frames or more."


def wilson_limits(count: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    """Return the limits of Wilson's 95% interval of a share."""
    middle, margin = count + z**2 / 2, z * (count * (trials - count) / trials + z**2 / 4) ** 0.5
    return max(0.0, (middle - margin) / (trials + z**2)), min(1.0, (middle + margin) / (trials + z**2))


def _stretches(journeys: Sequence[Hashable], starts: Sequence[int]) -> list[Hashable]:
    last = defaultdict[Hashable, int](int)
    for journey, start in zip(journeys, starts, strict=True):
        last[journey] = max(last[journey], start)
    frames = max(MIN_STRETCH_FRAMES, sum(last.values()) // MAX_STRETCHES + 1)
    return [(journey, start // frames) for journey, start in zip(journeys, starts, strict=True)]


@cache
def t_quantile(degrees: int) -> float:
    """Return the 97.5% point of Student's t. With t = sqrt(degrees) tan(a), its density is cos(a) ** (degrees - 1)."""
    angles = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (degrees - 1))
    return float(np.sqrt(degrees) * np.tan(np.interp(0.95 * mass[-1], mass, angles[1:])))
