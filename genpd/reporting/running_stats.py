"""Summarising a simulation's rows as they stream past, in memory that does not grow with their number."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from genpd.metrics.fvd import fvd_columns
from genpd.metrics.pixels import psnr_db
from genpd.reporting.measures import is_measured
from genpd.reporting.tables import Row
from genpd.simulation.traces.trace import OUTAGE_MBPS

#: Bands of link rate, the fastest first: each holds the rates above its limit in Mbps.
BANDS = {"over 5": OUTAGE_MBPS, "1 to 5": 1, "0.3 to 1": 0.3, "0.05 to 0.3": 0.05, "under 0.05": 0, "zero": -math.inf}
#: The numbers in a frame's row that say which frame it is, or that are summarised in a way of their own.
NOT_AVERAGED = {"frame", "segment", "time_s", "received_age_ms", "transmit_ms", "age_ms", "frozen"}
SRT_KINDS = ("srt", "srt_within_segment", "srt_compute_free")
NEVER = math.inf


def band_of(rate_mbps: float) -> str:
    """Name the band of a link rate."""
    return next(name for name, limit_mbps in BANDS.items() if rate_mbps > limit_mbps)


def is_summed(name: str) -> bool:
    """Whether a column of frames is added up. All others are averaged."""
    return name.endswith("_bytes") or name == "phantoms"


class RunningStats:
    """The totals of some frames and events. Ages and recovery times take few values, so they are counted.

    Args:
        parts: Totals to start from.
    """

    def __init__(self, parts: Iterable["RunningStats"] = ()) -> None:
        self._sums = Counter[str]()
        self._counts = Counter[str]()
        self._totals: Any = Counter()
        self._values = defaultdict[str, Counter[float]](Counter)
        self._features: list[dict[str, Any]] = []
        for part in parts:
            self._sums.update(part._sums)
            self._counts.update(part._counts)
            self._totals.update(part._totals)
            self._features += part._features
            for kind, counted in part._values.items():
                self._values[kind].update(counted)

    @property
    def measures(self) -> list[str]:
        """The names of the frames' averaged columns."""
        return [name for name in self._sums if not is_summed(name)]

    def add_frame(self, row: Row, interval_s: float) -> None:
        for name, value in row.items():
            if name not in NOT_AVERAGED and is_measured(value):
                self._sums[name] += value
                self._counts[name] += 1
        self._totals.update({"seconds": interval_s, "frozen_s": interval_s * row["frozen"]})
        self._values["age"][row["age_ms"]] += 1

    def add_event(self, row: Row) -> None:
        self._totals.update(events=1, recovered=row["recovered"], missed=int(row["outcome"] == "missed"))
        for kind in SRT_KINDS:
            if (name := f"{kind}_ms") in row:
                self._values[kind][NEVER if row[name] is None else row[name]] += 1

    def add_features(self, segment: Row) -> None:
        """Keep a segment's I3D features, if FVD was asked for."""
        if "i3d_truth" in segment:
            self._features.append({key: np.array(segment[key]) for key in ("i3d_predicted", "i3d_truth")})

    def columns(self, with_fvd: bool = True) -> dict[str, Any]:
        sums, counts, totals = self._sums, self._counts, self._totals
        row: dict[str, Any] = {name: total if is_summed(name) else total / counts[name] for name, total in sums.items()}
        row["frames"] = counts["mad"]
        if counts["mad"]:
            row |= {"psnr": psnr_db(row["mse"]), "frames_young": counts["mad_young"], "returns": counts["jump_mad"]}
            row |= {"seconds": totals["seconds"], "frozen_s": totals["frozen_s"]}
            row |= {"uplink_mbps": 8e-6 * sums["uplink_bytes"] / totals["seconds"]}
        row |= {name: totals[name] for name in ("events", "recovered", "missed")}
        for kind, counted in self._values.items():
            row |= {f"{kind}_{name}_ms": value for name, value in _statistics(counted).items()}
            if kind in SRT_KINDS:
                row[f"{kind}_count"] = counted.total() - counted[NEVER]
        return row | (fvd_columns(self._features) if with_fvd else {})


def _statistics(counted: Counter[float]) -> dict[str, float | None]:
    """What never happened ranks last in the median and p95, which may then be None, and is in no other figure."""
    values, counts = np.array(sorted(counted.items())).T
    ranks, happened = np.cumsum(counts), values < NEVER

    def quantile(share: float) -> float | None:
        """As `numpy.quantile` would give it from the values themselves."""
        place = share * (ranks[-1] - 1)
        below, above = values[ranks.searchsorted([math.floor(place), math.ceil(place)], "right")]
        return float(below + (above - below) * (place % 1)) if above < NEVER else None

    statistics = {"median": quantile(0.5), "p95": quantile(0.95)}
    if happened.any():
        mean = np.average(values[happened], weights=counts[happened])
        statistics |= {"mean": float(mean), "min": float(values[0]), "max": float(values[happened][-1])}
    return statistics
