"""The results of `simulate`: read from one run or merged from several, so that like is compared with like."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from genpd.reporting.episodes import SimulationRun, keep_shared
from genpd.reporting.intervals import Clusters
from genpd.reporting.running_stats import BANDS, RunningStats, band_of
from genpd.reporting.tables import Row, columns_of, write_csv, write_rows
from genpd.reporting.wording import counted, listed
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder

ALL = ""  # in place of a trace: all that can be pooled
BASELINE = "hold"
SUMMARY_COLUMNS = (
    "trace",
    "strategy",
    "frames",
    "mad",
    "age_p95_ms",
    "events",
    "recovered",
    "srt_mean_ms",
    "srt_median_ms",
    "uplink_bytes",
)
KEY_COLUMNS = ("trace", "strategy", "drive", "start", "offset_s")
EVENT_COLUMNS = (*KEY_COLUMNS, "object", "label", "time_s", "link_mbps", "outcome", "recovered", "srt_ms")
SEGMENT_TOTALS = ("frames", "psnr", "frozen_s", "uplink_bytes")


@dataclass(frozen=True)
class Trial:
    """One strategy in one episode, summed in each band of link rate."""

    episode: Record
    bands: dict[str, RunningStats]
    used_signals: bool

    @cached_property
    def stats(self) -> RunningStats:
        return RunningStats(self.bands.values())

    @cached_property
    def scores(self) -> Record:
        return self.stats.columns(with_fvd=False)


@dataclass
class StrategyContest:
    """Strategies that had the same episodes, link, compute and judge.

    Attributes:
        trials: Each strategy's, in the same order of episodes.
        run: One of the runs that they are from, for its settings.
        has_whole_link: Whether they were free of the ration of the paper's scenario.
    """

    trials: dict[str, list[Trial]]
    run: SimulationRun
    has_whole_link: bool

    @property
    def reference(self) -> str:
        """The strategy that the others are measured against: `hold`, or else the first."""
        return BASELINE if BASELINE in self.trials else next(iter(self.trials))

    @cached_property
    def episodes(self) -> list[Record]:
        return [trial.episode for trial in self.trials[self.reference]]

    @cached_property
    def traces(self) -> list[str]:
        return list(dict.fromkeys(episode["trace"] for episode in self.episodes))

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.episodes)

    @property
    def scope(self) -> str:
        """What was compared, and on how many episodes."""
        drives = counted(len({episode["drive"] for episode in self.episodes}), "drive")
        traces = listed(self.traces) if len(self.traces) < 3 else counted(len(self.traces), "trace")
        link = (
            f"{self.run.card['config']['link']['delay_ms']:g} ms of base delay" + " and no ration" * self.has_whole_link
        )
        return f"{counted(len(self.episodes), 'episode')} from {drives} on {traces}, with {link}"

    @cached_property
    def measures(self) -> list[str]:
        """The names of the frames' averaged columns."""
        return RunningStats(trial.stats for trials in self.trials.values() for trial in trials).measures

    @cached_property
    def summary(self) -> list[Record]:
        """A row for each strategy, over all episodes."""
        return [_summarise(name, trials) for name, trials in self.trials.items()]

    def scores(self, name: str) -> dict[str, np.ndarray]:
        """Return one column for each strategy, by episode."""
        return {who: np.array([one.scores.get(name, 0) for one in trials]) for who, trials in self.trials.items()}

    def part(self, column: str, value: str) -> "StrategyContest":
        """Return the contest on the episodes of one `trace` or one `drive`."""
        kept = [index for index, episode in enumerate(self.episodes) if episode[column] == value]
        trials = {name: [trials[index] for index in kept] for name, trials in self.trials.items()}
        return StrategyContest(trials, self.run, self.has_whole_link)

    @cached_property
    def drive_rows(self) -> list[Record]:
        drives = dict.fromkeys(episode["drive"] for episode in self.episodes)
        return [{"drive": drive} | row for drive in drives for row in self.part("drive", drive).summary]

    @cached_property
    def band_rows(self) -> list[Record]:
        """A row for each band and strategy. Each band holds other frames, so only `vs_reference` compares bands."""
        rows = []
        for band in BANDS:
            inside = {name: [one.bands[band] for one in own if band in one.bands] for name, own in self.trials.items()}
            scores = {name: RunningStats(own).columns() | {"episodes": len(own)} for name, own in inside.items() if own}
            reference_mad = scores.get(self.reference, {}).get("mad")
            for name, row in scores.items():
                ratio = {"vs_reference": row["mad"] / reference_mad} if reference_mad else {}
                rows.append({"band_mbps": band, "strategy": name} | row | ratio | {"reference": self.reference})
        return rows

    @cached_property
    def pairs(self) -> list[Record]:
        """Each strategy minus each one before it: in MAD, and in the percentage of new objects shown in time."""
        mads, frames, events = self.scores("mad"), self.scores("frames"), self.scores("events")
        shares, rows = self.recovered_shares(), []
        for against, name in combinations(self.trials, 2):
            row: Record = {"strategy": name, "against": against, "episodes": len(self.episodes)}
            row |= self.clusters.interval(mads[name] - mads[against], frames[name]).columns("mad_change")
            if events[name].any():
                change = self.clusters.interval(100 * (shares[name] - shares[against]), events[name])
                row |= change.columns("recovered_percent_change")
            rows.append(row)
        return rows

    def recovered_shares(self) -> dict[str, np.ndarray]:
        """Return the share of new objects that each strategy showed in time, by episode; 0 where there were none."""
        events = self.scores("events")
        return {name: recovered / events[name].clip(1) for name, recovered in self.scores("recovered").items()}


