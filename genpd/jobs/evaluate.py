"""The benchmark: score models on clips, resume where a run stopped, and report."""

import gc
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import torch
from lightning import Callback

from genpd.agents.detectors import describe_detector
from genpd.callbacks import PeakMemory, RolloutMetrics, RolloutTimer
from genpd.callbacks.progress import Progress
from genpd.callbacks.scoring import Journal, WorstClips
from genpd.core.errors import InputError
from genpd.core.options import instantiate, plain_values
from genpd.core.progress import say
from genpd.datamodules import DriveDataModule
from genpd.datamodules.evaluation import ClipKey, PendingClips
from genpd.datamodules.splits import chose_checkpoint
from genpd.datamodules.windows import check_window_size, spread
from genpd.jobs.launch import device_name, make_trainer, shared_run
from genpd.jobs.reported import Reporting, work_and_report
from genpd.jobs.request import Request, require_option
from genpd.metrics.catalogue import MetricSettings, describe_metrics
from genpd.modules import PredictorModule
from genpd.modules.comparison import Comparison
from genpd.registry import ModelSpec, find_model
from genpd.reporting.benchmark import Benchmark
from genpd.reporting.benchmark_page import print_summary, write_report
from genpd.reporting.series import BASELINE
from genpd.runs.identity import identify
from genpd.runs.problems import ProblemLog
from genpd.runs.run_folder import RunFolder, default_folder

SLOW_MODEL_CLIPS = 32
SAMPLE_CLIPS = 2
REPORTING = Reporting(Benchmark.read, write_report, print_summary, "genpd.reporting.benchmark_wandb.benchmark_runs")


@dataclass(frozen=True)
class Protocol:
    """What `evaluate` takes beyond a `Request`.

    Attributes:
        clips: How many clips, or "all"; by default all, or 32 if a model is slow.
        metrics: Names of the measures. MAD is always taken.
        sweep: A model option and its values, each of which is scored as a model of its own.
        save_rollouts: Keep every clip's frames.
        signals_late_ms: Also score each model that uses signals with them, when measurements arrive this late.
        detector: Finds the road users in recordings.
    """

    clips: int | str | None
    metrics: Sequence[str]
    sweep: tuple[str, Sequence[str]] | None = None
    save_rollouts: bool = False
    signals_late_ms: float | None = None
    detector: str | None = None


