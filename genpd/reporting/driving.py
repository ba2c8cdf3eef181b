"""The results of driving studies: figures for each display and delay, and the delay that each display tolerates."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from genpd.core.errors import InputError
from genpd.reporting.intervals import Clusters, Interval, wilson_limits
from genpd.reporting.tables import Row, write_csv, write_rows
from genpd.runs.identity import CONTENTS, changes
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder
from genpd.simulation.driving.driver import Gains
from genpd.simulation.driving.study import HOLD, UNDELAYED, Condition

ERROR_FACTOR = 2.0  # a delay is tolerated up to this many times the undelayed lane error
SUMMARY_COLUMNS = ("display", "delay_ms", "episodes", "lane_rms_m", "lane_max_m", "departures")
#: Runs are merged only if they agree in these.
SHARED_SETTINGS = ("command_ms", "streets", "seconds", "resolution", "compute", "seed", "trace")


def condition_of(record: Row) -> Condition:
    """Return the condition that a record is of."""
    return Condition(record["display"], record["delay_ms"], record["trace"])


class Tolerance(NamedTuple):
    """The longest delay up to which all that were tried passed, and the first that failed. Either may be None."""

    display: str
    tolerated_ms: int | None
    failed_ms: int | None


class DrivingResults:
    """Reads the journals of runs on the same streets. Of a condition that several have, the first run's counts.

    Attributes:
        config: The first run's.
        episodes: By display and delay, in the order of the streets. With several models, a display names its own.
        undelayed: The episodes that all are measured against; empty until they are finished.
        summary: A row for each key of `episodes`.
        shortfalls: A sentence on each run that is unfinished.
    """

    def __init__(self, runs: Sequence[RunFolder]) -> None:
        self.runs, self.cards = runs, [run.read_card() for run in runs]
        self.config = self.cards[0]["config"]
        self.problems = Problems.merge(map(Problems.read, runs))
        self.episodes: dict[tuple[str, int], list[Record]] = {}
        self.undelayed: list[Record] = []
        self.shortfalls: list[str] = []
        for run, card in zip(runs, self.cards, strict=True):
            if changed := changes(_shared(self.config), _shared(card["config"])):
                raise InputError(f"{run.path} is not the same study as {runs[0].path} ({changed}). Report each alone.")
            self._read(run, card)
        self.displays = list(dict.fromkeys(display for display, _ in self.episodes))
        self.episodes = dict(sorted(self.episodes.items(), key=lambda one: (self.displays.index(one[0][0]), one[0][1])))
        self.undelayed_rms_m = fmean(one["lane_rms_m"] for one in self.undelayed) if self.undelayed else None
        self.summary = [self._summarise(*key) for key in self.episodes]

    def rows_of(self, display: str) -> list[Row]:
        return [row for row in self.summary if row["display"] == display]

    def tolerance(self, display: str) -> Tolerance:
        rows = [row for row in self.rows_of(display) if row["is_tolerated"] is not None]
        failed_ms = next((row["delay_ms"] for row in rows if not row["is_tolerated"]), None)
        passed_ms = [row["delay_ms"] for row in rows if failed_ms is None or row["delay_ms"] < failed_ms]
        return Tolerance(display, max(passed_ms, default=None), failed_ms)

    def write_tables(self, folder: Path) -> None:
        episodes: list[Record] = [one | {"display": key[0]} for key, own in self.episodes.items() for one in own]
        write_rows(folder / "summary.csv", SUMMARY_COLUMNS, self.summary)
        write_csv(folder / "tolerance.csv", Tolerance._fields, (self.tolerance(one)._asdict() for one in self.displays))
        write_rows(folder / "episodes.csv", ("display", "delay_ms", "street"), episodes)
        columns = list(episodes[0]["path"]) if episodes else []
        moments = (
            one | dict(zip(columns, values, strict=True))
            for one in episodes
            for values in zip(*one["path"].values(), strict=True)
        )
        write_csv(folder / "paths.csv", ("display", "delay_ms", "street", *columns), moments)

    def _read(self, run: RunFolder, card: Record) -> None:
        """Take the conditions that were driven on every street."""
        config, driven = card["config"], defaultdict[Condition, dict[int, Record]](dict)
        for record in run.records("episode"):
            driven[condition_of(record)][record["number"]] = record
        if (count := sum(map(len, driven.values()))) < card["episodes"]:
            self.shortfalls.append(
                f"{run.path.name} has {count} of {card['episodes']} drives. Delays that lack a street are left out."
            )
        whole = {key: [own[n] for n in sorted(own)] for key, own in driven.items() if len(own) == config["streets"]}
        self.undelayed = self.undelayed or whole.get(UNDELAYED, [])
        trace = config["trace"]["name"] if config["trace"] else ""
        for display in config["displays"]:
            for delay_ms in config["delays_ms"]:
                if episodes := whole.get(Condition(display, delay_ms, trace) if delay_ms or trace else UNDELAYED):
                    self.episodes.setdefault((self._name(display, config), delay_ms), episodes)

    def _name(self, display: str, config: Record) -> str:
        models = []
        for own in (card["config"] for card in self.cards):
            models += [own["models"]] * bool(own["models"] and own["models"] not in models)
        if display == HOLD or len(models) == 1:
            return display
        (name,) = config["models"]
        namesakes = [model for model in models if name in model]
        number = f" {namesakes.index(config['models']) + 1}" if len(namesakes) > 1 else ""
        return f"{display} ({name}{number})"

    def _summarise(self, display: str, delay_ms: int) -> Row:
        episodes = self.episodes[display, delay_ms]
        clusters = Clusters([{"drive": one["street"]} for one in episodes])

        def column(name: str, of: Sequence[Record] = episodes) -> np.ndarray:
            return np.array([one[name] for one in of], float)

        def interval(name: str) -> Interval:
            mean, low, high = vars(clusters.interval(column(name))).values()
            return Interval(mean, low and max(low, 0.0), high)

        departures, error = int(column("departures").sum()), interval("lane_rms_m")
        share_low, share_high = wilson_limits(departures, len(episodes))
        ages_ms = [one["age_ms"] for one in episodes if one["age_ms"] is not None]
        row: dict[str, Any] = {
            "display": display,
            "delay_ms": delay_ms,
            "episodes": len(episodes),
            **error.columns("lane_rms_m"),
            "lane_max_m": float(column("lane_max_m").max()),
            "departures": departures,
            "departure_share_low": share_low,
            "departure_share_high": share_high,
            **interval("reversals_per_min").columns("reversals_per_min"),
            "undelayed_rms_m": self.undelayed_rms_m,
            "is_tolerated": self.undelayed_rms_m
            and not departures
            and error.mean <= ERROR_FACTOR * self.undelayed_rms_m,
            "age_ms": fmean(ages_ms) if ages_ms else None,
            "predicted_share": float(column("predicted_share").mean()),
            "trace": episodes[0]["trace"],
            **{name: episodes[0][name] for name in Gains._fields},
        }
        if (held := self.episodes.get((HOLD, delay_ms))) and held is not episodes:
            row |= clusters.interval(column("lane_rms_m") - column("lane_rms_m", held)).columns("vs_hold_m")
        return row


def _shared(config: Record) -> Record:
    return {name: config[name] for name in SHARED_SETTINGS} | {CONTENTS: {}}
