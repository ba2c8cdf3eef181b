"""The benchmark's `report.html`, and its table in the terminal."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from genpd.core.progress import duration
from genpd.reporting.benchmark import BASELINE, Benchmark, Series, clip_of
from genpd.reporting.page import Plot, colours_of, write_page
from genpd.reporting.paper import TABLE_I
from genpd.reporting.samples import Sample, clip_path, strip_steps
from genpd.reporting.tables import Column, Row, Table

ANSWERS = {True: "yes", False: "no"}
NAMES = (Column("Model", "{model}", is_number=False), Column("Size", "{resolution}", is_number=False))
SCORES = (
    Column("Clips", "{clips}"),
    Column("MAD", "{mad:.2f} ± {mad_std:.2f}"),
    Column("vs stale", "{vs_stale:.2f}"),
    Column("PSNR", "{psnr:.2f}"),
    Column("SSIM", "{ssim:.3f}"),
    Column("Sharpness", "{sharpness:.2f}"),
    Column("Misplaced", "{displacement_px:.2f} px"),
    Column("LPIPS", "{lpips:.3f}"),
    Column("FVD", "{fvd:.0f} ({fvd_clips} clips)"),
)
ROLLOUT = Column("Rollout", lambda row: duration(row["rollout_s"]))
COSTS = (
    Column("Per frame", lambda row: f"{duration(row['sec_per_frame'])} ± {duration(row['sec_per_frame_std'])}"),
    ROLLOUT,
    Column("Peak VRAM", "{peak_vram_gib:.2f} GiB"),
    Column("Peak RAM", "{peak_ram_gib:.2f} GiB"),
)
SET_UP = (Column("Autoencoder floor", "{floor_mad:.2f}"), Column("Returned context", "{context_mad:.2f}"))
VERDICTS = (
    Column("Accurate", lambda row: ANSWERS[row["accurate"]], is_number=False),
    Column(
        "Not diverging", lambda row: ", ".join(filter(None, (ANSWERS[row["stable"]], row["curve"]))), is_number=False
    ),
    Column("Real time", lambda row: ANSWERS[row["real_time"]], is_number=False),
)


def print_summary(benchmark: Benchmark) -> None:
    """Print the headline table."""
    Table([*NAMES, *SCORES, ROLLOUT], [series.summary for series in benchmark.series]).print()
    Table(
        [*NAMES, *VERDICTS, *SET_UP], [series.summary for series in benchmark.series if not series.is_baseline]
    ).print()


def write_report(benchmark: Benchmark, path: Path) -> None:
    """Write the page."""
    series = benchmark.series
    summaries = [one.summary for one in series]
    colours = colours_of((one.model for one in series), BASELINE)
    models_run = {name.partition("[")[0] for card in benchmark.cards for name in card["config"]["models"]}
    is_papers = any(row["model"] in models_run for row in TABLE_I)
    write_page(
        path,
        "benchmark.html.jinja",
        benchmark=benchmark,
        judged=[one for one in series if not one.is_baseline],
        results=Table([*NAMES, *SCORES, *COSTS], summaries),
        set_up=Table([*NAMES, *SET_UP], [row for row in summaries if "floor_mad" in row or "context_mad" in row]),
        paper=Table([*NAMES, *SCORES, *COSTS], TABLE_I) if is_papers else None,
        plots=[draw(series, colours) for draw in (_trade_off, _error_per_step, _error_on_screen)] if series else [],
        clips=_sample_clips(series),
        duration=duration,
    )


def _trade_off(series: list[Series], colours: dict[str, Any]) -> Plot:
    plot = Plot((one.resolution for one in series), "Time per rollout", "MAD")
    sweeps = defaultdict(list)
    for one in series:
        panel, point = plot.panels[one.resolution], (one.summary["rollout_s"], one.summary["mad"])
        if one.is_baseline:
            panel.axhline(point[1], color=colours[one.model], linestyle="--", label=one.model)
            panel.axvline(one.summary["rollout_budget_s"], color="firebrick", linestyle=":", label="real-time limit")
        else:
            panel.plot(*point, "o", markersize=8, color=colours[one.model], label=one.model, zorder=3)
            sweeps[one.resolution, one.model.partition("[")[0]].append(point)
    for (resolution, _), points in sweeps.items():
        plot.panels[resolution].plot(*zip(*sorted(points), strict=True), color="silver")
    for panel in plot.panels.values():
        panel.set_xscale("log")
        low_s, high_s = panel.get_xlim()
        panel.set(xlim=(low_s / 4, high_s * 4), ylim=(0, panel.get_ylim()[1] * 1.1))
        panel.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
        panel.xaxis.set_minor_formatter(NullFormatter())
    return plot


def _error_per_step(series: list[Series], colours: dict[str, Any]) -> Plot:
    plot = Plot((one.resolution for one in series), "Step", "MAD")
    for one in series:
        steps, style = range(1, len(one.step_errors) + 1), "--" if one.is_baseline else "o-"
        plot.panels[one.resolution].plot(steps, one.step_errors, style, ms=4, color=colours[one.model], label=one.model)
    for panel in plot.panels.values():
        panel.set_ylim(bottom=0)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return plot


def _error_on_screen(series: list[Series], colours: dict[str, Any]) -> Plot:
    plot = Plot((one.resolution for one in series), "Network delay (ms)", "MAD on screen")
    for one in series:
        delays_ms, charged, free = (
            [row[key] for row in one.delay_rows] for key in ("delay_ms", "mad_on_screen", "mad_free_compute")
        )
        panel, colour = plot.panels[one.resolution], colours[one.model]
        if one.is_baseline:
            panel.plot(delays_ms, free, "--", color=colour, label=one.model, zorder=3)
        else:
            panel.plot(delays_ms, charged, color=colour, label=one.model)
            panel.plot(delays_ms, free, ":", color=colour)
    return plot


def samples_of(series: Series) -> list[tuple[Row, Sample]]:
    """Return the clips of a series that have pictures."""
    folder = series.run.path / "samples"
    rows = (row for row in series.rows if row["is_sample"])
    pairs = [
        (row, Sample(clip_path(folder, row["model"], row["resolution"], row["drive"], row["start"]))) for row in rows
    ]
    return [(row, sample) for row, sample in pairs if sample.video.exists()]


def _sample_clips(series: list[Series]) -> list[dict[str, Any]]:
    clips: dict[tuple, dict[str, Any]] = {}
    for one in series:
        for row, sample in samples_of(one):
            first = {"row": row, "true_strip": sample.true_strip, "steps": strip_steps(row["horizon"]), "rollouts": []}
            clip = clips.setdefault((one.resolution, clip_of(row)), first)
            clip["rollouts"].append({"model": one.model, "mad": row["mad"], "sample": sample})
    return list(clips.values())
