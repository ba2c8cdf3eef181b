"""Logging a simulation to Weights & Biases: a run for each strategy on each trace."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any

import wandb
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from genpd.modules.replay_scores import Totals
from genpd.reporting.episodes import episode_of
from genpd.reporting.simulation import SimulationResults
from genpd.reporting.simulation_page import samples_of
from genpd.reporting.tables import Row
from genpd.reporting.wandb_runs import log_curve, numbers_of, table_of, wandb_run
from genpd.reporting.wandb_settings import WandbSettings
from genpd.runs.run_folder import RunFolder

CURVES = ("time_s", "link_mbps", "mad", "age_ms", "transmit_ms")
MAX_CURVE_POINTS = 1000


@contextmanager
def simulation_runs(run: RunFolder, settings: WandbSettings) -> Iterator["SimulationLog"]:
    """Open the W&B runs of a simulation."""
    config, loggers = run.read_card()["config"], {}
    with ExitStack() as stack:
        for trace, strategy in product(config["traces"], config["strategies"]):
            own = config | {"trace": trace, "strategy": strategy}
            logger = loggers[trace, strategy] = stack.enter_context(
                wandb_run(run, f"{strategy} {trace}", own, settings)
            )
            logger.experiment.define_metric("segment/*", step_metric="segment/number", summary="none")
        yield SimulationLog(loggers)


class SimulationLog(Callback):
    """Logs each segment's means as it is scored, and the summary at the end."""

    def __init__(self, loggers: Mapping[tuple[str, str], WandbLogger]) -> None:
        self.loggers = loggers
        self._segments = Counter[tuple[str, str]]()

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        for result in outputs["step"].results if outputs else ():
            if result.kind == "segment":
                key, totals = (result.key.episode.trace.name, result.key.strategy), Totals()
                totals.add(result)
                self._segments[key] += 1
                figures = Totals.means([totals]) | {"number": self._segments[key]}
                self.loggers[key].log_metrics(numbers_of(figures, "segment/"))

    def summarise(self, results: SimulationResults) -> None:
        """Log the tables, and curves that follow one episode: the filmed one, if any."""
        samples = {sample.episode["trace"]: sample for sample in samples_of(results)}
        followed = {episode["trace"]: episode for episode in results.sources[0].episodes.values()}
        followed |= {trace: sample.episode for trace, sample in samples.items()}
        in_followed = (row for row in results.frames() if episode_of(row) == episode_of(followed[row["trace"]]))
        frames, events = _grouped(in_followed, MAX_CURVE_POINTS), _grouped(results.events(), wandb.Table.MAX_ROWS)
        for summary in results.summary:
            trace, strategy = key = summary["trace"], summary["strategy"]
            points = [{f"timeline/{name}": row[name] for name in CURVES} for row in frames[key]]
            log_curve(self.loggers[key], "timeline/time_s", points)
            media: dict[str, Any] = {"summary": table_of([summary])}
            media["bands"] = table_of([row for row in results.bands(trace) if row["strategy"] == strategy])
            if events[key]:
                media["per_event"] = table_of(events[key])
            if (sample := samples.get(trace)) and strategy == results.strategies[0]:  # it shows every strategy
                media["side_by_side"] = wandb.Video(str(sample.video), sample.title, format="mp4")
                media["strips"] = [wandb.Image(str(sample.strip), caption=sample.title)]
            self.loggers[key].log_metrics(numbers_of(summary) | media)


def _grouped(rows: Iterable[Row], limit: int) -> dict[tuple[str, str], list[Row]]:
    """Return the first `limit` rows of each trace and strategy."""
    groups = defaultdict[tuple[str, str], list[Row]](list)
    for row in rows:
        if len(group := groups[row["trace"], row["strategy"]]) < limit:
            group.append(row)
    return groups
