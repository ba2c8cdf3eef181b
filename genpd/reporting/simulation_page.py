"""The simulation's `report.html`, and its table in the terminal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter

from genpd.metrics.pixels import PEAK
from genpd.reporting.filming import SAMPLE_SECONDS, film_folder
from genpd.reporting.multi_agent_paper import TABLE_1, TABLE_2, table_3
from genpd.reporting.page import Plot, colours_of, write_page
from genpd.reporting.simulation import ALL, Outages, episode_of
from genpd.reporting.tables import Column, Row, Table
from genpd.reporting.tally import BANDS
from genpd.runs.run_folder import Record
from genpd.simulation.traces.trace import OUTAGE_MBPS

MAX_PLOTTED_TRACES = 8
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}")
TRACE, STRATEGY = Column("Trace", "{trace}", is_number=False), Column("Strategy", "{strategy}", is_number=False)
MAD, AGE = Column("MAD", "{mad:.2f}"), Column("Age, p95", "{age_p95_ms:.0f} ms")
FROZEN = Column("Frozen", lambda row: f"{row['frozen_s'] / row['seconds']:.0%}")
RECOVERED = Column("Recovered", lambda row: f"{row['recovered']} of {row['events']}" if row["events"] else "")
SRT = (Column("SRT, mean", "{srt_mean_ms:.0f} ms"), Column("SRT, median", "{srt_median_ms:.0f} ms"))
SENT = Column("Sent", "{uplink_mbps:.2f} Mbps")
HEADLINE = (STRATEGY, MAD, Column("MAD, young", "{mad_young:.2f}"), AGE, FROZEN, RECOVERED, *SRT, SENT)
RECOVERY = (
    STRATEGY,
    *SRT,
    Column("Range", "{srt_min_ms:.0f} to {srt_max_ms:.0f} ms"),
    RECOVERED,
    Column("Missed", "{missed}"),
    Column("Phantoms", "{phantoms}"),
    Column("MAD inside", "{object_mad:.1f}"),
    Column("Mean, compute free", "{srt_compute_free_mean_ms:.0f} ms"),
    Column("Mean, within segment", "{srt_within_segment_mean_ms:.0f} ms"),
)
QUALITY = (
    STRATEGY,
    Column("FVD", "{fvd:.0f}"),
    Column("LPIPS", "{lpips:.4f}"),
    Column("MSE", "{unit_mse:.5f}"),
    Column("PSNR", "{psnr:.2f}"),
    Column("SSIM", "{ssim:.4f}"),
    Column("Sharpness", "{sharpness:.2f}"),
    Column("Misplaced", "{displacement_px:.2f} px"),
    Column("Jump", "{jump_mad:.1f}"),
    Column("Compute", "{compute_ms:.1f} ms"),
)
LATENCY = (
    Column("Method", "{method}", is_number=False),
    *(
        Column(heading, f"{{{name}_ms:.0f}}")
        for heading, name in {
            "Send frames": "transmit",
            "Make mask": "detect",
            "Send mask": "mask",
            "Inpaint": "inpaint",
            "Predict": "predict",
            "Total (ms)": "total",
            "Paper's total": "paper",
        }.items()
    ),
)


@dataclass(frozen=True)
class Filmed:
    """An episode that has a video and a strip."""

    episode: Record
    video: Path
    strip: Path

    @property
    def title(self) -> str:
        return "{drive} on {trace} from {offset_s:.1f} s".format_map(self.episode)


def samples_of(outages: Outages) -> list[Filmed]:
    """Return the episodes that were filmed for the report."""
    folders = [
        (episode, film_folder(source.run.path, "samples", episode))
        for source in outages.sources
        for episode in source.episodes.values()
    ]
    samples = [Filmed(episode, folder / "video.mp4", folder / "strip.jpg") for episode, folder in folders]
    return [sample for sample in samples if sample.video.exists() and sample.strip.exists()]


def verdict(rows: Sequence[Row]) -> str:
    """Say which of the strategies did best. Empty for a single one."""
    if len(rows) < 2:
        return ""
    sentences = []
    for name, title, unit in (
        ("mad", "Lowest error", "MAD {:.2f}"),
        ("srt_mean_ms", "Soonest new objects", "{:.0f} ms"),
    ):
        if scored := [row for row in rows if row.get(name) is not None]:
            best = min(row[name] for row in scored)
            winners = " and ".join(row["strategy"] for row in scored if np.isclose(row[name], best))
            sentences.append(f"{title}: {winners} ({unit.format(best)}).")
    return " ".join(sentences)


def print_summary(outages: Outages) -> None:
    """Print the headline table, and what wins."""
    Table([TRACE, *HEADLINE], outages.summary).print()
    if text := verdict(outages.pooled() or outages.summary):
        print(text)


def write_report(outages: Outages, path: Path) -> None:
    """Write the page."""
    by_trace = defaultdict(list)
    for row in outages.summary:
        by_trace[row["trace"]].append(row)
    real = [trace for name, trace in outages.traces.items() if name in by_trace and not trace["is_paper_gap"]]
    sections = [_section(name, rows, outages.traces[name]) for name, rows in by_trace.items()]
    if len(real) > 1:
        sections.insert(0, _section(f"All {len(real)} traces", outages.pooled(), None))
    colours, bands, samples = colours_of(outages.strategies, "hold"), outages.bands(ALL), samples_of(outages)
    band_columns = [Column("Link, Mbps", "{band_mbps}", is_number=False), Column("Frames", "{frames}"), *HEADLINE]
    write_page(
        path,
        "simulation.html.jinja",
        outages=outages,
        sections=sections,
        folds=len(sections) > 3,
        bands=Table(band_columns, bands),
        band_plot=_by_band(bands, colours) if bands else None,
        trace_plot=_rates(real[:MAX_PLOTTED_TRACES]) if real else None,
        transmit_plot=_transmission(outages, samples, colours) if samples else None,
        latency=Table(LATENCY, table_3()),
        samples=samples,
    )


def _section(title: str, rows: list[Record], trace: Row | None) -> dict[str, Any]:
    is_papers = bool(trace and trace["is_paper_gap"])
    recoveries = [row for row in rows if row["events"]]
    qualities = [row | {"unit_mse": row["mse"] / PEAK**2} for row in rows]
    return {
        "title": title,
        "trace": trace,
        "verdict": verdict(rows),
        "headline": Table(HEADLINE, rows),
        "recovery": Table(RECOVERY, [*recoveries, *TABLE_1] if is_papers and recoveries else recoveries),
        "quality": Table(QUALITY, [*qualities, *TABLE_2] if is_papers else qualities),
    }


def _by_band(rows: Sequence[Row], colours: dict[str, Any]) -> Plot:
    measures = {"MAD on screen": "mad"} | (
        {"Median SRT (ms)": "srt_median_ms"} if any(r["events"] for r in rows) else {}
    )
    plot = Plot(measures, "Link rate (Mbps)", "")
    bands = [band for band in BANDS if any(row["band_mbps"] == band for row in rows)]
    for title, name in measures.items():
        panel = plot.panels[title]
        for strategy, colour in colours.items():
            own = [row for row in rows if row["strategy"] == strategy and name in row]
            if own:
                places = [bands.index(row["band_mbps"]) for row in own]
                panel.plot(places, [row[name] for row in own], "o-", ms=4, color=colour, label=strategy)
        panel.set_xticks(range(len(bands)), bands, fontsize=8)
        panel.set_ylim(bottom=0)
    return plot


def _rates(traces: Sequence[Row]) -> Plot:
    plot = Plot((trace["name"] for trace in traces), "Time (s)", "Uplink (Mbps)", is_wide=True)
    for trace in traces:
        panel, rates_mbps = plot.panels[trace["name"]], trace["rates_mbps"]
        times_s = np.linspace(0, trace["duration_s"], len(rates_mbps) + 1)
        panel.plot(times_s, [*rates_mbps, rates_mbps[-1]], drawstyle="steps-post", linewidth=0.6)
        panel.axhline(OUTAGE_MBPS, color="firebrick", linestyle=":", label="5 Mbps")
        panel.set_yscale("symlog", linthresh=0.1, linscale=0.3)
        panel.set(ylim=(0, 2 * max(OUTAGE_MBPS, *rates_mbps)), xlim=(0, trace["duration_s"]))
        panel.yaxis.set_major_formatter(PLAIN_NUMBERS)
    return plot


def _transmission(outages: Outages, samples: Sequence[Filmed], colours: dict[str, Any]) -> Plot:
    titles = {episode_of(sample.episode): sample.title for sample in samples}
    plot = Plot(titles.values(), "Time (s)", "Transmission time (ms)", is_wide=True)
    curves = defaultdict(list)
    for row in outages.frames():
        if row["time_s"] < SAMPLE_SECONDS and (title := titles.get(episode_of(row))):
            curves[title, row["strategy"]].append((row["time_s"], row["transmit_ms"]))
    drawn: dict[str, list] = defaultdict(list)
    for (title, strategy), points in curves.items():
        style = "--" if points in drawn[title] else "-"  # strategies that share a sender would hide each other
        plot.panels[title].plot(*np.transpose(points), style, linewidth=1.2, color=colours[strategy], label=strategy)
        drawn[title].append(points)
    for panel in plot.panels.values():
        panel.set_yscale("symlog", linthresh=1, linscale=0.3)
        panel.set_ylim(0, 2 * panel.dataLim.ymax + 1)
        panel.yaxis.set_major_formatter(PLAIN_NUMBERS)
    return plot
