"""The outage simulation: run each strategy on each episode, resume where a run stopped, and report."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from lightning import Callback
from lightning.pytorch.callbacks import LambdaCallback

from genpd.callbacks.episode_journal import EpisodeJournal
from genpd.callbacks.meters import PeakMemory, RolloutTimer
from genpd.callbacks.progress import Progress
from genpd.core.errors import InputError
from genpd.core.progress import say
from genpd.datamodules.simulation import (
    Episode,
    EpisodeDataModule,
    by_clip,
    count_frames,
    cut_clips,
    group_episodes,
    plan_episodes,
)
from genpd.datamodules.splits import choose_unseen
from genpd.datamodules.windows import Window, require_windows, share_of
from genpd.display.display import MAX_AGE_MS
from genpd.jobs.evaluate import SLOW_MODEL_CLIPS
from genpd.jobs.forking import forkable_cores, is_orphaned, run_forked
from genpd.jobs.launch import device_name, make_trainer, shared_run
from genpd.jobs.reported import Reporting, work_and_report
from genpd.jobs.request import FAST_SIZE, Request
from genpd.modules.pipeline_config import PipelineConfig
from genpd.modules.simulation import PIPELINE, AgentPipelineModule
from genpd.predictors.motion.forecast import MotionPredictor
from genpd.predictors.persistence import Persistence
from genpd.reporting.episodes import episode_of
from genpd.reporting.filming import Filming, choose_samples
from genpd.reporting.simulation import SimulationResults
from genpd.reporting.simulation_page import print_summary, write_report
from genpd.runs.identity import identify
from genpd.runs.problems import ProblemLog
from genpd.runs.run_folder import Record, RunFolder, default_folder
from genpd.simulation.rationing import budget_of
from genpd.simulation.scenario import PAPER, SEGMENT_FRAMES, Scenario
from genpd.simulation.strategies import DEFAULT_STRATEGIES, STRATEGIES
from genpd.sources import Skipped, choose_split, find_footage
from genpd.sources.discover import SYNTHETIC

PLOTTED_RATES = 2000
TRUE_MASKS = "masks"
ADD_DETECTOR = "Add --detector detr, or --detector yolo --detector.weights FILE."
#: The argument of `AgentPipelineModule` that takes each kind of dotted option.
SECTIONS = {
    "trace": "trace_options",
    "link": "link",
    "compute": "costs",
    "trigger": "trigger",
    "detector": "detector_options",
    "inpainting": "inpainting",
    "metrics": "metric_options",
}
#: How to get each measure of the multi-agent paper's Table 2 that needs weights.
PAPER_METRICS = {
    "fvd": "FVD needs StyleGAN-V's i3d_torchscript.pt: add --metrics fvd --metrics.fvd_weights FILE",
    "lpips": "LPIPS downloads AlexNet (233 MB): add --metrics lpips",
}
REPORTING = Reporting(
    lambda run: SimulationResults([run]),
    write_report,
    print_summary,
    "genpd.reporting.simulation_wandb.simulation_runs",
)


class Simulation:
    """One simulation run. The constructor checks all that can be checked before any model runs.

    Args:
        request: The models, the footage and the dotted options.
        strategies: Their names; empty for the default ones.
        detector: Its name, or `masks` for the built-in scenes' true masks.
        clips: How many clips, or "all"; by default all, or 32 if a model is slow.
        clip_seconds: The longest clip.
        save_videos: Keep every episode's video.
        max_age_ms: Past this age a prediction stops; None for the display's default.
        **arguments: More of `AgentPipelineModule`'s.
    """

    def __init__(
        self,
        request: Request,
        strategies: Sequence[str],
        detector: str,
        clips: int | str | None,
        clip_seconds: float,
        save_videos: bool,
        max_age_ms: float | None,
        **arguments: Any,
    ) -> None:
        if len(set(request.sizes)) > 1:
            raise InputError("simulate takes one --resolution. Run it once for each.")
        if unused := request.section("data").keys() & {"context", "horizon", "hop"}:
            raise InputError(f"--data.{min(unused)} is for evaluate. Use --clip-seconds or --max-age-ms.")
        self.request = request
        is_blind = detector == TRUE_MASKS and set(request.sources) != {SYNTHETIC}
        arguments |= {argument: request.section(prefix) for prefix, argument in SECTIONS.items()}
        self.module = AgentPipelineModule(
            request.find_models(["data", *SECTIONS]),
            strategies=_without_agents(strategies) if is_blind else strategies or DEFAULT_STRATEGIES,
            detector=None if detector == TRUE_MASKS else detector,
            max_age_ms=max_age_ms or MAX_AGE_MS,
            seed=request.seed,
            **arguments,
        )
        self.trainer = make_trainer(request.devices, request.device, callbacks=[PeakMemory(), RolloutTimer()])
        (self.size,) = request.sizes_for(self.module.predictors.values())
        self.data = request.data_settings("synthetic_simulation")
        self.save_videos = save_videos
        metrics = self.module.prepare(self.size, self.trainer.strategy.root_device)
        self.notes = _caveats(request, self.module.config, metrics, is_blind, is_blind and not strategies)
        self.skipped: list[Skipped] = []
        self.episodes = self._plan(clips, clip_seconds)
        for scenario in self.module.config.traces.values() if "fvd" in metrics else ():
            if sum(len(one.window.indices) // SEGMENT_FRAMES for one in self.episodes if one.scenario is scenario) < 2:
                raise InputError("FVD compares sets of 20-frame segments. Use more footage, or drop the metric.")

    def _plan(self, count: int | str | None, clip_seconds: float) -> list[Episode]:
        pipeline, predictors = self.module.config, self.module.predictors.values()
        trained_on = {identity for predictor in predictors for identity in predictor.trained_on}
        count = count or (SLOW_MODEL_CLIPS if any(predictor.slow for predictor in predictors) else "all")
        clips = dict[float | None, list[Window]]()
        for replay_fps in dict.fromkeys(scenario.replay_fps for scenario in pipeline.traces.values()):
            data = replace(self.data, target_fps=replay_fps or self.data.target_fps)
            footage = choose_split(find_footage(self.request.sources, data), data.split)
            windows, left_out = cut_clips(footage.drives, data.target_fps, bool(replay_fps), clip_seconds, trained_on)
            chosen = choose_unseen(windows, trained_on, count if isinstance(count, int) else None)
            self.skipped = list(dict.fromkeys([*self.skipped, *footage.skipped, *left_out, *chosen.skipped]))
            require_windows(chosen.windows, self.skipped)
            pipeline.check_rate(max(window.fps for window in chosen.windows))
            clips[replay_fps] = chosen.windows
        return [
            episode
            for scenario in pipeline.traces.values()
            for episode in plan_episodes(clips[scenario.replay_fps], scenario, pipeline.offsets, pipeline.seed)
        ]

    def run(self) -> int:
        """Simulate what remains, write the results, and return the exit status."""
        windows = dict.fromkeys(episode.window for episode in self.episodes)
        identity = identify(self._options(), windows)
        path = self.request.out or default_folder("runs", "simulate", identity)
        overview: dict[str, Any] = {"episodes": len(self.episodes), "clips": len(windows), "notes": self.notes}
        with shared_run(self.trainer, path, "simulate", identity, self.skipped, **overview) as run:
            if self.trainer.is_global_zero:
                self._introduce(run)
            return work_and_report(self.trainer, run, self._simulate, REPORTING, self.request.wandb)

    def _options(self) -> dict[str, Any]:
        """Return all that decides the results, but for the contents of the code and the footage."""
        config = self.module.config
        detector = config.detector or ("true masks" if SYNTHETIC in self.request.sources else "none")
        own = {"data": self.data, "resolution": self.size, "save_videos": self.save_videos, "detector": detector}
        return self.request.resolved(**vars(config) | own, device=device_name(self.trainer))

    def _introduce(self, run: RunFolder) -> None:
        for note in self.notes:
            say(note)
        for name, scenario in self.module.config.traces.items():
            run.append("trace", _trace_record(scenario))
            for note in scenario.trace.notes:
                say(f"{name}: {note}")

    def _simulate(self, run: RunFolder, callbacks: Sequence[Callback]) -> None:
        trainer, done = self.trainer, set(map(episode_of, run.records("episode")))
        if done and trainer.is_global_zero:
            say(f"Resuming {run.path}: {len(done)} of {len(self.episodes)} episodes are done.")
        pending = [episode for episode in self.episodes if episode_of(episode.key) not in done]
        groups = group_episodes(pending)
        processes = min(len(groups), forkable_cores() if self._gains_by_forking() else 1)
        if processes <= 1:
            share = set(share_of(by_clip(self.episodes), trainer.global_rank, trainer.world_size))
            self._test(run, group_episodes([one for one in pending if one in share]), [Progress(), *callbacks])
            return

        def work(numbers: Iterator[int], count_step: Callable[[], None]) -> None:
            counter = LambdaCallback(on_test_batch_end=lambda *_, **__: count_step())
            self._test(RunFolder(run.path), (groups[number] for number in numbers), [counter])

        run_forked(work, processes, len(groups), EpisodeDataModule.label, count_frames(groups))

    def _gains_by_forking(self) -> bool:
        """Whether all that is charged to the clock is as quick on one core, and the user has asked for nothing else."""
        config, predictors = self.module.config, self.module.predictors.values()
        if self.request.devices or self.trainer.world_size > 1 or self.request.wandb:
            return False
        is_light = all(isinstance(predictor, MotionPredictor | Persistence) for predictor in predictors)
        return is_light and not (config.detector or config.inpainting) and prod(self.size) <= prod(FAST_SIZE)

    def _test(self, run: RunFolder, groups: Iterable[Sequence[Episode]], callbacks: Sequence[Callback]) -> None:
        trainer, config = self.trainer, self.module.config
        self.module.problems = problems = ProblemLog(run)

        def is_stopped() -> bool:
            return problems.has_failed(PIPELINE, "") or is_orphaned()

        filming = Filming(run.path, choose_samples(self.episodes), self.save_videos)
        trainer.callbacks += [EpisodeJournal(run, config, filming), *callbacks]  # type: ignore[attr-defined]
        uses_signals = config.signals and any(predictor.uses_signals for predictor in self.module.predictors.values())
        data = EpisodeDataModule(groups, self.size, self.data.stretch, uses_signals, is_stopped, problems.skip)
        trainer.test(self.module, datamodule=data, verbose=False)
        trainer.strategy.barrier()


def _without_agents(strategies: Sequence[str]) -> Sequence[str]:
    """Return the strategies for footage that has neither true masks nor a detector."""
    with_agents = {name for name, strategy in STRATEGIES.items() if strategy.agents}
    if asked := with_agents.intersection(strategies):
        raise InputError(f"The strategy {min(asked)} needs a detector on recorded footage. {ADD_DETECTOR}")
    return strategies or [name for name in DEFAULT_STRATEGIES if name not in with_agents]


def _caveats(
    request: Request, pipeline: PipelineConfig, metrics: Mapping[str, Any], is_blind: bool, has_left_agents_out: bool
) -> list[str]:
    """Return the notes that keep the results from being misread."""
    notes = []
    if is_blind:
        left_out = "the strategies with agents are left out and " if has_left_agents_out else ""
        notes.append(f"Recorded footage has no true masks, so {left_out}its new objects are not timed. {ADD_DETECTOR}")
    elif not pipeline.detector:
        notes.append("The scenes' true masks stand in for a detector.")
    link, adaptive = pipeline.link, [strategy for strategy in pipeline.strategies if strategy.is_adaptive]
    codings = {"jpeg": f"JPEG of quality {link.quality}", "fixed": f"{link.frame_bytes / 1024:g} KiB each"}
    used = {scenario.codec_name(link) for scenario in pipeline.traces.values()}
    coding = codings[used.pop()] if len(used) == 1 else f"{codings['jpeg']}, and {codings['fixed']} on paper_gap"
    if len(adaptive) < len(pipeline.strategies):
        notes.append(f"Frames that are not adaptive are {coding}.")
    if PAPER in pipeline.traces.values():
        if set(request.sources) != {SYNTHETIC}:
            notes.append(f"On paper_gap, recorded footage is replayed frame for frame at {PAPER.replay_fps:g} FPS.")
        if adaptive:
            budget = budget_of(adaptive[0], PAPER, link)
            notes.append(f"On paper_gap, adaptive video may use {budget}, which is two fixed frames of every 20.")
        if missing := [advice for name, advice in PAPER_METRICS.items() if name not in metrics]:
            notes.append(f"Some of the paper's Table 2 is not measured. {'. '.join(missing)}.")
    return notes


def _trace_record(scenario: Scenario) -> Record:
    """Return what the report says and draws of a trace."""
    trace = scenario.trace
    rates_mbps = trace.binned_mbps(PLOTTED_RATES)
    return {
        "name": trace.name,
        "is_paper_gap": scenario is PAPER,
        "is_rationed": scenario.is_rationed,
        "is_generated": scenario.is_generated,
        "notes": trace.notes,
        "rates_mbps": rates_mbps.tolist(),
        "duration_s": trace.duration_s,
        "mean_mbps": float(np.mean(rates_mbps)),
        "outage_share": trace.outage_share,
    }
