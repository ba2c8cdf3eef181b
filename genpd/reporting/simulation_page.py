"""The simulation's `report.html`, and its summary in the terminal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from genpd.reporting import simulation_tables as tables
from genpd.reporting.episodes import episode_of
from genpd.reporting.filming import SAMPLE_SECONDS, film_folder
from genpd.reporting.page import write_page
from genpd.reporting.plots import LIMIT_COLOUR, Plot, Style, styles_of
from genpd.reporting.running_stats import BANDS, RunningStats
from genpd.reporting.simulation import BASELINE, SimulationResults, StrategyContest, Trial
from genpd.reporting.strategy_choice import answer
from genpd.reporting.tables import Row
from genpd.reporting.wording import counted
from genpd.runs.run_folder import Record
from genpd.simulation.traces.trace import OUTAGE_MBPS

MAX_PLOTTED_TRACES = 8


@dataclass(frozen=True)
class EpisodeVideo:
    """An episode that has a video and a strip."""

    episode: Record
    video: Path
    strip: Path

    @property
    def title(self) -> str:
        return _title(self.episode)


@dataclass(frozen=True)
class LinkUse:
    """What the link was like in some episodes."""

    seconds: float
    mean_mbps: float
    outage_s: float
    dead_s: float

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "LinkUse":
        def seconds_in(*bands: str) -> float:
            inside = RunningStats(one.bands[band] for one in trials for band in bands if band in one.bands)
            return inside.columns().get("seconds", 0)

        whole = RunningStats(one.stats for one in trials).columns(with_fvd=False)
        return cls(whole["seconds"], whole["link_mbps"], seconds_in(*list(BANDS)[1:]), seconds_in("zero"))

    def __str__(self) -> str:
        outage = f"{self.outage_s:.1f} s at {OUTAGE_MBPS:g} Mbps or less"
        outage += f", of which {self.dead_s:.1f} s at zero" if self.dead_s else ""
        whole = f"{self.seconds:,.1f} s at a mean of {self.mean_mbps:.3g} Mbps"
        return f"{whole}, with {outage if self.outage_s else 'no outage'}"


def samples_of(results: SimulationResults) -> list[EpisodeVideo]:
    """Return the episodes that were filmed for the report."""
    folders = [
        (episode, film_folder(source.run.path, "samples", episode))
        for source in results.sources
        for episode in source.episodes.values()
    ]
    samples = [EpisodeVideo(episode, folder / "video.mp4", folder / "strip.jpg") for episode, folder in folders]
    return [sample for sample in samples if sample.video.exists() and sample.strip.exists()]


def print_summary(results: SimulationResults) -> None:
    """Print the main figures, the answer, and what is unfinished."""
    for contest in results.contests:
        tables.results_table(contest).print()
    for contest in results.contests:
        print(answer(contest, styles_of(results.strategies, BASELINE)))
    for sentence in results.shortfalls:
        print(sentence)


def write_report(results: SimulationResults, path: Path) -> None:
    """Write the page, and beside it the `paper` folder."""
    styles, samples = styles_of(results.strategies, BASELINE), samples_of(results)
    trials = {name: parts[0].trials[parts[0].reference] for name in results.traces if (parts := results.on(name))}
    uses = {episode_of(one.episode): LinkUse.of([one]) for own in trials.values() for one in own}
    episodes = {episode_of(one.episode): one.episode for own in trials.values() for one in own}
    chosen = {episode_of(one.episode) for one in samples if "film_from_s" in one.episode}  # format 1 chose otherwise
    worst_first = sorted(uses, key=lambda key: (key not in chosen, -round(uses[key].outage_s, 3), uses[key].mean_mbps))
    samples.sort(key=lambda sample: worst_first.index(episode_of(sample.episode)))
    plotted = [name for name in trials if not results.traces[name]["is_paper_gap"]][:MAX_PLOTTED_TRACES]
    write_page(
        path,
        "simulation.html.jinja",
        results=results,
        sections=[_section(results, contest, number, styles) for number, contest in enumerate(results.contests, 1)],
        strategies=tables.strategy_terms(results.strategies),
        worst=worst_first and {"title": _title(episodes[worst_first[0]]), "use": uses[worst_first[0]]},
        films=[(sample, uses[episode_of(sample.episode)]) for sample in samples],
        traces=[(results.traces[name], LinkUse.of(own)) for name, own in trials.items()],
        link_plots=[_rates(results.traces[name], trials[name], number) for number, name in enumerate(plotted, 1)]
        + _transmission(results, samples, styles),
    )


def _title(episode: Row) -> str:
    return "{drive} on {trace}, from {offset_s:.1f} s of the trace".format_map(episode)


def _section(
    results: SimulationResults, contest: StrategyContest, number: int, styles: Mapping[str, Style]
) -> dict[str, Any]:
    suffix, is_papers = _suffix(number), results.traces[contest.traces[0]]["is_paper_gap"]
    by_trace = [contest.part("trace", trace) for trace in contest.traces] if len(contest.traces) > 1 else []
    has_bands = not is_papers and len(contest.trials) > 1
    return {
        "contest": contest,
        "answer": answer(contest, styles),
        "results": tables.results_table(contest, f"results{suffix}"),
        "details": tables.details_table(contest, f"details{suffix}"),
        "pairs": tables.pairs_table(contest, f"pairs{suffix}"),
        "drives": tables.drive_tables(contest, f"drives{suffix}"),
        "traces": [
            tables.results_table(one, f"results{suffix}_trace_{index}") for index, one in enumerate(by_trace, 1)
        ],
        "bands": has_bands and tables.bands_table(contest, f"bands{suffix}"),
        "band_plots": _by_band(contest, styles, suffix) if has_bands else [],
        "paper": tables.paper_tables(contest, suffix) if is_papers and not contest.has_whole_link else [],
    }


def _suffix(number: int) -> str:
    return f"_{number}" * (number > 1)


def _by_band(contest: StrategyContest, styles: Mapping[str, Style], suffix: str) -> list[Plot]:
    """Plot unjoined points, because each band holds other footage."""
    rows, reference = contest.band_rows, contest.reference
    error = Plot(
        f"Error over that of {reference}, on the same frames.",
        "Link rate (Mbps)",
        "Relative MAD",
        f"error_by_band{suffix}",
    )
    values = {error: [(row, row["vs_reference"]) for row in rows if "vs_reference" in row]}
    if any(row["events"] for row in rows):
        caption = "New road users that were on screen within 250 ms."
        in_time = Plot(caption, "Link rate (Mbps)", "Recovered (%)", f"recovery_by_band{suffix}")
        values[in_time] = [(row, 100 * row["recovered"] / row["events"]) for row in rows if row["events"]]
    bands = list(dict.fromkeys(row["band_mbps"] for row in rows))
    for plot, points in values.items():
        for name, shift in zip(contest.trials, np.linspace(-0.25, 0.25, len(contest.trials)), strict=True):
            own = [(bands.index(row["band_mbps"]) + shift, value) for row, value in points if row["strategy"] == name]
            plot.axes.plot(*np.reshape(own, (-1, 2)).T, **{"marker": "o", **styles[name], "linestyle": "none"})
        plot.axes.set_xticks(range(len(bands)), [band.replace(" ", "\n", 1) for band in bands], fontsize=8)
        plot.axes.set(xlim=(-0.5, len(bands) - 0.5), ylim=np.multiply((-0.03, 1.08), plot.axes.dataLim.ymax or 1))
    return list(values)


def _rates(trace: Row, trials: Sequence[Trial], number: int) -> Plot:
    caption = f"{trace['name']}. Shaded: the parts used by its {counted(len(trials), 'episode')}."
    plot, rates_mbps = Plot(caption, "Time (s)", "Uplink (Mbps)", f"uplink{_suffix(number)}"), trace["rates_mbps"]
    duration_s, top = trace["duration_s"], 2 * max(OUTAGE_MBPS, *rates_mbps)
    times_s = np.linspace(0, duration_s, len(rates_mbps) + 1)
    plot.axes.plot(times_s, [*rates_mbps, rates_mbps[-1]], drawstyle="steps-post", linewidth=0.5)
    plot.axes.axhline(OUTAGE_MBPS, color=LIMIT_COLOUR, linestyle=":", label=f"an outage: {OUTAGE_MBPS:g} Mbps or less")
    spans = {(one.episode["offset_s"], one.episode["frames"] / one.episode["fps"]) for one in trials}
    looped = [(start_s - lap_s, length_s) for start_s, length_s in spans for lap_s in (0, duration_s)]
    plot.axes.broken_barh(looped, (0, top), color="#e8a33d", alpha=0.45, linewidth=0.5)
    plot.axes.set_xlim(0, duration_s)
    plot.use_log_scale(0.1, top)
    return plot


def _transmission(
    results: SimulationResults, samples: Sequence[EpisodeVideo], styles: Mapping[str, Style]
) -> list[Plot]:
    filmed = {episode_of(sample.episode): sample for sample in samples}
    curves = defaultdict[tuple, dict[str, list]](lambda: defaultdict(list))
    for row in results.frames() if filmed else ():
        sample = filmed.get(episode_of(row))
        if sample and 0 <= row["time_s"] - sample.episode.get("film_from_s", 0) < SAMPLE_SECONDS:
            curves[episode_of(row)][row["strategy"]].append((row["time_s"], row["transmit_ms"]))
    plots = []
    for number, (key, sample) in enumerate(filmed.items(), start=1):
        caption = f"How long each frame's bytes would take on the link, or zero if it was not sent: {sample.title}."
        plots.append(plot := Plot(caption, "Time (s)", "Transmission (ms)", f"transmission{_suffix(number)}"))
        for index, (strategy, points) in enumerate(curves[key].items()):
            marks = slice(index * 3, None, max(len(curves[key]) * 3, len(points) // 5))  # some lines hide others
            plot.axes.plot(*np.transpose(points), linewidth=1, markevery=marks, **styles[strategy])
        plot.use_log_scale(1, 2 * plot.axes.dataLim.ymax + 1)
    return plots
