"""The three-agent pipeline: a frame goes in, and each strategy's picture comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lightning import LightningModule

from genpd.agents.detection import Detector
from genpd.agents.detectors import load_detector
from genpd.agents.inpainting import Inpainting
from genpd.agents.trigger import TriggerSettings
from genpd.callbacks.meters import Figures, metered
from genpd.core.size import Size
from genpd.datamodules.simulation import Episode, Moment
from genpd.metrics.judges import DetectorJudge, Judge, MaskJudge
from genpd.predictors import Frame, History
from genpd.registry import ModelSpec
from genpd.runs.problems import ProblemLog
from genpd.simulation.compute import FREE, Compute
from genpd.simulation.lockstep import Lockstep, Rig, Screen
from genpd.simulation.lookout import Lookout
from genpd.simulation.senders import Capture, LinkSettings
from genpd.simulation.strategies import Agents, Strategy
from genpd.simulation.traces.trace_sources import is_paper_gap

PIPELINE = "The simulation"  # what a failure is filed under: strategies are compared in pairs, so all of them stop


@dataclass(frozen=True)
class Setup:
    """What is simulated, with nothing loaded.

    Attributes:
        strategies: What is compared.
        models: The predictors that they name.
        detector: Its name; None for true masks.
        detector_options: The `--detector.*` options.
        triggers: The settings of each kind of agents among the strategies.
        inpainting: The paper's reconditioner, if a strategy needs it.
        size: The frames' size.
        link: The base delay and the codec.
        compute: What computation costs.
        max_age_ms: Past this age a prediction stops.
        seed: Mixed with each clip's own.
    """

    strategies: Sequence[Strategy]
    models: Mapping[str, ModelSpec]
    detector: str | None
    detector_options: Mapping[str, Any]
    triggers: Mapping[Agents, TriggerSettings]
    inpainting: Inpainting | None
    size: Size
    link: LinkSettings
    compute: Compute
    max_age_ms: float
    seed: int


@dataclass(frozen=True)
class Step:
    """What one frame led to.

    Attributes:
        screens: For each episode, each strategy's picture.
        free_screens: The same with no compute charged, on `paper_gap`.
        judge: The truth about the objects in the frame, if anything can tell it.
        figures: What the meters found.
    """

    screens: Mapping[Episode, Mapping[str, Screen]]
    free_screens: Mapping[Episode, Mapping[str, Screen]]
    judge: Judge | None
    figures: Figures


class AgentPipeline(LightningModule):
    """Runs the vehicle, the links and the displays in virtual time. Callbacks score and record what it returns.

    Weights load when the first frame arrives, so a finished run loads none.
    """

    def __init__(self, setup: Setup, problems: ProblemLog) -> None:
        super().__init__()
        self.plan = setup
        self.problems = problems
        self._rig: Rig | None = None  # not submodules: each places its own weights
        self._detector: Detector | None = None

    def test_step(self, moment: Moment) -> dict[str, Step] | None:
        if self.problems.has_failed(PIPELINE, ""):
            return None
        try:
            if moment.index == 0:
                self._begin(moment)
            with metered(self.trainer) as figures:
                return {"step": self._step(moment, figures)}
        except Exception as error:
            self.problems.fail(PIPELINE, "", error)
            return None

    def _begin(self, moment: Moment) -> None:
        plan, window = self.plan, moment.window
        rig = self._rig = self._rig or self._load(moment)

        def lockstep(episode: Episode, compute: Compute) -> Lockstep:
            return Lockstep(rig, episode.trace, episode.offset_s, window.fps, compute, window.seed(plan.seed))

        self._charged = {episode: lockstep(episode, plan.compute) for episode in moment.episodes}
        self._free = {episode: lockstep(episode, FREE) for episode in moment.episodes if is_paper_gap(episode.trace)}
        codec = plan.link.codec_on(moment.episodes[0].trace)  # paper_gap has clips of its own, so one fits all
        self._link = replace(plan.link, codec=codec)
        self._lookout = Lookout(self._detector, plan.triggers)

    def _load(self, moment: Moment) -> Rig:
        """Load each network and run it once, so that no start-up cost is charged to the first frames."""
        plan, device = self.plan, self.trainer.strategy.root_device
        predictors = {}
        for name, spec in plan.models.items():
            predictor = predictors[name] = spec.build().load(device)
            self.problems.note_weights(name, predictor.provenance)
            if plan.compute.predict_ms is None:
                context = [moment.image] * predictor.min_context_frames
                history = History.evenly_spaced(context, moment.window.fps, predictor.block_frames)
                predictor.forecast(history).at(history.future_times_s[0])
        if plan.detector:
            self._detector = load_detector(plan.detector, device, **plan.detector_options)
            self.problems.note_weights(plan.detector, self._detector.provenance)
            self._detector.detect(moment.source)
        if plan.inpainting:
            self.problems.note_weights("inpainting", plan.inpainting.load(device).provenance)
        return Rig(plan.strategies, predictors, plan.inpainting, plan.size, plan.link.delay_ms / 1000, plan.max_age_ms)

    def _step(self, moment: Moment, figures: Figures) -> Step:
        detections, announcements = self._lookout.watch(moment.source, moment.time_s, moment.view)
        capture = Capture(moment.image, moment.index, moment.time_s, self._link)
        screens, free_screens = (
            {episode: lockstep.step(capture, announcements) for episode, lockstep in locksteps.items()}
            for locksteps in (self._charged, self._free)
        )
        judge: Judge | None = None
        if moment.view:
            judge = MaskJudge(moment.view, moment.render_without)
        elif self._detector:
            judge = DetectorJudge(self._detector, detections, Frame(moment.source, 0).size, self.plan.size)
        return Step(screens, free_screens, judge, figures)
