"""The outage simulation: run each strategy on each episode, resume where a run stopped, and report."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from genpd.agents.inpainting import Inpainting
from genpd.callbacks.meters import PeakMemory, Stopwatch
from genpd.callbacks.progress import Progress
from genpd.callbacks.screen_scoring import ScreenScoring
from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.core.options import instantiate, resolve_options
from genpd.core.progress import say
from genpd.core.size import MAX_FRAMES
from genpd.datamodules.simulation import Episode, EpisodeDataModule, cut_clips, plan_episodes
from genpd.datamodules.windows import Window, require_windows, spread
from genpd.jobs.evaluate import SLOW_MODEL_CLIPS
from genpd.jobs.launch import conclude, device_name, make_trainer, recorded_sources, shared_run
from genpd.jobs.request import Request
from genpd.jobs.scenario import Scenario, caveats, load_traces, set_up
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.modules.simulation import PIPELINE, AgentPipeline
from genpd.predictors import Predictor
from genpd.reporting.filming import Filming, choose_samples
from genpd.reporting.simulation import Outages, episode_of
from genpd.reporting.simulation_page import print_summary, write_report
from genpd.runs.problems import ProblemLog, weights_of
from genpd.runs.run_folder import Record, RunFolder, default_folder
from genpd.simulation.senders import PAPER_FPS, SEGMENT_FRAMES
from genpd.simulation.traces import Trace
from genpd.simulation.traces.trace_sources import is_paper_gap
from genpd.sources import Skipped, find_footage
from genpd.sources.discover import SYNTHETIC

PLOTTED_RATES = 2000


class Simulation:
    """One simulation run. The constructor checks all that can be checked before any model runs."""

    def __init__(self, request: Request, scenario: Scenario) -> None:
        self.request = request
        self.scenario = scenario
        self.setup, predictors = set_up(request, scenario)
        self.settings = request.data_settings("synthetic_simulation")
        self.traces = load_traces(request, scenario)
        self.notes = caveats(request, scenario, self.setup, self.traces)
        self.skipped: list[Skipped] = []
        self.episodes = self._plan(predictors)
        self.trainer = make_trainer(request.devices, callbacks=[Progress(), PeakMemory(), Stopwatch()])
        self.metric_settings = instantiate(MetricSettings, request.section("metrics"), "--metrics")
        device = self.trainer.strategy.root_device
        self.metrics = build_metrics(scenario.metrics, self.metric_settings, device, [self.setup.size], SEGMENT_FRAMES)
        for trace in self.traces if "fvd" in self.metrics else ():
            if sum(len(one.window.indices) // SEGMENT_FRAMES for one in self.episodes if one.trace is trace) < 2:
                raise InputError("FVD compares sets of 20-frame segments. Use more footage, or drop the metric.")

    def _plan(self, predictors: Sequence[Predictor]) -> list[Episode]:
        scenario, clips = self.scenario, dict[bool, list[Window]]()
        trained_on = {identity for predictor in predictors for identity in predictor.trained_on}
        count = scenario.clips or (SLOW_MODEL_CLIPS if any(predictor.slow for predictor in predictors) else "all")
        for is_papers in dict.fromkeys(map(is_paper_gap, self.traces)):
            settings = replace(self.settings, target_fps=PAPER_FPS) if is_papers else self.settings
            footage = find_footage(self.request.sources, settings)
            target_fps = None if is_papers else settings.target_fps
            windows, left_out = cut_clips(footage.drives, target_fps, scenario.clip_seconds, trained_on)
            self.skipped = list(dict.fromkeys([*self.skipped, *footage.skipped, *left_out]))
            require_windows(windows, self.skipped)
            clips[is_papers] = spread(windows, count if isinstance(count, int) else None)
            if (fps := max(window.fps for window in windows)) * self.setup.max_age_ms / 1000 > MAX_FRAMES:
                raise InputError(f"--max-age-ms may span {MAX_FRAMES} frames: {1000 * MAX_FRAMES / fps:.0f} ms here.")
        return [
            episode
            for trace in self.traces
            for episode in plan_episodes(clips[is_paper_gap(trace)], trace, scenario.offsets, self.request.seed)
        ]

    @cached_property
    def config(self) -> dict[str, Any]:
        """All that decides the results."""
        setup, request = self.setup, self.request
        clips = [(episode.key, episode.window.drive.identity, episode.duration_s) for episode in self.episodes]
        return {
            "traces": {trace.name: trace.identity for trace in self.traces},
            "strategies": [strategy.name for strategy in setup.strategies],
            "models": {name: spec.describe() for name, spec in setup.models.items()},
            "detector": setup.detector or ("true masks" if SYNTHETIC in request.sources else "none"),
            "detector_options": setup.detector_options,
            "triggers": {kind: asdict(settings) for kind, settings in setup.triggers.items()},
            "inpainting": setup.inpainting and resolve_options(Inpainting, request.section("inpainting"), ""),
            "link": asdict(setup.link),
            "compute": {"table": self.scenario.compute} | asdict(setup.compute),
            "max_age_ms": setup.max_age_ms,
            "sources": recorded_sources(request.sources),
            "data": asdict(self.settings),
            "resolution": str(setup.size),
            "offsets": self.scenario.offsets,
            "seed": request.seed,
            "episodes": digest_of(clips),
            "metrics": sorted(self.metrics),
            "metric_weights": asdict(self.metric_settings),
            "save_videos": self.scenario.save_videos,
            "device": device_name(self.trainer),
        }

    def run(self) -> int:
        """Simulate what remains, write the results, and return the exit status."""
        path, is_first = (
            self.request.out or default_folder("runs", "simulate", self.config),
            self.trainer.is_global_zero,
        )
        clips = len({episode.window for episode in self.episodes})
        overview = {"episodes": len(self.episodes), "clips": clips, "notes": self.notes}
        with shared_run(self.trainer, path, "simulate", self.config, self.skipped, **overview) as run:
            if is_first:
                for trace in self.traces:
                    run.append("trace", _trace_record(trace))
                for note in (*self.notes, *(f"{one.name}: {note}" for one in self.traces for note in one.notes)):
                    say(note)
            try:
                self._simulate(run)
            finally:
                if is_first:
                    run.update_card(weights=weights_of(run))
                    outages = Outages([run])
                    outages.write_tables(path)
            if not is_first:
                return 0
            write_report(outages, path / "report.html")
            print_summary(outages)
            if self.request.wandb:
                from genpd.reporting.simulation_wandb import log_simulation

                log_simulation(outages, run)
            return conclude(run, outages.problems)

    def _simulate(self, run: RunFolder) -> None:
        trainer, problems = self.trainer, ProblemLog(run)
        done = set(map(episode_of, run.records("episode")))
        if done and trainer.is_global_zero:
            say(f"Resuming {run.path}: {len(done)} of {len(self.episodes)} episodes are done.")

        def is_wanted(episode: Episode) -> bool:
            return episode_of(episode.key) not in done and not problems.has_failed(PIPELINE, "")

        filming = Filming(run.path, choose_samples(self.episodes), self.scenario.save_videos)
        trainer.callbacks.append(ScreenScoring(run, self.metrics, filming))  # type: ignore[attr-defined]
        data = EpisodeDataModule(self.episodes, self.setup.size, self.settings.stretch, is_wanted, problems.skip)
        trainer.test(AgentPipeline(self.setup, problems), datamodule=data, verbose=False)
        trainer.strategy.barrier()


def _trace_record(trace: Trace) -> Record:
    """Return what the report says and draws of a trace."""
    rates_mbps = trace.binned_mbps(PLOTTED_RATES)
    figures = {
        "duration_s": trace.duration_s,
        "mean_mbps": float(np.mean(rates_mbps)),
        "outage_share": trace.outage_share,
    }
    return {
        "name": trace.name,
        "is_paper_gap": is_paper_gap(trace),
        "notes": trace.notes,
        "rates_mbps": rates_mbps.tolist(),
    } | figures
