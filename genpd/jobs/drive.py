"""The driving study: drive each display at each delay, resume where a run stopped, and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import Callback

from genpd.callbacks.progress import Progress
from genpd.core.errors import InputError
from genpd.core.options import instantiate, plain_values
from genpd.core.progress import say
from genpd.jobs.launch import device_name, make_trainer, shared_run
from genpd.jobs.reported import Reporting, work_and_report
from genpd.jobs.request import SLOW_SIZE, Request
from genpd.modules.driving import Drives, DrivingModule
from genpd.reporting.driving import DrivingResults, condition_of
from genpd.reporting.driving_film import join_films
from genpd.reporting.driving_page import print_summary, write_report
from genpd.runs.identity import identify
from genpd.runs.run_folder import RunFolder, default_folder
from genpd.simulation.compute import COMPUTE_TABLES, Compute
from genpd.simulation.driving.study import DISPLAYS, HOLD, SIGNALS, Study, StudySettings, displays_of
from genpd.simulation.traces import Trace

WANDB_RUNS = "genpd.reporting.driving_wandb.driving_runs"


class DrivingStudy:
    """One run of the study. The constructor checks all that can be checked before anything is driven.

    Args:
        request: The model and the dotted options.
        displays: Their names; empty for all that the model can serve.
        delays_ms: The video's.
        trace: The uplink's rate, if it has a limit.
        compute: The name of a table of costs.
        **settings: More of `StudySettings`.
    """

    def __init__(
        self,
        request: Request,
        displays: Sequence[str],
        delays_ms: Sequence[int],
        trace: Trace | None,
        compute: str,
        **settings: Any,
    ) -> None:
        self.request = request
        (self.model,) = request.find_models(["trace", "compute"])
        predictor = self.model.build()
        if SIGNALS in displays and not predictor.uses_signals:
            raise InputError(f"{self.model.name} does not use signals. Choose --display hold predict.")
        wanted = displays or displays_of(predictor)
        size = next(iter(request.sizes), predictor.native_size or SLOW_SIZE)
        costs = instantiate(Compute, plain_values(COMPUTE_TABLES[compute]) | request.section("compute"), "--compute")
        chosen = StudySettings(
            displays=[name for name in DISPLAYS if name in wanted],
            delays_ms=sorted(set(delays_ms)),
            resolution=size,
            compute=costs,
            seed=request.seed,
            **settings,
        )
        self.study = Study(chosen, None if chosen.displays == [HOLD] else predictor, trace)
        if self.study.predictor:
            predictor.check(size, predictor.min_context_frames, 1)
            predictor.check_weights()
        self.trainer = make_trainer(request.devices, request.device, callbacks=[Progress()])

    def run(self) -> int:
        """Drive what remains, write the results, and return the exit status."""
        identity = identify(self._options())
        path = self.request.out or default_folder("runs", "drive", identity)
        episodes = len(self.study.conditions) * self.study.settings.streets
        reporting = Reporting(lambda run: DrivingResults([run]), self._write_report, print_summary, WANDB_RUNS)
        with shared_run(self.trainer, path, "drive", identity, [], episodes=episodes) as run:
            return work_and_report(self.trainer, run, self._drive, reporting, self.request.wandb)

    def _write_report(self, results: DrivingResults, path: Path) -> None:
        join_films(path.parent, self.study.conditions)
        write_report(results, path)

    def _options(self) -> dict[str, Any]:
        """Return all that decides the results, but for the contents of the code."""
        study = self.study
        models = {self.model.name: self.model.describe()} if study.predictor else {}
        trace = study.trace and {"name": study.trace.name, "identity": study.trace.identity}
        return self.request.resolved(
            **vars(study.settings), models=models, trace=trace, device=device_name(self.trainer)
        )

    def _drive(self, run: RunFolder, callbacks: Sequence[Callback]) -> None:
        trainer, study = self.trainer, self.study
        done = {(condition_of(record), record["number"]) for record in run.records("episode")}
        if done and trainer.is_global_zero:
            say(f"Resuming {run.path}: {len(done)} of {run.read_card()['episodes']} drives are done.")
        # A condition stays in one process, which tunes it once. Dealing each display's in turn evens out the work.
        dealt = sorted(study.conditions, key=lambda one: one.display)[trainer.global_rank :: trainer.world_size]
        own = [(one, number) for one in study.conditions if one in dealt for number in range(study.settings.streets)]
        trainer.callbacks += callbacks  # type: ignore[attr-defined]
        drives = Drives([drive for drive in own if drive not in done])
        trainer.test(DrivingModule(study, self.model.name, run), drives, verbose=False)
        trainer.strategy.barrier()
