"""The simulation's tables, for the page, the paper and the terminal."""

import re
from collections.abc import Iterable
from typing import Any

from genpd.metrics.pixels import PEAK
from genpd.reporting.measures import FVD, by_drive, change_column, measure_column
from genpd.reporting.multi_agent_paper import TABLE_1, TABLE_2, table_3
from genpd.reporting.simulation import StrategyContest
from genpd.reporting.tables import Column, Row, Table

STRATEGIES = {
    "hold": "each frame is sent whole, and the last one stays on screen",
    "predict": "each frame is sent whole, and the screen shows a prediction of the present",
    "agents": "whole frames and a prediction, and a small crop of each new road user is sent ahead of the video",
    "agents_paper": "the paper's: in an outage, 2 frames of 20 and a mask of each new object, which is inpainted",
    "adaptive": "H.264 video at the rate that the link can carry, and the last frame stays on screen",
    "adaptive_predict": "H.264 video at the link's rate, and the screen shows a prediction of the present",
    "adaptive_agents": "H.264 at the link's rate, a prediction, and a crop of each new road user: `genpd send` with a "
    "detector",
}


def label_of(row: Row) -> str:
    """Name a strategy, and say if it had the vehicle's signals as well as pictures."""
    return row["strategy"] + " + signals" * bool(row.get("used_signals"))


def _mean_column(heading: str, kind: str, meaning: str) -> Column:
    return Column(heading, f"{{{kind}_mean_ms:.0f}} ms ({{{kind}_count}})", meaning=meaning)


def _median(row: Row) -> str:
    return f"{row['srt_median_ms']:.0f} ms" if "srt_median_ms" in row else "never" if row["events"] else ""


STRATEGY = Column("Strategy", label_of, is_number=False)
MAD = measure_column("mad")
RECOVERED = Column(
    "Recovered",
    lambda row: f"{row['recovered']} of {row['events']}" if row["events"] else "",
    meaning="new road users that were on screen, in their place, within 250 ms",
)
SRT_MEDIAN = Column(
    "SRT, median",
    _median,
    meaning="Scene Recovery Time, from a road user's covering 0.1% of the picture to the first picture that shows it. "
    "One that was never shown ranks last",
)
SRT_MEAN = _mean_column("SRT, mean", "srt", "of only those that were shown, whose number is in brackets")
SRT_RANGE = Column("SRT, range", "{srt_min_ms:.0f} to {srt_max_ms:.0f} ms")
HEADLINE = (
    STRATEGY,
    MAD,
    Column(
        "Age, p95", "{age_p95_ms:.0f} ms", meaning="the newest real frame behind the picture is older 5% of the time"
    ),
    Column(
        "Frozen",
        lambda row: f"{row['frozen_s'] / row['seconds']:.0%}",
        meaning="the share of the time for which the picture stood still, neither new nor predicted",
    ),
    RECOVERED,
    SRT_MEDIAN,
    SRT_MEAN,
    Column("Sent", "{uplink_mbps:.2f} Mbps", meaning="what the uplink carried"),
)
OBJECTS = (
    SRT_RANGE,
    Column("Missed", lambda row: str(row["missed"]) if row["events"] else "", meaning="left the view, never shown"),
    Column("Phantoms", "{phantoms}", meaning="times that an announced road user was drawn where there is none"),
)
PAPERS_MEANS = (
    _mean_column("Compute free", "srt_compute_free", "the mean with no time charged for computing"),
    _mean_column("Within segment", "srt_within_segment", "the mean with the clock stopped at the end of the 20 frames"),
)
SOURCE = Column("Figures from", "{source}", is_number=False)
LATENCY = {
    "Send frames": "transmit",
    "Make mask": "detect",
    "Send mask": "mask",
    "Inpaint": "inpaint",
    "Predict": "predict",
    "Total": "total",
    "Paper's total": "paper",
}


