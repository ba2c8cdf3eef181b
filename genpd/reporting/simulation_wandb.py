"""Logging a simulation to Weights & Biases."""

from itertools import islice
from typing import Any

import wandb

from genpd.reporting.run_folder import RunFolder
from genpd.reporting.simulation import Outages, episode_of
from genpd.reporting.simulation_page import samples_of
from genpd.reporting.tables import Row
from genpd.reporting.wandb_runs import log_curve, table_of, wandb_run

CURVES = ("time_s", "link_mbps", "mad", "age_ms", "transmit_ms")
MAX_CURVE_POINTS = 1000


def log_simulation(outages: Outages, run: RunFolder) -> None:
    """Log a W&B run for each strategy on each trace. Its curves follow one episode: the filmed one, if any."""
    samples = {sample.episode["trace"]: sample for sample in samples_of(outages)}
    followed = {episode["trace"]: episode for episode in outages.sources[0].episodes.values()}
    followed |= {trace: sample.episode for trace, sample in samples.items()}
    for summary in outages.summary:
        trace, strategy = key = summary["trace"], summary["strategy"]

        def is_own(row: Row, key: tuple[str, str] = key) -> bool:
            return (row["trace"], row["strategy"]) == key

        config = outages.cards[0]["config"] | {"trace": trace, "strategy": strategy}
        with wandb_run(run, f"{strategy} {trace}", config) as logger:
            frames = (row for row in filter(is_own, outages.frames()) if episode_of(row) == episode_of(followed[trace]))
            points = [{f"timeline/{name}": row[name] for name in CURVES} for row in islice(frames, MAX_CURVE_POINTS)]
            log_curve(logger, "timeline/time_s", points)
            media: dict[str, Any] = {"summary": table_of([summary])}
            media["bands"] = table_of(list(filter(is_own, outages.bands(trace))))
            if events := list(islice(filter(is_own, outages.events()), wandb.Table.MAX_ROWS)):
                media["events"] = table_of(events)
            if (sample := samples.get(trace)) and strategy == outages.strategies[0]:  # it shows every strategy
                media["side_by_side"] = wandb.Video(str(sample.video), sample.title, format="mp4")
                media["strips"] = [wandb.Image(str(sample.strip), caption=sample.title)]
            logger.log({name: value for name, value in summary.items() if isinstance(value, int | float)} | media)
