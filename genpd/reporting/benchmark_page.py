"""The benchmark's `report.html`, and its summary in the terminal."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from genpd.core.progress import duration
from genpd.reporting import benchmark_tables as tables
from genpd.reporting.benchmark import Benchmark, ModelContest
from genpd.reporting.model_choice import USUAL_DELAY_MS, answers, delays_ms
from genpd.reporting.page import write_page
from genpd.reporting.plots import LIMIT_COLOUR, Plot, Style, styles_of
from genpd.reporting.series import BASELINE
from genpd.reporting.verdicts import values_of
from genpd.reporting.worst_clips import close_ups, shared_clips, worst_clip


def print_summary(benchmark: Benchmark) -> None:
    """Print the results, the verdicts, the answer for the usual delay, and what is unfinished."""
    for contest in benchmark.contests:
        tables.results_table(contest).print()
        tables.verdicts_table(contest).print()
    for contest in benchmark.contests:
        print(*answers(contest, [USUAL_DELAY_MS], _styles(benchmark)))
    for sentence in benchmark.shortfalls:
        print(sentence)


def write_report(benchmark: Benchmark, path: Path) -> None:
    """Write the page, and beside it the `paper` folder."""
    styles, delays = _styles(benchmark), delays_ms(benchmark)
    by_contest = [list(answers(contest, delays, styles)) for contest in benchmark.contests]
    write_page(
        path,
        "benchmark.html.jinja",
        benchmark=benchmark,
        answers=dict(zip(delays, zip(*by_contest, strict=True), strict=False)),
        usual_delay_ms=USUAL_DELAY_MS,
        sections=[_section(contest, styles) for contest in benchmark.contests],
        pairs=tables.pairs_table(benchmark),
        paper=tables.paper_table(benchmark),
    )


def _styles(benchmark: Benchmark) -> dict[str, Style]:
    return styles_of((one.model for one in benchmark.series), BASELINE)


def _section(contest: ModelContest, styles: Mapping[str, Style]) -> dict[str, Any]:
    by_error = sorted(contest.models, key=lambda one: one.summary["mad"]) or [contest.baseline]
    erased = [(one, clip, close_ups(clip)) for one in by_error if (clip := worst_clip(one, "erased_area"))]
    return {
        "contest": contest,
        "erased": erased,
        "worst": [(one, clip) for one in by_error if (clip := worst_clip(one, "mad"))],
        "drives": tables.drive_tables(contest),
        "verdicts": tables.verdicts_table(contest),
        "results": tables.results_table(contest),
        "plots": [draw(contest, styles) for draw in (_error_on_screen, _error_per_step, _trade_off)],
        "clips": shared_clips(contest.series),
    }


def _error_on_screen(contest: ModelContest, styles: Mapping[str, Style]) -> Plot:
    caption = (
        "What the operator sees. Solid lines add each model's time to the delay, and fall back on the stale frame when "
        "the prediction runs out. Dotted lines treat predicting as free."
    )
    plot = Plot(caption, "Network delay (ms)", "MAD on screen", f"error_by_delay_{contest.name}")
    for one in contest.series:
        delays, charged, free = (
            values_of(one.delay_rows, key) for key in ("delay_ms", "mad_on_screen", "mad_free_compute")
        )
        plot.axes.plot(delays, charged, markevery=8, zorder=2 + one.is_baseline, **styles[one.model])
        if not one.is_baseline:
            plot.axes.plot(delays, free, ":", linewidth=1, color=styles[one.model]["color"])
    plot.axes.set_ylim(bottom=0)
    return plot


def _error_per_step(contest: ModelContest, styles: Mapping[str, Style]) -> Plot:
    plot = Plot("Error at each predicted frame.", "Frames ahead", "MAD", f"error_by_step_{contest.name}")
    for one in contest.series:
        plot.axes.plot(range(1, len(one.step_errors) + 1), one.step_errors, **styles[one.model])
    plot.axes.set_ylim(bottom=0)
    plot.axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    return plot


def _trade_off(contest: ModelContest, styles: Mapping[str, Style]) -> Plot:
    caption = "Error against time. A useful model lies below the dashed line and left of the dotted one."
    plot = Plot(caption, "Time per rollout", "MAD", f"error_by_time_{contest.name}")
    axes, baseline, sweeps = plot.axes, contest.baseline.summary, defaultdict(list)
    axes.axhline(baseline["mad"], **styles[BASELINE])
    axes.axvline(baseline["rollout_budget_s"], color=LIMIT_COLOUR, linestyle=":", label="real-time limit")
    for one in contest.models:
        point = max(one.summary["rollout_s"], 1e-6), one.summary["mad"]
        axes.plot(*point, linestyle="none", markersize=7, zorder=3, **styles[one.model])
        sweeps[one.model.partition("[")[0]].append(point)
    for points in sweeps.values():
        axes.plot(*zip(*sorted(points), strict=True), color="silver")
    times_s = [baseline["rollout_budget_s"], *(time_s for points in sweeps.values() for time_s, _ in points)]
    axes.set(xscale="log", xlim=(min(times_s) / 4, max(times_s) * 4), ylim=(0, axes.get_ylim()[1] * 1.1))
    axes.xaxis.set_major_locator(LogLocator(numticks=5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
    axes.xaxis.set_minor_locator(NullLocator())
    return plot
