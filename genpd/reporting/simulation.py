"""The results of `simulate`: read from one run or merged from several, and summarised."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from genpd.core.errors import InputError
from genpd.reporting.tables import Row, columns_of, write_csv
from genpd.reporting.tally import BANDS, Tally, band_of
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder
from genpd.sources import Skipped

ALL = ""  # in place of a trace or a band: all of them together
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
EPISODE_COLUMNS = ("trace", "drive", "start", "offset_s")
KEY_COLUMNS = ("trace", "strategy", "drive", "start", "offset_s")
SEGMENT_COLUMNS = ("frames", "mad", "mse", "psnr", "ssim", "lpips", "object_mad", "frozen_s", "uplink_bytes")


@dataclass
class Source:
    """One run's part in the results.

    Attributes:
        run: Its folder.
        card: Its `run.json`.
        episodes: Those that finished, by the id of their take.
        names: What the results call each of its strategies, on each trace.
    """

    run: RunFolder
    card: Record
    episodes: dict[str, Record]
    names: dict[tuple[str, str], str]

    @classmethod
    def read(cls, run: RunFolder) -> "Source":
        card = run.read_card()
        latest = {episode_of(record): record for record in run.records("episode")}
        config = card["config"]
        names = {(trace, name): name for trace in config["traces"] for name in config["strategies"]}
        return cls(run, card, {record["take"]: record for record in latest.values()}, names)

    def records(self, kind: str) -> Iterator[tuple[Record, Record, Record]]:
        """Yield each record of a finished episode, after its key columns and that episode."""
        for record in self.run.records(kind):
            if episode := self.episodes.get(record.pop("take")):
                key = {name: episode[name] for name in EPISODE_COLUMNS}
                yield key | {"strategy": self.names[episode["trace"], record.pop("strategy")]}, episode, record


def episode_of(record: Row) -> tuple:
    """Return the names of an episode, which are unique within a run."""
    return tuple(record[name] for name in EPISODE_COLUMNS)


class Outages:
    """What operators saw, by trace and strategy. Rows stay in the journals, and are read again for each use."""

    def __init__(self, runs: Sequence[RunFolder]) -> None:
        self.sources = [Source.read(run) for run in runs]
        self.cards = [source.card for source in self.sources]
        self.problems = Problems.merge(map(Problems.read, runs))
        self.traces: dict[str, Record] = {}
        for source in self.sources:
            self.traces |= {record["name"]: record for record in source.run.records("trace")}
        for trace in self.traces:
            self._pair(trace)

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
    def summary(self) -> list[Record]:
        """The rows of `summary.csv`."""
        rows = []
        for source in self.sources:
            for (trace, _), strategy in source.names.items():
                episodes = [episode for episode in source.episodes.values() if episode["trace"] == trace]
                if episodes:
                    row = {"trace": trace, "strategy": strategy} | self._tallies[trace, strategy, ALL].columns()
                    rows.append(row | {"episodes": len(episodes)} | _peaks(episodes))
        return sorted(rows, key=lambda row: list(self.traces).index(row["trace"]))

    @cached_property
    def strategies(self) -> list[str]:
        return list(dict.fromkeys(row["strategy"] for row in self.summary))

    def pooled(self) -> list[Record]:
        """Return a summary over all traces but `paper_gap`."""
        keys = [key for strategy in self.strategies if (key := (ALL, strategy, ALL)) in self._tallies]
        return [{"strategy": key[1]} | self._tallies[key].columns() for key in keys]

    def bands(self, trace: str) -> list[Record]:
        """Return the rows of `bands.csv` for one trace, or for `ALL`."""
        keys = [(trace, strategy, band) for band in BANDS for strategy in self.strategies]
        return [
            {"trace": trace, "band_mbps": key[2], "strategy": key[1]} | self._tallies[key].columns()
            for key in keys
            if key in self._tallies
        ]

    def write_tables(self, folder: Path) -> None:
        """Write `summary.csv`, `bands.csv`, `frames.csv`, `segments.csv` and `events.csv`."""
        write_csv(folder / "summary.csv", columns_of(self.summary, SUMMARY_COLUMNS), self.summary)
        bands = [row for trace in self.traces for row in self.bands(trace)]
        write_csv(folder / "bands.csv", columns_of(bands, ["trace", "band_mbps", *SUMMARY_COLUMNS]), bands)
        for name, rows in (("frames", self.frames), ("segments", self._segments), ("events", self.events)):
            write_csv(folder / f"{name}.csv", columns_of(rows(), KEY_COLUMNS), rows())

    def _segments(self) -> Iterator[Record]:
        for source in self.sources:
            for key, episode, segment in source.records("segment"):
                tally = Tally()
                for row in segment["frames"]:
                    tally.add_frame(row, 1 / episode["fps"])
                scores = {name: value for name, value in tally.columns().items() if name in SEGMENT_COLUMNS}
                yield key | {"segment": segment["frames"][0]["segment"]} | scores

    @cached_property
    def _tallies(self) -> dict[tuple[str, str, str], Tally]:
        tallies = defaultdict[tuple[str, str, str], Tally](Tally)

        def tallies_of(key: Row, *bands: str) -> Iterator[Tally]:
            traces = [key["trace"]] if self.traces[key["trace"]]["is_paper_gap"] else [key["trace"], ALL]
            return (tallies[trace, key["strategy"], band] for trace in traces for band in (ALL, *bands))

        for source in self.sources:
            max_age_ms = source.card["config"]["max_age_ms"]
            for key, episode, segment in source.records("segment"):
                for tally in tallies_of(key):
                    tally.add_features(segment)
                for row in segment["frames"]:
                    row["mad_young"] = row["mad"] if row["received_age_ms"] <= max_age_ms else None
                    for tally in tallies_of(key, band_of(row["link_mbps"])):
                        tally.add_frame(row, 1 / episode["fps"])
            for key, _, event in source.records("event"):
                for tally in tallies_of(key, band_of(event["link_mbps"])):
                    tally.add_event(event)
        return dict(tallies)

    def _pair(self, trace: str) -> None:
        """Keep only the episodes that every run on a trace has, and tell apart strategies of one name."""
        sources = [source for source in self.sources if trace in source.card["config"]["traces"]]
        if len(sources) < 2:
            return
        contents = [
            {take: _content(source, episode) for take, episode in source.episodes.items() if episode["trace"] == trace}
            for source in sources
        ]
        shared = set.intersection(*(set(content.values()) for content in contents))
        if not shared:
            raise InputError(
                f"These runs have no episode in common on {trace}, so they cannot be compared. "
                "Run them with the same --data, --resolution, --offsets and --seed."
            )
        if unshared := len({one for content in contents for one in content.values()} - shared):
            self.problems.skipped.append(Skipped(trace, f"{unshared} episodes are not in every run, and are left out."))
        taken = set()
        for number, (source, content) in enumerate(zip(sources, contents, strict=True), start=1):
            for take in (take for take, one in content.items() if one not in shared):
                del source.episodes[take]
            for name in source.card["config"]["strategies"]:
                spellings = (name, f"{name} ({source.run.path.resolve().name})", f"{name} ({number})")
                source.names[trace, name] = next(spelling for spelling in spellings if spelling not in taken)
                taken.add(source.names[trace, name])


def _content(source: Source, episode: Row) -> tuple:
    """Return what makes two episodes, of any runs, the same frames on the same link."""
    names = ("trace_id", "offset_s", "drive_id", "start", "frames", "fps")
    config = source.card["config"]
    return *(episode[name] for name in names), config["resolution"], config["data"]["stretch"]


def _peaks(episodes: Sequence[Row]) -> Record:
    """Return what the meters found. Strategies run together, so these are the whole process's."""
    names = [name for name in ("peak_vram_gib", "peak_ram_gib") if name in episodes[0]]
    peaks = {name: max(episode.get(name, 0) for episode in episodes) for name in names}
    return peaks | {"pipeline_s": sum(episode["seconds"] for episode in episodes)}
