"""Logging a simulation to Weights & Biases."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import wandb

from genpd.reporting.simulation import Outages, episode_of
from genpd.reporting.simulation_page import samples_of
from genpd.reporting.tables import Row
from genpd.reporting.wandb_runs import log_curve, table_of, wandb_run
from genpd.runs.run_folder import RunFolder

CURVES = ("time_s", "link_mbps", "mad", "age_ms", "transmit_ms")
MAX_CURVE_POINTS = 1000


def log_simulation(outages: Outages, run: RunFolder) -> None:
    """Log a W&B run for each strategy on each trace. Its curves follow one episode: the filmed one, if any."""
    samples = {sample.episode["trace"]: sample for sample in samples_of(outages)}
    followed = {episode["trace"]: episode for episode in outages.sources[0].episodes.values()}
    followed |= {trace: sample.episode for trace, sample in samples.items()}
    in_followed = (row for row in outages.frames() if episode_of(row) == episode_of(followed[row["trace"]]))
    frames, events = _grouped(in_followed, MAX_CURVE_POINTS), _grouped(outages.events(), wandb.Table.MAX_ROWS)
    for summary in outages.summary:
        trace, strategy = key = summary["trace"], summary["strategy"]
        config = outages.cards[0]["config"] | {"trace": trace, "strategy": strategy}
        with wandb_run(run, f"{strategy} {trace}", config) as logger:
            points = [{f"timeline/{name}": row[name] for name in CURVES} for row in frames[key]]
            log_curve(logger, "timeline/time_s", points)
            media: dict[str, Any] = {"summary": table_of([summary])}
            media["bands"] = table_of([row for row in outages.bands(trace) if row["strategy"] == strategy])
            if events[key]:
                media["events"] = table_of(events[key])
            if (sample := samples.get(trace)) and strategy == outages.strategies[0]:  # it shows every strategy
                media["side_by_side"] = wandb.Video(str(sample.video), sample.title, format="mp4")
                media["strips"] = [wandb.Image(str(sample.strip), caption=sample.title)]
            logger.log({name: value for name, value in summary.items() if isinstance(value, int | float)} | media)


def _grouped(rows: Iterable[Row], limit: int) -> dict[tuple[str, str], list[Row]]:
    """Return the first `limit` rows of each trace and strategy."""
    groups = defaultdict[tuple[str, str], list[Row]](list)
    for row in rows:
        if len(group := groups[row["trace"], row["strategy"]]) < limit:
            group.append(row)
    return groups