class SimulationResults:
    """What operators saw, by trace and strategy. Rows stay in the journals, and are read again for each use."""

    def __init__(self, runs: Sequence[RunFolder]) -> None:
        self.sources = [SimulationRun.read(run) for run in runs]
        self.cards = [source.card for source in self.sources]
        self.problems = Problems.merge(map(Problems.read, runs))
        self.traces = {name: trace for source in self.sources for name, trace in source.traces.items()}
        for trace in self.traces:
            self.problems.skipped += keep_shared(self.sources, trace)

    def frames(self) -> Iterator[Record]:
        """Yield the rows of `frames.csv`."""
        for source in self.sources:
            for key, _, segment in source.records("segment"):
                yield from (key | row for row in segment["frames"])

    def events(self) -> Iterator[Record]:
        """Yield the rows of `events.csv`."""
        for source in self.sources:
            yield from (key | event for key, _, event in source.records("event"))

    @cached_property
    def contests(self) -> list[StrategyContest]:
        """The sets of like rivals. Traces are pooled where they had the same strategies under the same conditions."""
        contests: dict[tuple, StrategyContest] = {}
        for trace in sorted(self.traces, key=lambda name: self.traces[name]["is_paper_gap"]):
            for conditions, contest in self._contests_on(trace).items():
                pooled = contests.setdefault((conditions, frozenset(contest.trials)), contest)
                if pooled is not contest:
                    pooled.trials = {name: trials + contest.trials[name] for name, trials in pooled.trials.items()}
        return list(contests.values())

    @cached_property
    def summary(self) -> list[Record]:
        """The rows of `summary.csv`."""
        return [{"trace": trace} | row for trace in self.traces for part in self.on(trace) for row in part.summary]

    @cached_property
    def strategies(self) -> list[str]:
        return list(dict.fromkeys(row["strategy"] for row in self.summary))

    @property
    def shortfalls(self) -> list[str]:
        """A sentence on each run that did not reach its end."""
        return [
            f"Unfinished: {source.run.path.resolve().name} has {source.finished:,} of "
            f"{counted(source.card['episodes'], 'episode')}."
            for source in self.sources
            if not source.is_complete
        ]

    def on(self, trace: str) -> list[StrategyContest]:
        """Return the contests on one trace, or for `ALL` the first pooled one."""
        return self.contests[:1] if trace == ALL else self._parts[trace]

    def pooled(self) -> list[Record]:
        """Return a summary over `ALL` traces."""
        return [row for contest in self.on(ALL) for row in contest.summary]

    def bands(self, trace: str) -> list[Record]:
        """Return the rows of `bands.csv` for one trace, or for `ALL`."""
        return [{"trace": trace} | row for contest in self.on(trace) for row in contest.band_rows]

    def write_tables(self, folder: Path) -> None:
        """Write `summary`, `bands`, `drives`, `pairs`, `frames`, `segments` and `events` as CSV files."""
        write_rows(folder / "summary.csv", SUMMARY_COLUMNS, self.summary)
        bands = [row for trace in self.traces for row in self.bands(trace)]
        write_rows(folder / "bands.csv", ["trace", "band_mbps", *SUMMARY_COLUMNS], bands)
        parts = [(trace, part) for trace in self.traces for part in self.on(trace)]
        drives = [{"trace": trace} | row for trace, part in parts for row in part.drive_rows]
        write_rows(folder / "drives.csv", ["trace", "strategy", "drive", *SUMMARY_COLUMNS], drives)
        pairs = [{"trace": trace} | row for trace, part in parts for row in part.pairs]
        write_rows(folder / "pairs.csv", ["trace", "strategy", "against", "episodes", "mad_change"], pairs)
        for name, first, rows in (
            ("frames", KEY_COLUMNS, self.frames),
            ("segments", KEY_COLUMNS, self._segments),
            ("events", EVENT_COLUMNS, self.events),
        ):
            write_csv(folder / f"{name}.csv", columns_of(rows(), first), rows())

    def _segments(self) -> Iterator[Record]:
        for source in self.sources:
            for key, episode, segment in source.records("segment"):
                stats = RunningStats()
                for row in segment["frames"]:
                    stats.add_frame(row, 1 / episode["fps"])
                columns = stats.columns()
                scores = {name: columns[name] for name in ("frames", *stats.measures, *SEGMENT_TOTALS)}
                yield key | {"segment": segment["frames"][0]["segment"]} | scores

    @cached_property
    def _parts(self) -> dict[str, list[StrategyContest]]:
        return {trace: list(self._contests_on(trace).values()) for trace in self.traces}

    def _contests_on(self, trace: str) -> dict[str, StrategyContest]:
        contests: dict[str, StrategyContest] = {}
        for source in self.sources:
            episodes = source.episodes_on(trace)
            for strategy in source.card["config"]["strategies"] if episodes else ():
                empty = StrategyContest({}, source, source.has_whole_link(trace, strategy))
                contest, name = (
                    contests.setdefault(source.conditions(trace, strategy), empty),
                    source.names[trace, strategy],
                )
                contest.trials[name] = [
                    Trial(one, dict(self._stats[one["take"], name]), strategy in one.get("used_signals", ()))
                    for one in episodes
                ]
        return contests

    @cached_property
    def _stats(self) -> dict[tuple[str, str], dict[str, RunningStats]]:
        """By take and strategy, then by band. Features belong to no band."""
        stats = defaultdict[tuple[str, str], dict[str, RunningStats]](lambda: defaultdict(RunningStats))
        for source in self.sources:
            max_age_ms = source.card["config"]["max_age_ms"]
            for key, episode, segment in source.records("segment"):
                bands = stats[episode["take"], key["strategy"]]
                bands["features"].add_features(segment)
                for row in segment["frames"]:
                    row["mad_young"] = row["mad"] if row["received_age_ms"] <= max_age_ms else None
                    bands[band_of(row["link_mbps"])].add_frame(row, 1 / episode["fps"])
            for key, episode, event in source.records("event"):
                stats[episode["take"], key["strategy"]][band_of(event["link_mbps"])].add_event(event)
        return stats


def _summarise(name: str, trials: Sequence[Trial]) -> Record:
    row = {"strategy": name, "episodes": len(trials), "used_signals": any(trial.used_signals for trial in trials)}
    return RunningStats(trial.stats for trial in trials).columns() | row | _peaks(trial.episode for trial in trials)


def _peaks(episodes: Iterable[Row]) -> Record:
    """Return what the meters found. Strategies run together, so these are the whole process's."""
    episodes = list(episodes)
    names = [name for name in ("peak_vram_gib", "peak_ram_gib") if name in episodes[0]]
    peaks = {name: max(episode.get(name, 0) for episode in episodes) for name in names}
    return peaks | {"pipeline_s": sum(episode.get("seconds", 0) for episode in episodes)}
