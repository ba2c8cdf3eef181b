"""One model's scores at one resolution."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from genpd.metrics.fvd import fvd_columns
from genpd.reporting import verdicts
from genpd.reporting.measures import is_measured, measures_in
from genpd.reporting.tables import Row
from genpd.runs.run_folder import Record, RunFolder

BASELINE = "persistence"
DELAY_POINTS = 33
MIN_HELP = 0.01  # of the stale frame's error
PEAKS = ("peak_vram_gib", "peak_ram_gib")
#: The numbers in a clip's row that say which clip it is, or that are summarised in a way of their own.
NOT_AVERAGED = (
    *("start", "fps", "context", "horizon", "stale_mad", "rollout_s", *PEAKS),
    *("road_users", "road_users_erased", "road_users_placed", "erased_area"),
)


@dataclass(eq=False)
class Series:
    """One model at one resolution.

    Attributes:
        model: Its name in tables.
        resolution: As `WIDTHxHEIGHT`.
        rows: A row per clip.
        stale: The baseline's rows for the same clips.
        run: The folder that holds its samples.
        settings: Its configuration, and the device.
        planned: How many clips its run set out to score.
        status: Whether it scored all of those that could be read, and if not, why.
        ahead: In an unfinished run, its rows for clips that its rivals have not reached.
    """

    model: str
    resolution: str
    rows: list[Record]
    stale: list[Record]
    run: RunFolder
    settings: Record
    planned: int
    status: Literal["done", "unfinished", "failed"]
    ahead: Sequence[Record] = ()

    @property
    def is_baseline(self) -> bool:
        return self.model == BASELINE

    @cached_property
    def step_errors(self) -> np.ndarray:
        """The mean MAD at each step."""
        return verdicts.step_errors(self.rows).mean(axis=0)

    @cached_property
    def measures(self) -> list[str]:
        """The names of all its metrics, without their values at single steps."""
        names = measures_in(self.rows, NOT_AVERAGED)
        return [name for name in names if (stem := re.sub(r"_\d+$", "", name)) == name or stem not in names]

    @cached_property
    def progress(self) -> Record:
        """Who it is and how far it came: all that `summary.csv` says of one that is not compared."""
        key = {"model": self.model, "resolution": self.resolution, "clips": len(self.rows)}
        return key | {"clips_planned": self.planned, "status": self.status}

    @cached_property
    def summary(self) -> Record:
        """The row of `summary.csv`."""
        rows = self.rows
        summary = self._scores(rows, self.stale) | self.progress | {"drives": len({row["drive"] for row in rows})}
        rollouts_s = verdicts.values_of(rows, "rollout_s")
        for name, values in (
            ("mad", verdicts.values_of(rows, "mad")),
            ("sec_per_frame", rollouts_s / rows[0]["horizon"]),
        ):
            summary |= {name: float(values.mean()), f"{name}_std": float(values.std(ddof=int(len(values) > 1)))}
        summary["rollout_s"] = float(rollouts_s.mean())
        summary |= {name: max(values) for name in PEAKS if (values := _measured(rows, name))}
        summary |= fvd_columns(rows) | verdicts.real_time(rows) | verdicts.road_users(rows)
        if not self.is_baseline:
            summary |= verdicts.accuracy(rows, self.stale) | verdicts.stability(rows, self.stale)
            summary["helps_up_to_ms"] = self._helps_up_to_ms()
        summary["used_signals"] = any(row.get("used_signals") for row in rows)
        summary["clips_chose_checkpoint"] = sum(bool(row.get("chose_checkpoint")) for row in rows)
        return summary

    @cached_property
    def drive_rows(self) -> list[Record]:
        """The rows of `drives.csv`."""
        drives = defaultdict[str, list[int]](list)
        for index, row in enumerate(self.rows):
            drives[row["drive"]].append(index)
        result = []
        for drive, indices in drives.items():
            rows, stale = ([side[index] for index in indices] for side in (self.rows, self.stale))
            counts = {name: count for name, count in verdicts.road_users(rows).items() if name.startswith("road_users")}
            key = {"model": self.model, "resolution": self.resolution, "drive": drive, "clips": len(rows)}
            result.append(self._scores(rows, stale) | counts | key)
        return result

    @cached_property
    def delay_rows(self) -> list[Record]:
        """The rows of `delay.csv`: error on screen by network delay, up to the shortest horizon among the clips."""
        delays_s = np.linspace(0, verdicts.real_time(self.rows)["rollout_budget_s"], DELAY_POINTS)
        charged, free = (self.on_screen(delays_s, charge).mean(axis=0).tolist() for charge in (True, False))
        key = {"model": self.model, "resolution": self.resolution}
        return [
            key | {"delay_ms": 1000 * delay_s, "mad_on_screen": with_compute, "mad_free_compute": without}
            for delay_s, with_compute, without in zip(delays_s.tolist(), charged, free, strict=True)
        ]

    def on_screen(self, delays_s: np.ndarray, charge_compute: bool = True) -> np.ndarray:
        """Return the error that an operator sees in each clip at each delay. Holding a frame takes no time."""
        return verdicts.error_on_screen(self.rows, self.stale, delays_s, charge_compute and not self.is_baseline)

    def _scores(self, rows: Sequence[Row], stale: Sequence[Row]) -> Record:
        scores: Record = {
            name: sum(values) / len(values) for name in self.measures if (values := _measured(rows, name))
        }
        stale_mad = float(verdicts.values_of(stale, "mad").mean())
        return scores | {"vs_stale": scores["mad"] / stale_mad if stale_mad else None}

    def _helps_up_to_ms(self) -> float:
        delays_ms = verdicts.values_of(self.delay_rows, "delay_ms")
        held = verdicts.error_on_screen(self.stale, self.stale, delays_ms / 1000, False).mean(axis=0)
        helps = verdicts.values_of(self.delay_rows, "mad_on_screen") < (1 - MIN_HELP) * held
        return float(delays_ms[helps].max(initial=0))


def _measured(rows: Sequence[Row], name: str) -> list[float]:
    return [row[name] for row in rows if is_measured(row.get(name))]
