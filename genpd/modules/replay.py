"""One clip under every strategy, a frame at a time, so that it is decoded and detected once."""

import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from genpd.agents.detection import Detector
from genpd.agents.detectors import load_detector
from genpd.agents.inpainting import Inpainting
from genpd.agents.settings import DEFAULT_TRIGGER
from genpd.core.frame import Frame
from genpd.core.signals import Signals
from genpd.datamodules.simulation import Episode, EpisodeFrame
from genpd.display.shown import Shown
from genpd.link.codecs import H264
from genpd.metrics.judges import DetectorTruth, GroundTruth, MaskTruth
from genpd.modules.pipeline_config import PipelineConfig
from genpd.predictors import History, Predictor
from genpd.simulation.compute import FREE, PAPER_DETECT_MS, Compute
from genpd.simulation.episode import DetectorOutput, Observation, Screen, System, run_episode
from genpd.simulation.rationing import control_for
from genpd.simulation.strategies import Strategy


class ScreenKey(NamedTuple):
    """One operator's screen. A free one is the same episode and strategy again, with no compute charged."""

    episode: Episode
    strategy: str
    is_free: bool = False


@dataclass(frozen=True)
class LoadedModels:
    """The loaded models. They are no submodules of a LightningModule, since each places its own weights."""

    predictors: Mapping[str, Predictor]
    detector: Detector | None
    inpainting: Inpainting | None

    @classmethod
    def load(
        cls, config: PipelineConfig, predictors: Mapping[str, Predictor], device: torch.device, first: EpisodeFrame
    ) -> "LoadedModels":
        """Load each, and run it once on the first frame, so that no start-up cost is charged to an episode."""
        for predictor in predictors.values():
            predictor.load(device)
            if config.compute.predict_ms is None:
                context = [first.image] * predictor.min_context_frames
                history = History.evenly_spaced(context, first.window.fps, predictor.block_frames)
                predictor.forecast(history).at(history.future_times_s[0])
        detector = None
        if config.detector and config.detector_class:
            detector = load_detector(config.detector, device, **config.detector_class["init_args"])
            detector.detect(first.source)
        return cls(
            predictors,
            detector,
            Inpainting(**config.inpainting["init_args"]).load(device) if config.inpainting else None,
        )


class Replay:
    """Runs a vehicle and an operator for each strategy in each episode of a clip.

    Args:
        first: The clip's first frame.
        strategies: What is compared.
        config: The link and the costs.
        models: The models.
    """

    def __init__(
        self, first: EpisodeFrame, strategies: Sequence[Strategy], config: PipelineConfig, models: LoadedModels
    ) -> None:
        self._config, self._models = config, models
        self._runs = {
            ScreenKey(episode, strategy.name, is_free): self._start(
                episode, strategy, FREE if is_free else config.compute
            )
            for episode in first.episodes
            for is_free in (False, True)[: 1 + episode.scenario.repeats_free]
            for strategy in strategies
        }
        if models.detector:
            models.detector.reset()

    def step(self, frame: EpisodeFrame) -> tuple[dict[ScreenKey, Screen], GroundTruth | None]:
        """Return what each screen shows when a frame is captured, and the truth about it if anything can tell."""
        detected, truth = self._detect(frame)
        screens = {}
        for key, (world, screens_ahead) in self._runs.items():
            world.frame, world.detected = frame, detected
            screens[key] = next(screens_ahead)
        return screens, truth

    @property
    def with_signals(self) -> set[ScreenKey]:
        """The screens whose predictors have been given signals."""
        return {key for key, (world, _) in self._runs.items() if world.gave_signals}

    def close(self) -> None:
        for _, screens_ahead in self._runs.values():
            screens_ahead.close()

    def _start(
        self, episode: Episode, strategy: Strategy, compute: Compute
    ) -> tuple["_Recording", Generator[Screen, None, None]]:
        config, scenario, fps = self._config, episode.scenario, episode.window.fps
        seed = episode.window.seed(config.seed)
        predictor = self._models.predictors[strategy.model] if strategy.model else None
        network, clock = scenario.open_network(config.link, episode.offset_s, fps, seed)
        system = System(
            predictor,
            H264() if strategy.is_adaptive else scenario.intra_codec(config.link),
            control_for(strategy, scenario, config.link, network),
            config.triggers[strategy.agents] if strategy.agents else DEFAULT_TRIGGER,
            self._models.inpainting if strategy.agents == "paper" else None,
            config.max_age_ms,
            seed,
            compute,
        )
        has_signals = config.signals and bool(predictor and predictor.uses_signals)
        world = _Recording(fps, has_signals, has_trigger=bool(strategy.agents))
        return world, run_episode(world, network, clock, system)

    def _detect(self, frame: EpisodeFrame) -> tuple[DetectorOutput | None, GroundTruth | None]:
        """True masks are charged the paper's detection time."""
        truth = MaskTruth(frame.view, frame.uncover) if frame.view and frame.uncover else None
        if detector := self._models.detector:
            started_s = time.perf_counter()
            detections = detector.track(frame.source)
            detected = DetectorOutput(frame.source, detections, time.perf_counter() - started_s)
            sizes = (Frame(image, 0).size for image in (frame.source, frame.image))
            return detected, truth or DetectorTruth(detector, detections, *sizes)
        return DetectorOutput(frame.source, truth.large(), PAPER_DETECT_MS / 1000) if truth else None, truth


class _Recording:
    """A world that goes on as it was recorded, whatever the operator sees. Each frame is put in before it is due."""

    frame: EpisodeFrame
    detected: DetectorOutput | None

    def __init__(self, fps: float, has_signals: bool, has_trigger: bool) -> None:
        self.fps, self._has_signals, self._has_trigger = fps, has_signals, has_trigger
        self.gave_signals = False

    def observe(self, t_s: float) -> Observation:
        signals = self.frame.signals if self._has_signals else Signals()
        self.gave_signals |= bool(signals)
        return Observation(self.frame.image, signals, self.detected if self._has_trigger else None)

    def react(self, t_s: float, shown: Shown) -> Mapping[str, float]:
        return {}
