"""The results of `evaluate`: read from one run or merged from several, so that like is compared with like."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from operator import itemgetter
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.reporting.intervals import Clusters
from genpd.reporting.series import BASELINE, Series
from genpd.reporting.tables import columns_of, write_csv, write_rows
from genpd.reporting.verdicts import values_of
from genpd.reporting.wording import counted
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder
from genpd.sources import Skipped

KEY_COLUMNS = ("model", "resolution")
SUMMARY_COLUMNS = (
    *KEY_COLUMNS,
    "clips",
    "mad",
    "mad_std",
    "sec_per_frame",
    "sec_per_frame_std",
    "rollout_s",
    "peak_vram_gib",
)
PAIR_COLUMNS = (*KEY_COLUMNS, "against", "clips", "mad_change", "mad_change_low", "mad_change_high")


@dataclass
class ModelContest:
    """The stale frame, and the models that had the same clips, resolution and kind of input.

    Attributes:
        baseline: The stale frame.
        models: Its rivals. Their rows are in the order of the baseline's.
        inputs: `pictures` or `signals`, where a benchmark has both kinds or only the second; else empty.
    """

    baseline: Series
    models: list[Series]
    inputs: str

    @property
    def series(self) -> list[Series]:
        return [self.baseline, *self.models]

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.baseline.rows)

    @property
    def name(self) -> str:
        """What tells its files from those of the other contests."""
        return self.baseline.resolution + "_signals" * (self.inputs == "signals")

    @property
    def scope(self) -> str:
        """What was compared, and on how many clips."""
        summary = self.baseline.summary
        inputs = {"": "", "pictures": ", from pictures alone", "signals": ", with the vehicle's signals"}[self.inputs]
        planned = max((one.planned for one in self.series if one.status != "done"), default=0)
        clips = f"{summary['clips']:,} of {counted(planned, 'clip')}" if planned else counted(summary["clips"], "clip")
        return f"{clips} from {counted(summary['drives'], 'drive')} at {summary['resolution']}{inputs}"


@dataclass
class Benchmark:
    """What one or more runs scored.

    Attributes:
        series: Those that are compared. At each resolution they all have the same clips, in the same order.
        set_aside: Those that failed or did not finish, with whatever clips they scored.
        cards: Each run's `run.json`.
        problems: What the runs skipped, and what failed.
    """

    series: list[Series] = field(default_factory=list)
    set_aside: list[Series] = field(default_factory=list)
    cards: list[Record] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)

    @classmethod
    def read(cls, *runs: RunFolder) -> "Benchmark":
        """Read runs, whether or not they finished."""
        problems = [Problems.read(run) for run in runs]
        benchmark = cls(cards=[run.read_card() for run in runs], problems=Problems.merge(problems))
        at_resolution = defaultdict(list)
        for run, own_problems in zip(runs, problems, strict=True):
            for series in _read_series(run, own_problems):
                at_resolution[series.resolution].append(series)
        for resolution in sorted(at_resolution, key=Size.parse) if len(runs) > 1 else at_resolution:
            benchmark._add(at_resolution[resolution])
        return benchmark

    @classmethod
    def merge(cls, runs: Sequence[RunFolder]) -> "Benchmark":
        """Read runs, and refuse several that cannot be compared."""
        merged = cls.read(*runs)
        if len(runs) > 1 and len({series.rows[0]["horizon"] for series in merged.series}) != 1:
            raise InputError(
                "These runs have no clip in common, so they cannot be compared. "
                "Run them with the same --data, --data.* options and --clips."
            )
        return merged

    @cached_property
    def contests(self) -> list[ModelContest]:
        contests = []
        for baseline in (one for one in self.series if one.is_baseline):
            models = [one for one in self._at(baseline.resolution) if not one.is_baseline]
            alone, signalled = (
                [one for one in models if one.summary["used_signals"] is flag] for flag in (False, True)
            )
            if alone or not signalled:
                contests.append(ModelContest(baseline, alone, "pictures" if signalled else ""))
            if signalled:
                contests.append(ModelContest(baseline, signalled, "signals"))
        return contests

    @cached_property
    def pairs(self) -> list[Record]:
        """The rows of `pairs.csv`: the MAD of each model minus that of each one before it."""
        rows = []
        for resolution in dict.fromkeys(one.resolution for one in self.series):
            series = self._at(resolution)
            clusters, mads = Clusters(series[0].rows), {one.model: values_of(one.rows, "mad") for one in series}
            for against, one in combinations(series, 2):
                row = {"model": one.model, "resolution": resolution, "against": against.model, "clips": len(one.rows)}
                row |= clusters.interval(mads[one.model] - mads[against.model]).columns("mad_change")
                same_inputs = against.is_baseline or one.summary["used_signals"] == against.summary["used_signals"]
                rows.append(row | {"same_inputs": same_inputs})
        return rows

    @property
    def shortfalls(self) -> list[str]:
        """A sentence on each piece of work that did not reach its end."""
        sentences = [
            f"Unfinished: the comparison at {one.resolution} has {len(one.rows):,} of {counted(one.planned, 'clip')}."
            for one in self.series
            if one.status != "done"
        ]
        for one in self.set_aside:
            ending = "failed after" if one.status == "failed" else "is unfinished, with"
            progress = f"{len(one.rows):,} of {counted(one.planned, 'clip')}"
            sentences.append(f"{one.model} at {one.resolution} {ending} {progress}, and is in no comparison.")
        if any(one.status == "unfinished" for one in (*self.series, *self.set_aside)):
            sentences.append("Repeat the command to go on.")
        return list(dict.fromkeys(sentences))

    def write_tables(self, folder: Path) -> None:
        """Write `summary.csv`, `clips.csv`, `drives.csv`, `pairs.csv` and `delay.csv`."""
        summaries = [one.summary for one in self.series] + [one.progress for one in self.set_aside if one.rows]
        write_rows(folder / "summary.csv", SUMMARY_COLUMNS, summaries)
        steps = [f"mad_{step}" for step in range(1, self.series[0].rows[0]["horizon"] + 1)] if self.series else []
        columns = columns_of(self._clip_rows(), [*KEY_COLUMNS, "drive", "start", "mad", *steps, "rollout_s"])
        write_csv(folder / "clips.csv", columns, self._clip_rows())
        drives = [row for one in self.series for row in one.drive_rows]
        write_rows(folder / "drives.csv", [*KEY_COLUMNS, "drive", "clips"], drives)
        write_rows(folder / "pairs.csv", PAIR_COLUMNS, self.pairs)
        write_rows(folder / "delay.csv", KEY_COLUMNS, [row for one in self.series for row in one.delay_rows])

    def _at(self, resolution: str) -> list[Series]:
        return [one for one in self.series if one.resolution == resolution]

    def _clip_rows(self) -> Iterator[Record]:
        return (
            row | {"model": one.model} for one in (*self.series, *self.set_aside) for row in (*one.rows, *one.ahead)
        )

    def _add(self, candidates: list[Series]) -> None:
        """Sort the series of one resolution into those that are compared and those that are set aside."""
        rivals = _furthest([one for one in candidates if not one.is_baseline])
        baselines = [one for one in candidates if one.is_baseline]
        baselines = [one for one in baselines if one.run is rivals[0].run] if rivals else _furthest(baselines)
        named: list[Series] = []
        for series in self._on_shared_clips([*baselines, *rivals]):
            if not any(_is_repeat(series, other) for other in named):
                named.append(_named_apart(series, named))
        self.series += named
        for series in candidates:
            is_accounted_for = bool(named) if series.is_baseline else series in rivals
            if series.status != "done" and not is_accounted_for:
                named.append(_named_apart(series, named))
                self.set_aside.append(named[-1])

    def _on_shared_clips(self, series: list[Series]) -> list[Series]:
        clip_of = _clip_key(series)
        scored = [set(map(clip_of, one.rows)) for one in series]
        shared = set.intersection(*scored) if scored else set()
        if unshared := len(set().union(*scored) - shared):
            reason = f"No model is compared on {counted(unshared, 'clip')} that not every model was scored on."
            self.problems.skipped.append(Skipped(series[0].resolution, reason))
        return [_on_clips(one, shared, clip_of) for one in series if shared]


def _furthest(series: Sequence[Series]) -> list[Series]:
    """Return those that finished or, if none did, those that were under way when their run stopped."""
    started = [one for one in series if one.rows and one.status != "failed"]
    return [one for one in started if one.status == "done"] or started


def _read_series(run: RunFolder, problems: Problems) -> Iterator[Series]:
    card = run.read_card()
    config, planned = card["config"], card.get("clips", 0)
    unreadable = sum(record["attempt"] == card.get("attempt") for record in _distinct_skips(run))
    failed = {(failure.model, failure.resolution) for failure in problems.failures}
    groups: dict[tuple[str, str], dict[tuple, Record]] = defaultdict(dict)
    for row in run.records("clip"):
        groups[row["model"], row["resolution"]][row["drive"], row["start"]] = row
    for resolution in config["resolutions"]:
        stale = groups[BASELINE, resolution]
        for model, settings in config["models"].items():
            own = groups[model, resolution]
            keys = sorted(own.keys() & stale.keys())
            settings = settings | {"device": config["device"], "seed": config["seed"]}
            paired = [own[key] for key in keys], [stale[key] for key in keys]
            series = Series(model, resolution, *paired, run, settings, planned, "done")
            if len(keys) < planned - unreadable:
                series.status = "failed" if failed & {(model, resolution), (model, "")} else "unfinished"
            yield series


def _distinct_skips(run: RunFolder) -> list[Record]:
    """Return a record of each clip that could not be read. Each pass over the footage writes it again."""
    return list({(record["attempt"], record["skip"]["name"]): record for record in run.records("skip")}.values())


def _clip_key(series: Sequence[Series]) -> Callable[[Record], tuple]:
    """Return what makes two rows scores of the same frames: within a run their names, and between runs content."""
    if len({one.run.path for one in series}) == 1:
        return itemgetter("drive", "start")
    content = "clip_id" if all("clip_id" in one.rows[0] for one in series) else "drive_id"  # format 1 has only this
    return itemgetter(content, "start", "fps", "context", "horizon", "stretch")


def _on_clips(series: Series, clips: set[tuple], clip_of: Callable[[Record], tuple]) -> Series:
    """Return a series with only these clips, once each, in an order that is the same for every run."""
    pairs = {clip_of(row): (row, stale) for row, stale in zip(series.rows, series.stale, strict=True)}
    rows, stale = zip(*(pairs[clip] for clip in sorted(clips)), strict=True)
    ahead = [row for row in series.rows if series.status != "done" and clip_of(row) not in clips]
    return replace(series, rows=list(rows), stale=list(stale), ahead=ahead)


def _is_repeat(series: Series, other: Series) -> bool:
    """Whether two runs scored one model, set up alike, to the same result."""
    scores = [[(row["model"], row["mad"]) for row in one.rows] for one in (series, other)]
    return series.is_baseline or (series.settings == other.settings and scores[0] == scores[1])


def _named_apart(series: Series, others: Sequence[Series]) -> Series:
    taken = {other.model for other in others}
    spellings = (series.model, f"{series.model} ({series.run.path.resolve().name})", f"{series.model} ({len(others)})")
    return replace(series, model=next(name for name in spellings if name not in taken))
