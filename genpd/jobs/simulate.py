"""The outage simulation: run each strategy on each episode, resume where a run stopped, and report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from genpd.agents.detectors import detector_class
from genpd.agents.inpainting import Inpainting
from genpd.agents.trigger import PAPER_TRIGGER, TriggerSettings
from genpd.callbacks.meters import PeakMemory, Stopwatch
from genpd.callbacks.progress import Progress
from genpd.callbacks.screen_scoring import ScreenScoring
from genpd.datamodules.simulation import Episode, EpisodeDataModule, cut_clips, plan_episodes
from genpd.datamodules.windows import Window, require_windows, spread
from genpd.errors import InputError
from genpd.files import digest_of
from genpd.jobs.launch import conclude, device_name, make_trainer, recorded_sources, shared_run
from genpd.jobs.request import Request
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.modules.simulation import PIPELINE, AgentPipeline, Setup
from genpd.options import instantiate, resolve_options
from genpd.progress import say
from genpd.reporting.filming import Filming, choose_samples
from genpd.reporting.problems import ProblemLog, weights_of
from genpd.reporting.run_folder import Record, RunFolder, default_folder
from genpd.reporting.simulation import Outages, episode_of
from genpd.reporting.simulation_page import print_summary, write_report
from genpd.size import MAX_FRAMES
from genpd.sources import Skipped, find_footage
from genpd.sources.discover import SYNTHETIC
from genpd.stream.compute import COMPUTE_TABLES
from genpd.stream.display import MAX_AGE_MS
from genpd.stream.strategies import DEFAULT_STRATEGIES, STRATEGIES, Agents, choose_strategies
from genpd.stream.uplink import Trace, TraceSettings, load_trace
from genpd.stream.uplink.senders import PAPER_FPS, SEGMENT_FRAMES, LinkSettings
from genpd.stream.uplink.trace_sources import is_paper_gap

PREFIXES = ("data", "metrics", "trace", "link", "compute", "trigger", "detector", "inpainting")
MAX_OFFSETS = 1000
PLOTTED_RATES = 2000
ADD_DETECTOR = "Add --detector detr, or --detector yolo --detector.weights FILE."


@dataclass(frozen=True)
class Scenario:
    """What `simulate` takes beyond a `Request`.

    Attributes:
        traces: What `--trace` takes, for each trace.
        strategies: Their names; empty for the default ones.
        detector: Its name; None for the built-in scenes' true masks.
        compute: The name of a table of costs.
        offsets: How many places in each trace a clip is run at.
        clips: How many clips, or "all", which is the default.
        clip_seconds: The longest clip.
        max_age_ms: Past this age a prediction stops; None for the display's default.
        metrics: Names of the measures. MAD, MSE and PSNR are always taken.
        save_videos: Keep every episode's video.
    """

    traces: Sequence[str]
    strategies: Sequence[str]
    detector: str | None
    compute: str
    offsets: int
    clips: int | str | None
    clip_seconds: float
    max_age_ms: float | None
    metrics: Sequence[str]
    save_videos: bool


class Simulation:
    """One simulation run. The constructor checks all that can be checked before any model runs."""

    def __init__(self, request: Request, scenario: Scenario) -> None:
        self.request = request
        self.scenario = scenario
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []
        if scenario.offsets > MAX_OFFSETS:
            raise InputError(f"--offsets must be at most {MAX_OFFSETS}, not {scenario.offsets}.")
        if len(set(request.sizes)) > 1:
            raise InputError("simulate takes one --resolution. Run it once for each.")
        if unused := request.section("data").keys() & {"context", "horizon", "hop"}:
            raise InputError(f"--data.{unused.pop()} is for evaluate. Use --clip-seconds or --max-age-ms.")
        self.settings = request.data_settings("synthetic_simulation")
        self.traces = _load_traces(scenario.traces, instantiate(TraceSettings, request.section("trace"), "--trace"))
        self.setup, trained_on = self._set_up()
        self.episodes = self._plan(trained_on)
        self._describe()
        self.trainer = make_trainer(request.devices, callbacks=[Progress(), PeakMemory(), Stopwatch()])
        self.metric_settings = instantiate(MetricSettings, request.section("metrics"), "--metrics")
        device = self.trainer.strategy.root_device
        self.metrics = build_metrics(scenario.metrics, self.metric_settings, device, [self.setup.size], SEGMENT_FRAMES)

    def _strategy_names(self) -> Sequence[str]:
        scenario = self.scenario
        if scenario.detector or set(self.request.sources) == {SYNTHETIC}:
            return scenario.strategies or DEFAULT_STRATEGIES
        with_agents = {name for name, strategy in STRATEGIES.items() if strategy.agents}
        if asked := with_agents.intersection(scenario.strategies):
            raise InputError(f"The strategy {min(asked)} needs a detector on recorded footage. {ADD_DETECTOR}")
        left_out = "" if scenario.strategies else "`agents` is left out and "
        self.notes.append(f"Recorded footage has no true masks, so {left_out}new objects are not timed. {ADD_DETECTOR}")
        return scenario.strategies or [name for name in DEFAULT_STRATEGIES if name not in with_agents]

    def _set_up(self) -> tuple[Setup, set[str]]:
        """Check every option. Also returns what the chosen weights were trained on."""
        request, scenario = self.request, self.scenario
        specs = {spec.name: spec for spec in request.find_models(PREFIXES)}
        strategies = choose_strategies(self._strategy_names(), list(specs))
        models = {strategy.model: specs[strategy.model] for strategy in strategies if strategy.model}
        predictors = [spec.build() for spec in models.values()]
        (size,) = request.sizes_for(predictors)
        for predictor in predictors:
            predictor.check(size, predictor.min_context_frames, 1)
            predictor.check_weights()
        kinds = {strategy.agents for strategy in strategies}
        for prefix, is_used, fix in (
            ("detector", scenario.detector, ADD_DETECTOR),
            ("trigger", kinds - {None}, "Add the strategy agents."),
            ("inpainting", "paper" in kinds, "Add the strategy agents_paper."),
        ):
            if request.section(prefix) and not is_used:
                raise InputError(f"Nothing in this run uses --{prefix}.{next(iter(request.section(prefix)))}. {fix}")
        detector_options = {}
        if scenario.detector:
            instantiate(cls := detector_class(scenario.detector), request.section("detector"), "--detector")
            detector_options = resolve_options(cls, request.section("detector"), "--detector")
        defaults: dict[Agents, TriggerSettings] = {"ours": TriggerSettings(), "paper": PAPER_TRIGGER}
        triggers = {kind: self._over(default, "trigger") for kind, default in defaults.items() if kind in kinds}
        inpainting = (
            instantiate(Inpainting, request.section("inpainting"), "--inpainting") if "paper" in kinds else None
        )
        if inpainting:
            inpainting.check_weights()
        link, compute = self._over(LinkSettings(), "link"), self._over(COMPUTE_TABLES[scenario.compute], "compute")
        parts = scenario.detector, detector_options, triggers, inpainting
        setup = Setup(strategies, models, *parts, size, link, compute, scenario.max_age_ms or MAX_AGE_MS, request.seed)
        return setup, {identity for predictor in predictors for identity in predictor.trained_on}

    def _over(self, defaults: Any, prefix: str) -> Any:
        """Return a dataclass of settings, with the options under `prefix` in place of its values."""
        return instantiate(type(defaults), asdict(defaults) | self.request.section(prefix), f"--{prefix}")

    def _plan(self, trained_on: set[str]) -> list[Episode]:
        scenario, clips = self.scenario, dict[bool, list[Window]]()
        for is_papers in dict.fromkeys(map(is_paper_gap, self.traces)):
            settings = replace(self.settings, target_fps=PAPER_FPS) if is_papers else self.settings
            footage = find_footage(self.request.sources, settings)
            target_fps = None if is_papers else settings.target_fps
            windows, left_out = cut_clips(footage.drives, target_fps, scenario.clip_seconds, trained_on)
            self.skipped = list(dict.fromkeys([*self.skipped, *footage.skipped, *left_out]))
            require_windows(windows, self.skipped)
            clips[is_papers] = spread(windows, scenario.clips if isinstance(scenario.clips, int) else None)
            if (fps := max(window.fps for window in windows)) * self.setup.max_age_ms / 1000 > MAX_FRAMES:
                raise InputError(f"--max-age-ms may span {MAX_FRAMES} frames: {1000 * MAX_FRAMES / fps:.0f} ms here.")
        return [
            episode
            for trace in self.traces
            for episode in plan_episodes(clips[is_paper_gap(trace)], trace, scenario.offsets, self.request.seed)
        ]

    def _describe(self) -> None:
        """Add the notes that keep the results from being misread."""
        link, has_gap = self.setup.link, any(map(is_paper_gap, self.traces))
        if not self.scenario.detector and SYNTHETIC in self.request.sources:
            self.notes.append("The scenes' true masks stand in for a detector, and are charged as one of 20 ms.")
        if has_gap and set(self.request.sources) != {SYNTHETIC}:
            self.notes.append(f"On paper_gap, recorded footage is replayed frame for frame at {PAPER_FPS:g} FPS.")
        codings = {"jpeg": f"JPEG of quality {link.quality}", "fixed": f"{link.frame_bytes / 1024:g} KiB each"}
        used = {link.codec or ("fixed" if is_paper_gap(trace) else "jpeg") for trace in self.traces}
        coding = codings[used.pop()] if len(used) == 1 else f"{codings['jpeg']}, and {codings['fixed']} on paper_gap"
        if not all(strategy.is_adaptive for strategy in self.setup.strategies):
            self.notes.append(f"Frames that are not adaptive are {coding}.")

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


def _load_traces(sources: Sequence[str], settings: TraceSettings) -> list[Trace]:
    """Load traces, and number the files that share a name. The built-in ones keep theirs."""
    traces = {source: load_trace(source, settings) for source in sources}
    counts = Counter[str]()
    for _, trace in sorted(traces.items(), key=lambda entry: entry[0] != entry[1].name):
        counts[trace.name] += 1
        if counts[trace.name] > 1:
            trace.name += f" ({counts[trace.name]})"
    return list(traces.values())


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
