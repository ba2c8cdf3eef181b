"""The results of `evaluate`: read from one run or merged from several, and summarised."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.metrics.fvd import fvd_columns
from genpd.reporting import verdicts
from genpd.reporting.tables import Row, columns_of, write_csv
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder
from genpd.sources import Skipped

BASELINE = "persistence"
SUMMARY_COLUMNS = (
    "model",
    "resolution",
    "clips",
    "mad",
    "mad_std",
    "sec_per_frame",
    "sec_per_frame_std",
    "rollout_s",
    "peak_vram_gib",
)
AVERAGED = ("psnr", "ssim", "sharpness", "displacement_px", "lpips", "floor_mad", "context_mad")
DELAY_POINTS = 33


def clip_of(row: Row) -> tuple:
    """Return what makes two rows, of any runs, scores of the same frames."""
    return row["drive_id"], row["start"], row["fps"], row["context"], row["horizon"], row["stretch"]


@dataclass
class Series:
    """One model at one resolution.

    Attributes:
        model: Its name in tables.
        resolution: As `WIDTHxHEIGHT`.
        rows: A row per clip.
        stale: The baseline's rows for the same clips.
        run: The folder that holds its samples.
        settings: Its configuration, and the device.
    """

    model: str
    resolution: str
    rows: list[Record]
    stale: list[Record]
    run: RunFolder
    settings: Record

    @property
    def is_baseline(self) -> bool:
        return self.rows[0]["model"] == BASELINE

    @cached_property
    def step_errors(self) -> np.ndarray:
        return np.mean([verdicts.step_errors(row) for row in self.rows], axis=0)

    @cached_property
    def summary(self) -> Record:
        """The row of `summary.csv`."""
        mads, stale_mad = self._values("mad"), np.mean([row["mad"] for row in self.stale])
        per_frame_s = self._values("rollout_s") / self.rows[0]["horizon"]
        summary: dict[str, Any] = {"model": self.model, "resolution": self.resolution, "clips": len(self.rows)}
        for name, values in (("mad", mads), ("sec_per_frame", per_frame_s)):
            summary |= {name: float(values.mean()), f"{name}_std": float(values.std(ddof=int(len(values) > 1)))}
        summary["rollout_s"] = float(self._values("rollout_s").mean())
        for names, reduce in ((("peak_vram_gib", "peak_ram_gib"), np.max), (AVERAGED, np.mean)):
            summary |= {name: float(reduce(values)) for name in names if len(values := self._values(name))}
        summary["vs_stale"] = float(mads.mean() / stale_mad) if stale_mad else None
        summary |= fvd_columns(self.rows) | verdicts.real_time(self.rows)
        if not self.is_baseline:
            summary |= verdicts.accuracy(self.rows, self.stale) | verdicts.stability(self.rows, self.stale)
        return summary

    @cached_property
    def delay_rows(self) -> list[Record]:
        """The rows of `delay.csv`: error on screen by network delay, up to the shortest horizon among the clips."""
        delays_s = np.linspace(0, self.summary["rollout_budget_s"], DELAY_POINTS)
        charged, free = (verdicts.error_on_screen(self.rows, self.stale, delays_s, charge) for charge in (True, False))
        key = {"model": self.model, "resolution": self.resolution}
        return [
            key | {"delay_ms": 1000 * delay_s, "mad_on_screen": with_compute, "mad_free_compute": without}
            for delay_s, with_compute, without in zip(delays_s.tolist(), charged.tolist(), free.tolist(), strict=True)
        ]

    def _values(self, name: str) -> np.ndarray:
        return np.array([row[name] for row in self.rows if row.get(name) is not None])


@dataclass
class Benchmark:
    """Series that can be compared, with what their runs left out."""

    series: list[Series] = field(default_factory=list)
    cards: list[Record] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)

    @classmethod
    def read(cls, run: RunFolder) -> "Benchmark":
        card = run.read_card()
        config = card["config"]
        groups: dict[tuple[str, str], dict[tuple, Record]] = defaultdict(dict)
        for row in run.records("clip"):
            groups[row["model"], row["resolution"]][row["drive"], row["start"]] = row
        series = []
        for resolution in config["resolutions"]:
            stale = groups[BASELINE, resolution]
            for model, settings in config["models"].items():
                rows = groups[model, resolution]
                if keys := sorted(rows.keys() & stale.keys()):
                    paired = [rows[key] for key in keys], [stale[key] for key in keys]
                    settings = settings | {"device": config["device"], "seed": config["seed"]}
                    series.append(Series(model, resolution, *paired, run, settings))
        return cls(series, [card], Problems.read(run))

    @classmethod
    def merge(cls, runs: Sequence[RunFolder]) -> "Benchmark":
        """Join runs, keeping at each resolution only the clips that every model was scored on."""
        benchmarks = [cls.read(run) for run in runs]
        merged = cls(problems=Problems.merge(benchmark.problems for benchmark in benchmarks))
        at_resolution = defaultdict(list)
        for benchmark in benchmarks:
            merged.cards += benchmark.cards
            for series in benchmark.series:
                at_resolution[series.resolution].append(series)
        for resolution in sorted(at_resolution, key=Size.parse):
            merged._add_shared(at_resolution[resolution])
        if not merged.series or len({series.rows[0]["horizon"] for series in merged.series}) > 1:
            raise InputError(
                "These runs have no clip in common, so they cannot be compared. "
                "Run them with the same --data, --data.* options and --clips."
            )
        return merged

    def _add_shared(self, candidates: list[Series]) -> None:
        scored = [{clip_of(row) for row in series.rows} for series in candidates]
        shared = set.intersection(*scored)
        if unshared := len(set.union(*scored) - shared):
            reason = f"{unshared} clips were not scored for every model, so no model is compared on them."
            self.problems.skipped.append(Skipped(candidates[0].resolution, reason))
        kept: list[Series] = []
        for series in candidates if shared else ():
            namesakes = [other for other in kept if other.rows[0]["model"] == series.model]
            if any(series.is_baseline or other.settings == series.settings for other in namesakes):
                continue
            name = f"{series.model} ({series.run.path.resolve().name})" if namesakes else series.model
            rows, stale = ([row for row in side if clip_of(row) in shared] for side in (series.rows, series.stale))
            kept.append(Series(name, series.resolution, rows, stale, series.run, series.settings))
        self.series += kept

    def write_tables(self, folder: Path) -> None:
        """Write `summary.csv`, `clips.csv` and `delay.csv`."""
        summaries = [series.summary for series in self.series]
        write_csv(folder / "summary.csv", columns_of(summaries, SUMMARY_COLUMNS), summaries)
        steps = [f"mad_{step}" for step in range(1, self.series[0].rows[0]["horizon"] + 1)] if self.series else []
        columns = columns_of(self._clip_rows(), ["model", "resolution", "drive", "start", "mad", *steps, "rollout_s"])
        write_csv(folder / "clips.csv", columns, self._clip_rows())
        delays = [row for series in self.series for row in series.delay_rows]
        write_csv(folder / "delay.csv", columns_of(delays, ["model", "resolution"]), delays)

    def _clip_rows(self) -> Iterator[Record]:
        return (row | {"model": series.model} for series in self.series for row in series.rows)
