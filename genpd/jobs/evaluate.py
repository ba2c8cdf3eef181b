"""The benchmark: score models on clips, resume where a run stopped, and report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from genpd.callbacks.meters import PeakMemory, Stopwatch
from genpd.callbacks.progress import Progress
from genpd.callbacks.scoring import Scoring
from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.core.options import instantiate
from genpd.core.progress import say
from genpd.datamodules.evaluation import ClipDataModule, ClipKey
from genpd.datamodules.splits import leave_out_trained
from genpd.datamodules.windows import check_window_size, cut_windows, require_windows, spread
from genpd.jobs.launch import conclude, device_name, make_trainer, recorded_sources, shared_run
from genpd.jobs.request import Request, require_option
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.modules.evaluation import RolloutEvaluation
from genpd.registry import ModelSpec, find_model
from genpd.reporting.benchmark import BASELINE, Benchmark
from genpd.reporting.benchmark_page import print_summary, write_report
from genpd.runs.problems import ProblemLog, weights_of
from genpd.runs.run_folder import RunFolder, default_folder
from genpd.sources import find_footage

SLOW_MODEL_CLIPS = 32
SAMPLE_CLIPS = 2


@dataclass(frozen=True)
class Protocol:
    """What `evaluate` takes beyond a `Request`.

    Attributes:
        clips: How many clips, or "all"; by default all, or 32 if a model is slow.
        metrics: Names of the measures. MAD is always taken.
        sweep: A model option and its values, each of which is scored as a model of its own.
        save_rollouts: Keep every clip's frames.
    """

    clips: int | str | None
    metrics: Sequence[str]
    sweep: tuple[str, Sequence[str]] | None = None
    save_rollouts: bool = False


class Evaluation:
    """One benchmark run. The constructor checks all that can be checked before any model runs."""

    def __init__(self, request: Request, protocol: Protocol) -> None:
        self.request = request
        self.protocol = protocol
        chosen = _swept(request.find_models(["data", "metrics"]), protocol.sweep)
        self.models = {spec.name: spec for spec in (find_model(BASELINE), *chosen)}
        predictors = {name: spec.build() for name, spec in self.models.items()}
        self.slow = [name for name, predictor in predictors.items() if predictor.slow]
        self.settings = settings = request.data_settings("synthetic")
        self.sizes = request.sizes_for(predictors.values())
        for size in self.sizes:
            check_window_size(size, settings)
            for predictor in predictors.values():
                predictor.check(size, settings.context, settings.horizon)

        self.without_weights: dict[str, InputError] = {}
        for name, predictor in predictors.items():
            try:
                predictor.check_weights()
            except InputError as error:
                self.without_weights[name] = error
        if all(spec.name in self.without_weights for spec in chosen):
            raise InputError("\n".join(f"{name}: {error}" for name, error in self.without_weights.items()))

        footage = find_footage(request.sources, settings)
        windows, too_short = cut_windows(footage.drives, settings)
        trained_on = {identity for predictor in predictors.values() for identity in predictor.trained_on}
        self.available, seen = leave_out_trained(windows, trained_on)
        self.skipped = footage.skipped + too_short + seen
        require_windows(self.available, self.skipped)
        clips = protocol.clips or (SLOW_MODEL_CLIPS if self.slow else "all")
        self.windows = spread(self.available, clips if isinstance(clips, int) else None)

        self.trainer = make_trainer(request.devices, callbacks=[Progress(), PeakMemory(), Stopwatch()])
        self.metric_settings = instantiate(MetricSettings, request.section("metrics"), "--metrics")
        names, device = dict.fromkeys(["mad", *protocol.metrics]), self.trainer.strategy.root_device
        self.metrics = build_metrics(
            names, self.metric_settings, device, self.sizes, settings.context + settings.horizon
        )
        if "fvd" in self.metrics and len(self.windows) < 2:
            raise InputError("FVD compares sets of clips, and there is only one. Use more footage, or drop the metric.")

    @cached_property
    def config(self) -> dict[str, Any]:
        """All that decides the results."""
        return {
            "models": {name: spec.describe() for name, spec in self.models.items()},
            "sources": recorded_sources(self.request.sources),
            "data": asdict(self.settings),
            "resolutions": [str(size) for size in self.sizes],
            "clips": len(self.windows),
            "footage": digest_of([(window.drive.name, window.drive.identity, window.start) for window in self.windows]),
            "metrics": sorted(self.metrics),
            "metric_weights": asdict(self.metric_settings),
            "save_rollouts": self.protocol.save_rollouts,
            "seed": self.request.seed,
            "device": device_name(self.trainer),
        }

    def run(self) -> int:
        """Score what remains, write the results, and return the exit status."""
        path = self.request.out or default_folder("runs", "evaluate", self.config)
        overview = {
            "clips": len(self.windows),
            "clips_available": len(self.available),
            "drives": len({window.drive for window in self.windows}),
            "rates": [f"{fps:g}" for fps in sorted({round(window.fps, 1) for window in self.windows})],
        }
        with shared_run(self.trainer, path, "evaluate", self.config, self.skipped, **overview) as run:
            try:
                self._score(run)
            finally:
                if self.trainer.is_global_zero:
                    run.update_card(weights=weights_of(run))
                    benchmark = Benchmark.read(run)
                    benchmark.write_tables(path)
            if not self.trainer.is_global_zero:
                return 0
            return publish(benchmark, run, self.request.wandb)

    def _score(self, run: RunFolder) -> None:
        trainer, problems = self.trainer, ProblemLog(run)
        done = {ClipKey(*(row[name] for name in ClipKey._fields)) for row in run.records("clip")}
        if trainer.is_global_zero:
            if done:
                say(f"Resuming {run.path}: {len(done)} rows are done.")
            for name, error in self.without_weights.items():
                problems.fail(name, "", error)

        def is_wanted(key: ClipKey) -> bool:
            return key not in done and not problems.has_failed(key.model, key.resolution)

        samples, stretch = spread(self.windows, SAMPLE_CLIPS), self.settings.stretch
        scoring = Scoring(run, self.metrics.values(), samples, self.protocol.save_rollouts, stretch)
        trainer.callbacks.append(scoring)  # type: ignore[attr-defined]
        # Light models share one pass over the footage. A large one has the device to itself.
        usable = [name for name in self.models if name not in self.without_weights]
        passes = [[name for name in usable if name not in self.slow], *([name] for name in usable if name in self.slow)]
        for names in passes:
            module = RolloutEvaluation(
                self.models, problems, self.request.seed, -(-len(self.windows) // trainer.world_size)
            )
            data = ClipDataModule(self.windows, names, self.sizes, stretch, is_wanted, problems.skip)
            trainer.test(module, datamodule=data, verbose=False)
        trainer.strategy.barrier()


def publish(benchmark: Benchmark, run: RunFolder, logs_to_wandb: bool) -> int:
    """Write the page, print the table, log to W&B if asked, and return the exit status."""
    write_report(benchmark, run.path / "report.html")
    print_summary(benchmark)
    if logs_to_wandb:
        from genpd.reporting.wandb_runs import log_benchmark

        log_benchmark(benchmark, run)
    return conclude(run, benchmark.problems)


def _swept(specs: list[ModelSpec], sweep: tuple[str, Sequence[str]] | None) -> list[ModelSpec]:
    if sweep is None:
        return specs
    option, values = sweep
    require_option(specs, option)
    return [
        variant
        for spec in specs
        for variant in (
            [replace(spec, name=f"{spec.name}[{option}={value}]").with_options({option: value}) for value in values]
            if spec.has_option(option)
            else [spec]
        )
    ]