def strategy_terms(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return what each kind of strategy among `names` does."""
    kinds = {re.split(r"[\[ ]", name)[0] for name in names}
    return [(kind, meaning) for kind, meaning in STRATEGIES.items() if kind in kinds]


def _measures(contest: StrategyContest) -> list[str]:
    return [name for name in (*contest.measures, "psnr") if name not in ("mad", "link_mbps")]


def results_table(contest: StrategyContest, name: str = "") -> Table:
    """Return the main figures of each strategy."""
    return Table(HEADLINE, contest.summary, f"Results: {contest.scope}.", name)


def details_table(contest: StrategyContest, name: str = "") -> Table:
    """Return every other measure."""
    columns = [STRATEGY, *OBJECTS, *map(measure_column, _measures(contest)), FVD]
    return Table(columns, contest.summary, f"New road users and picture quality: {contest.scope}.", name)


def drive_tables(contest: StrategyContest, name: str) -> list[Table]:
    """Return a table by drive for each measure, MAD first."""
    return [
        by_drive(contest.drive_rows, "strategy", "episodes", measure, contest.scope, name if measure == "mad" else "")
        for measure in ("mad", *_measures(contest))
    ]


def bands_table(contest: StrategyContest, name: str) -> Table:
    """Return the main figures in each band of link rate."""
    ratio = Column(
        f"vs {contest.reference}", "{vs_reference:.2f}", meaning="MAD over that strategy's, on the same frames"
    )
    columns = [Column("Link, Mbps", "{band_mbps}", is_number=False), STRATEGY, Column("Episodes", "{episodes}")]
    columns += [Column("Frames", "{frames}"), MAD, ratio, RECOVERED, SRT_MEDIAN]
    return Table(columns, contest.band_rows, f"By link rate: {contest.scope}.", name)


def pairs_table(contest: StrategyContest, name: str) -> Table:
    """Return the interval between each two strategies."""
    columns = [
        STRATEGY,
        Column("Against", "{against}", is_number=False),
        change_column("MAD difference", "mad_change", "below zero, the strategy is better than the other"),
        change_column(
            "Recovered, difference", "recovered_percent_change", "in percentage points; above zero is better"
        ),
    ]
    return Table(columns, contest.pairs, f"Each strategy against each other: {contest.scope}.", name)


def paper_tables(contest: StrategyContest, suffix: str) -> list[Table]:
    """Return our figures on the paper's scenario above its authors', and its Table 3 from the link model."""
    ours = [row | {"source": "this run", "unit_mse": row["mse"] / PEAK**2} for row in contest.summary]

    def beside(theirs: Iterable[Any]) -> list[Row]:
        names = ("Pred-only", "Multi-Agent")  # its Table 2 calls the second "Ours"
        return [
            *ours,
            *(row | {"strategy": name, "source": "the paper"} for row, name in zip(theirs, names, strict=True)),
        ]

    def mean(row: Row) -> str:
        return SRT_MEAN.cell(row) or f"{row['srt_mean_ms']:.0f} ms"

    recovery = [STRATEGY, SOURCE, Column(SRT_MEAN.heading, mean, meaning=SRT_MEAN.meaning), SRT_RANGE, *PAPERS_MEANS]
    quality = [STRATEGY, SOURCE, Column("FVD", "{fvd:.0f}", meaning=FVD.meaning), measure_column("lpips")]
    quality += [Column("MSE", "{unit_mse:.5f}", meaning="on a scale of 0 to 1"), *map(measure_column, ("psnr", "ssim"))]
    latency = [Column("Method", "{method}", is_number=False)]
    latency += [Column(heading, f"{{{name}_ms:.0f}}") for heading, name in LATENCY.items()]
    theirs = "Its authors' figures are on Cityscapes with MCVD, and not measured here."
    modelled = (
        "Milliseconds to recover 20 frames: the paper's compute times and totals (its Table 3), "
        "with genpd's link model. Not measured in this run."
    )
    return [
        Table(
            recovery,
            beside(TABLE_1),
            f"This run beside the paper's Table 1. {theirs}",
            f"beside_paper_recovery{suffix}",
        ),
        Table(
            quality, beside(TABLE_2), f"This run beside the paper's Table 2. {theirs}", f"beside_paper_quality{suffix}"
        ),
        Table(latency, table_3(), modelled, "beside_paper_latency"),
    ]
