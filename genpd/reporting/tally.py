"""Summarising a simulation's rows as they stream past, in memory that does not grow with their number."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from genpd.metrics.fvd import fvd_columns
from genpd.metrics.pixels import psnr_db
from genpd.reporting.tables import Row

#: Bands of link rate, the fastest first: each holds the rates above its limit in Mbps.
BANDS = {"over 5": 5, "1 to 5": 1, "0.3 to 1": 0.3, "0.05 to 0.3": 0.05, "under 0.05": 0, "zero": -math.inf}
FRAME_MEANS = (
    "mad",
    "mad_young",
    "mse",
    "ssim",
    "sharpness",
    "displacement_px",
    "lpips",
    "object_mad",
    "jump_mad",
    "compute_ms",
)
FRAME_SUMS = ("uplink_bytes", "message_bytes", "phantoms")
SRT_KINDS = ("srt", "srt_within_segment", "srt_compute_free")


def band_of(rate_mbps: float) -> str:
    """Name the band of a link rate."""
    return next(name for name, limit_mbps in BANDS.items() if rate_mbps > limit_mbps)


class Tally:
    """The totals of some frames and events. Ages and recovery times take few values, so they are counted."""

    def __init__(self) -> None:
        self._sums = defaultdict[str, float](float)
        self._counts = Counter[str]()
        self._values = defaultdict[str, Counter[float]](Counter)
        self._features: list[dict[str, Any]] = []

    def add_frame(self, row: Row, interval_s: float) -> None:
        for name in (*FRAME_MEANS, *FRAME_SUMS):
            if row.get(name) is not None:
                self._sums[name] += row[name]
                self._counts[name] += 1
        self._sums["seconds"] += interval_s
        self._sums["frozen_s"] += interval_s * row["frozen"]
        self._values["age"][row["age_ms"]] += 1

    def add_event(self, row: Row) -> None:
        self._counts.update(events=1, recovered=row["recovered"], missed=int(row["outcome"] == "missed"))
        for kind in SRT_KINDS:
            if f"{kind}_ms" in row:
                self._values[kind][row[f"{kind}_ms"]] += 1

    def add_features(self, segment: Row) -> None:
        """Keep a segment's I3D features, if FVD was asked for."""
        if "i3d_truth" in segment:
            self._features.append({key: np.array(segment[key]) for key in ("i3d_predicted", "i3d_truth")})

    def columns(self) -> dict[str, Any]:
        sums, counts = self._sums, self._counts
        row: dict[str, Any] = {"frames": counts["mad"]}
        row |= {name: sums[name] / counts[name] for name in FRAME_MEANS if counts[name]}
        row |= {name: round(sums[name]) for name in FRAME_SUMS if counts[name]}
        if counts["mad"]:
            row |= {"psnr": psnr_db(row["mse"]), "frames_young": counts["mad_young"], "returns": counts["jump_mad"]}
            row |= {"seconds": sums["seconds"], "frozen_s": sums["frozen_s"]}
            row |= {"uplink_mbps": 8e-6 * sums["uplink_bytes"] / sums["seconds"]}
        row |= {name: counts[name] for name in ("events", "recovered", "missed")}
        for kind in ("age", *SRT_KINDS):
            if self._values[kind]:
                row |= {f"{kind}_{name}_ms": value for name, value in _statistics(self._values[kind]).items()}
        return row | fvd_columns(self._features)


def _statistics(counted: Counter[float]) -> dict[str, float]:
    values, counts = np.array(sorted(counted.items())).T
    ranks = np.cumsum(counts)

    def quantile(share: float) -> float:
        """As `numpy.quantile` would give it from the values themselves."""
        place = share * (ranks[-1] - 1)
        below, above = values[ranks.searchsorted([math.floor(place), math.ceil(place)], "right")]
        return float(below + (above - below) * (place % 1))

    shares = {"median": 0.5, "p95": 0.95, "min": 0, "max": 1}
    return {"mean": float(values @ counts / ranks[-1])} | {name: quantile(share) for name, share in shares.items()}
