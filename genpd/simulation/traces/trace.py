"""A link's rate over time."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

BYTES_PER_MBIT = 125_000
OUTAGE_MBPS = 5.0  # the paper calls this rate, and any lower one, an outage
BIN_S = 0.1
MAX_BINS = 1_000_000


@dataclass(frozen=True)
class TraceSettings:
    """The `--trace.*` options, which say how files are read.

    Attributes:
        time_column: Its heading, or its number counted from 1.
        rate_column: Likewise.
        time_unit: For times that are plain numbers.
        rate_unit: Such as Mbps, kbit/s or MB/s.
        decimal: The decimal mark, for numbers such as 1,234.
        holes: What the link did while nothing was logged: `cut` that time out, `hold` the last rate, or `outage`.
        trim: Drop idle logging, at almost no rate, from both ends.
        repeats: What rows with one time are, if most share theirs: samples to `spread` in turn, parallel streams to
            `sum`, or measurements to take the `mean` of.
        rows: Read only the rows with this value, as `direction=UL`, or `all`.
    """

    time_column: str | None = None
    rate_column: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    rate_unit: str | None = None
    decimal: Literal["point", "comma"] | None = None
    holes: Literal["cut", "hold", "outage"] = "cut"
    trim: bool = False
    repeats: Literal["spread", "sum", "mean"] | None = None
    rows: str | None = None


class Trace:
    """A rate that is constant in steps. It starts at time 0, and repeats for ever.

    Args:
        name: What results call it.
        steps_s: How long each rate lasts.
        rates_mbps: In millions of bits a second.
        notes: What a user should know about how it was read.
    """

    def __init__(self, name: str, steps_s: ArrayLike, rates_mbps: ArrayLike, notes: Sequence[str] = ()) -> None:
        self.name = name
        self.rates_mbps = np.asarray(rates_mbps, float)
        self.steps_s = np.broadcast_to(np.asarray(steps_s, float), self.rates_mbps.shape)
        self.notes = list(notes)
        self.edges_s = np.append(0, np.cumsum(self.steps_s))
        self.duration_s = float(self.edges_s[-1])
        self._carried = np.append(0, np.cumsum(self.steps_s * self.rates_mbps * BYTES_PER_MBIT))

    @classmethod
    def constant(cls, name: str, rate_mbps: float) -> Self:
        return cls(name, 1.0, [rate_mbps])

    @property
    def identity(self) -> str:
        """What recognises these rates under another name."""
        return hashlib.sha256(np.round([self.steps_s, self.rates_mbps], 5).tobytes()).hexdigest()[:16]

    def mean_mbps(self, start_s: float, end_s: float) -> float:
        return self.capacity_bytes(start_s, end_s) / BYTES_PER_MBIT / (end_s - start_s)

    def binned_mbps(self, max_bins: int = MAX_BINS) -> np.ndarray:
        """Return the mean rate in equal bins of about 100 ms, which evens out a trace of single packets."""
        count = min(max(1, round(self.duration_s / BIN_S)), max_bins)
        carried = np.interp(np.linspace(0, self.duration_s, count + 1), self.edges_s, self._carried)
        return np.round(np.diff(carried) / BYTES_PER_MBIT * count / self.duration_s, 6)

    @property
    def outage_share(self) -> float:
        """The share of its time that the paper would call an outage."""
        return float(np.mean(self.binned_mbps() <= OUTAGE_MBPS))

    def capacity_bytes(self, start_s: float, end_s: float) -> float:
        """Return how much the link can carry between two times."""
        return self._carried_by(end_s) - self._carried_by(start_s)

    def finish_s(self, start_s: float, size_bytes: float) -> float:
        """Return when the last of `size_bytes` has left, if they have the link to themselves; infinity for never."""
        if not self._carried[-1]:
            return math.inf
        loops, rest = divmod(self._carried_by(start_s) + size_bytes, float(self._carried[-1]))
        if rest == 0:  # it ends with the last bytes of a loop, which may be long before the next one starts
            loops, rest = loops - 1, float(self._carried[-1])
        step = int(self._carried.searchsorted(rest)) - 1
        within_s = (rest - self._carried[step]) / (self.rates_mbps[step] * BYTES_PER_MBIT)
        return max(start_s, float(loops * self.duration_s + self.edges_s[step] + within_s))

    def _step(self, within_s: float) -> int:
        return min(int(self.edges_s.searchsorted(within_s, "right")), len(self.rates_mbps)) - 1

    def _carried_by(self, t_s: float) -> float:
        loops, within_s = divmod(t_s, self.duration_s)
        step = self._step(within_s)
        partial = (within_s - self.edges_s[step]) * self.rates_mbps[step] * BYTES_PER_MBIT
        return float(loops * self._carried[-1] + self._carried[step] + partial)