class Evaluation:
    """One benchmark run. The constructor checks all that can be checked before any model runs."""

    def __init__(self, request: Request, protocol: Protocol) -> None:
        self.request = request
        self.protocol = protocol
        prefixes = ["data", "metrics", "detector"] if protocol.detector else ["data", "metrics"]
        chosen = _swept(request.find_models(prefixes), protocol.sweep)
        self.models = {spec.name: spec for spec in (find_model(BASELINE), *chosen)}
        modules = {name: self._module(name) for name in self.models}
        predictors = {name: module.predictor for name, module in modules.items()}
        #: For each row of the results, its model's name and its label in that model's module.
        self.rows = {self._row(name, label): (name, label) for name in modules for label in modules[name].labels}
        if protocol.signals_late_ms is not None and len(self.rows) == len(modules):
            raise InputError("None of these models uses signals. Drop --signals, or add a model such as warpnet.")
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

        self.trained_on = {name: predictor.trained_on for name, predictor in predictors.items()}
        self._choose_clips()
        self.metric_settings = instantiate(MetricSettings, request.section("metrics"), "--metrics")
        detector = (protocol.detector, request.section("detector"))
        metrics = RolloutMetrics(protocol.metrics, *detector, **asdict(self.metric_settings))
        callbacks = [Progress(), PeakMemory(), RolloutTimer(), metrics]
        self.trainer = make_trainer(request.devices, request.device, callbacks=callbacks)
        metrics.load(self.trainer.strategy.root_device, self.sizes, settings.context + settings.horizon)
        if "fvd" in protocol.metrics and len(self.windows) < 2:
            raise InputError("FVD compares sets of clips, and there is only one. Use more footage, or drop the metric.")

    def _module(self, name: str) -> PredictorModule:
        return PredictorModule(self.models[name], signals_late_ms=self.protocol.signals_late_ms, seed=self.request.seed)

    def _row(self, model: str, label: str) -> str:
        return f"{model} + signals ({self.protocol.signals_late_ms:g} ms late)" if label else model

    def _choose_clips(self) -> None:
        clips = self.protocol.clips or (SLOW_MODEL_CLIPS if self.slow else "all")
        data = DriveDataModule(
            self.request.sources,
            self.sizes[0],
            clips=clips if isinstance(clips, int) else None,
            signals=self.protocol.signals_late_ms is not None,
            as_uint8=True,
            **asdict(self.settings),
        )
        self.windows, self.available, self.skipped = data.choose_test(frozenset().union(*self.trained_on.values()))
        self.dataset = data.dataset(self.windows)

    @cached_property
    def config(self) -> dict[str, Any]:
        """All that decides the results."""
        protocol, lateness = self.protocol, {"signals_late_ms": self.protocol.signals_late_ms}
        models = {
            row: self.models[name].describe() | (lateness if label else {}) for row, (name, label) in self.rows.items()
        }
        options = plain_values(protocol) | self.request.resolved(
            models=models,
            data=self.settings,
            resolutions=self.sizes,
            clips=len(self.windows),
            metrics=describe_metrics(["mad", *protocol.metrics]),
            metric_weights=self.metric_settings,
            detector=protocol.detector and describe_detector(protocol.detector, self.request.section("detector")),
            device=device_name(self.trainer),
        )
        return identify(options, self.windows)

    def run(self) -> int:
        """Score what remains, write the results, and return the exit status."""
        path = self.request.out or default_folder("runs", "evaluate", self.config)
        overview: dict[str, Any] = {
            "clips": len(self.windows),
            "clips_available": self.available,
            "drives": len({window.drive for window in self.windows}),
            "rates": [f"{fps:g}" for fps in sorted({round(window.fps, 1) for window in self.windows})],
        }
        with shared_run(self.trainer, path, "evaluate", self.config, self.skipped, **overview) as run:
            return work_and_report(self.trainer, run, self._score, REPORTING, self.request.wandb)

    def _score(self, run: RunFolder, callbacks: Sequence[Callback]) -> None:
        trainer, problems = self.trainer, ProblemLog(run)
        done = {ClipKey(*(row[name] for name in ClipKey._fields)) for row in run.records("clip")}
        if trainer.is_global_zero:
            if done:
                say(f"Resuming {run.path}: {len(done)} rows are done.")
            for row, (name, _) in self.rows.items():
                if name in self.without_weights:
                    problems.fail(row, "", self.without_weights[name])
        validated = {name: chose_checkpoint(self.windows, record) for name, record in self.trained_on.items()}
        journal = Journal(
            run,
            spread(self.windows, SAMPLE_CLIPS),
            {row: validated[name] for row, (name, _) in self.rows.items()},
            self.protocol.save_rollouts,
        )
        trainer.callbacks += [journal, WorstClips(run), *callbacks]  # type: ignore[attr-defined]
        # Light models share one pass over the footage. A large one has the device to itself.
        usable = [name for name in self.models if name not in self.without_weights]
        self._run_pass([name for name in usable if name not in self.slow], done, problems)
        for name in (name for name in usable if name in self.slow):
            gc.collect()
            torch.cuda.empty_cache()
            self._run_pass([name], done, problems)
        trainer.strategy.barrier()

    def _run_pass(self, names: Sequence[str], done: set[ClipKey], problems: ProblemLog) -> None:
        modules = {name: self._module(name) for name in names}
        process = self.trainer.global_rank, self.trainer.world_size
        rows = {row: (modules[name], label) for row, (name, label) in self.rows.items() if name in modules}

        def is_wanted(key: ClipKey) -> bool:
            return key not in done and not problems.has_failed(key.model, key.resolution)

        clips = PendingClips(self.dataset, list(rows), self.sizes, process, is_wanted, problems.skip)
        self.trainer.test(Comparison(rows, problems, len(clips.windows)), clips, verbose=False)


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
