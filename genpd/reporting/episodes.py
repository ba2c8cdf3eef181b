"""The journals of `simulate`, cut down to the episodes on which their strategies can be compared."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from genpd.core.errors import InputError
from genpd.reporting.running_stats import SRT_KINDS
from genpd.reporting.tables import Row
from genpd.reporting.wording import counted
from genpd.runs.run_folder import Record, RunFolder
from genpd.simulation.traces.trace_sources import FADING_5G
from genpd.sources import Skipped

EPISODE_COLUMNS = ("trace", "drive", "start", "offset_s")


def episode_of(record: Row) -> tuple:
    """Return the names of an episode, which are unique within a run."""
    return tuple(record[name] for name in EPISODE_COLUMNS)


@dataclass(eq=False)
class SimulationRun:
    """One run's part in the results.

    Attributes:
        run: Its folder.
        card: Its `run.json`.
        traces: What it recorded of each trace, by name.
        episodes: Those that finished and are compared, by the id of their take.
        names: What the results call each of its strategies, on each trace.
        finished: How many episodes it finished.
    """

    run: RunFolder
    card: Record
    traces: dict[str, Record]
    episodes: dict[str, Record]
    names: dict[tuple[str, str], str]
    finished: int

    @classmethod
    def read(cls, run: RunFolder) -> "SimulationRun":
        card = run.read_card()
        traces = {record["name"]: _migrate_trace(record) for record in run.records("trace")}
        latest = {episode_of(record): record for record in run.records("episode")}
        names = {(trace, name): name for trace in traces for name in card["config"]["strategies"]}
        return cls(run, card, traces, {record["take"]: record for record in latest.values()}, names, len(latest))

    @property
    def is_complete(self) -> bool:
        return self.finished >= self.card["episodes"]

    def episodes_on(self, trace: str) -> list[Record]:
        return [episode for episode in self.episodes.values() if episode["trace"] == trace]

    def records(self, kind: str) -> Iterator[tuple[Record, Record, Record]]:
        """Yield each record of a finished episode, after its key columns and that episode."""
        for record in self.run.records(kind):
            if episode := self.episodes.get(record.pop("take")):
                key = {name: episode[name] for name in EPISODE_COLUMNS}
                key["strategy"] = self.names[episode["trace"], record.pop("strategy")]
                yield key, episode, _migrate_event(record) if kind == "event" else record

    def conditions(self, trace: str, strategy: str) -> str:
        """Return the link, compute and judge that a strategy had. Rivals are those for which this is equal."""
        config, record = self.card["config"], self.traces[trace]
        device = config["device"] if config["compute"]["table"] == "measured" else None
        settings = [config[name] for name in ("link", "compute", "detector", "resolution")]
        ration = record["is_paper_gap"], self.has_whole_link(trace, strategy)
        return json.dumps([settings, device, ration], sort_keys=True)

    def has_whole_link(self, trace: str, strategy: str) -> bool:
        """Whether a strategy was free of the ration that the paper's scenario puts on the others."""
        record = self.traces[trace]
        return record["is_paper_gap"] and not record["is_rationed"] and strategy.startswith("adaptive")


def _migrate_trace(record: Record) -> Record:
    """Add what format 1 does not state."""
    return {"is_generated": record["is_paper_gap"] or record["name"] == FADING_5G, "is_rationed": False} | record


def _migrate_event(event: Record) -> Record:
    """Format 1 gives an object that was never shown its time in view as a recovery time. It has none."""
    if event["outcome"] == "shown" or event["srt_ms"] is None:
        return event
    return event | {name: None for kind in SRT_KINDS if (name := f"{kind}_ms") in event}


def keep_shared(runs: Sequence[SimulationRun], trace: str) -> list[Skipped]:
    """Keep only the episodes that every run on a trace has, in one order, and tell apart strategies of one name.

    A run that did not finish is left out if another did, so that it does not cut that one down.
    """
    runs = [run for run in runs if trace in run.traces]
    if len(runs) < 2:
        return []
    compared = [run for run in runs if run.is_complete] or runs
    has_ids = all("clip_id" in episode for run in compared for episode in run.episodes.values())
    contents = {run: {_content(run, one, has_ids): one for one in run.episodes_on(trace)} for run in compared}
    shared = set.intersection(*map(set, contents.values()))
    if not shared:
        raise InputError(
            f"These runs have no episode in common on {trace}, so they cannot be compared. "
            "Run them with the same --data, --resolution, --offsets and --seed."
        )
    taken = set()
    for number, run in enumerate(runs, start=1):
        kept = [contents[run][content] for content in sorted(shared)] if run in compared else []
        others = [episode for episode in run.episodes.values() if episode["trace"] != trace]
        run.episodes = {episode["take"]: episode for episode in (*others, *kept)}
        for name in run.card["config"]["strategies"] if kept else ():
            spellings = (name, f"{name} ({run.run.path.resolve().name})", f"{name} ({number})")
            run.names[trace, name] = next(spelling for spelling in spellings if spelling not in taken)
            taken.add(run.names[trace, name])
    reasons = [
        f"The unfinished run {run.run.path.resolve().name} is not compared." for run in runs if run not in compared
    ]
    if unshared := len(set().union(*contents.values()) - shared):
        reasons.append(f"{counted(unshared, 'episode')} not in every run, so no strategy is compared there.")
    return [Skipped(trace, reason) for reason in reasons]


def _content(run: SimulationRun, episode: Row, has_ids: bool) -> tuple:
    """Return what makes two episodes, of any runs, the same frames on the same trace."""
    names = ("trace_id", "offset_s", "clip_id" if has_ids else "drive_id", "start", "frames", "fps")
    config = run.card["config"]
    return *(episode[name] for name in names), config["resolution"], config["data"]["stretch"]
