"""The multi-agent pipeline as a LightningModule: a vehicle, a modelled uplink and an operator's screen."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from torchmetrics import Metric

from genpd.callbacks.meters import metered
from genpd.callbacks.results import Figures, PredictedClip, gathered, key_of, log_combined
from genpd.core.errors import InputError
from genpd.core.frame import Frame
from genpd.core.size import Size
from genpd.datamodules.batches import clips_of, dataset_of
from genpd.datamodules.simulation import EpisodeFrame, frames_of_clip
from genpd.datamodules.windows import Clip
from genpd.display.display import MAX_AGE_MS
from genpd.metrics.catalogue import build_metrics
from genpd.metrics.clip import ClipMetric
from genpd.metrics.judges import GroundTruth
from genpd.modules.pipeline_config import Model, Options, PipelineConfig, listed
from genpd.modules.replay import LoadedModels, Replay, ScreenKey
from genpd.modules.replay_scores import ReplayScorer, Result, Totals
from genpd.predictors import Predictor
from genpd.runs.problems import ProblemLog
from genpd.simulation.episode import Screen
from genpd.simulation.scenario import SEGMENT_FRAMES
from genpd.simulation.strategies import Strategy

PIPELINE = "The simulation"  # what a failure is filed under: strategies are compared in pairs, so all of them stop
PAPER_STRATEGIES = ("hold", "predict", "agents")


@dataclass(frozen=True)
class Step:
    """What one frame led to.

    Attributes:
        frame: What the camera saw.
        screens: What each operator saw.
        truth: The truth about the objects in the frame, if anything can tell it.
        missing: The new objects that each screen does not show yet.
        with_signals: The screens whose predictors have been given signals.
        results: The segments and events that this frame completes.
        figures: What the Trainer's meters found.
    """

    frame: EpisodeFrame
    screens: Mapping[ScreenKey, Screen]
    truth: GroundTruth | None
    missing: Mapping[ScreenKey, set[int]]
    with_signals: set[ScreenKey]
    results: Sequence[Result]
    figures: Figures


class AgentPipelineModule(LightningModule):
    """Sends each test clip over a modelled uplink under each strategy, and scores the operator's screen.

    It logs means over frames, such as `test/agents/mad` and `test/agents/age_ms`, and over new objects, such as
    `test/agents/recovered`. The last strategy's are also logged as `test/mad` and so on. A clip's first two frames
    arrive at once and are not scored. Weights load with the first batch.

    Args:
        model: What `--model` takes, or a Predictor; or several.
        options: The models' own options, such as `weights`.
        strategies: By default `hold`, `predict` and, if there is a detector or true masks, `agents`.
        trace: A trace file, `fading_5g` or `paper_gap`; or several.
        detector: What `--detector` takes. With None, only built-in scenes have objects.
        compute: What computation costs: `measured`, `paper` or `free`.
        send_signals: Give the drives' signals to models that use them. Measurements then cross the link.
        offsets: How many places in each trace a clip is run at.
        max_age_ms: Past this age a prediction stops.
        metrics: What `--metrics` takes, or torchmetrics objects. MAD and MSE are always taken.
        seed: Decides the offsets, the losses and a generative predictor's sampling.
        link: As `--link.*`, such as `{"delay_ms": 40, "loss": 0.01}`.
        trigger: As `--trigger.*`.
        inpainting: As `--inpainting.*`.
        costs: As `--compute.*`.
        detector_options: As `--detector.*`.
        trace_options: As `--trace.*`.
        metric_options: As `--metrics.*`.

    Attributes:
        config: Those arguments, checked.
        predictors: By name.
        problems: If set, a failure is recorded there in place of being raised, and ends the work.
    """

    def __init__(
        self,
        model: Model | Sequence[Model] = "warpnet",
        options: Options | None = None,
        strategies: str | Sequence[str] | None = None,
        trace: str | PathLike[str] | Sequence[str | PathLike[str]] = "fading_5g",
        detector: str | None = None,
        compute: str = "measured",
        send_signals: bool = False,
        offsets: int = 2,
        max_age_ms: float = MAX_AGE_MS,
        metrics: str | Metric | Sequence[str | Metric] = (),
        seed: int = 0,
        link: Options | None = None,
        trigger: Options | None = None,
        inpainting: Options | None = None,
        costs: Options | None = None,
        detector_options: Options | None = None,
        trace_options: Options | None = None,
        metric_options: Options | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.config = PipelineConfig.resolve(given, listed(strategies or PAPER_STRATEGIES))
        self.predictors = {
            name: one if isinstance(one, Predictor) else one.build() for name, one in self.config.models.items()
        }
        self.problems: ProblemLog | None = None
        self.save_hyperparameters({name: _plain(value) for name, value in given.items()})
        self._metric_names, self._must_keep_agents = listed(metrics), bool(strategies)
        self._metrics: dict[str, ClipMetric] | None = None
        self._models: LoadedModels | None = None
        self._replay: tuple[Replay, ReplayScorer] | None = None
        self._totals: dict[tuple, Totals] = {}

    def prepare(self, size: Size, device: torch.device) -> Mapping[str, ClipMetric]:
        """Check the models and load the metrics for frames of `size`, and return those. The first batch does this."""
        if self._metrics is None:
            for predictor in self.predictors.values():
                predictor.check(size, predictor.min_context_frames, 1)
                predictor.check_weights()
            self._metrics = build_metrics(
                self._metric_names, self.config.metric_weights, device, [size], SEGMENT_FRAMES
            )
        return self._metrics

    def on_test_epoch_start(self) -> None:
        self._totals = {}

    def test_step(self, batch: Any, batch_idx: int = 0) -> dict[str, Any] | None:
        """Take a batch of clips, or one frame of a long one. Returns their `predictions`, or its `step`."""
        if self.problems and self.problems.has_failed(PIPELINE, ""):
            return None
        try:  # a stock Trainer's modes would leave the models with tensors that they cannot train with or draw from
            with torch.inference_mode(False), torch.no_grad(), torch.autocast(self._device_of_run.type, enabled=False):
                if isinstance(batch, EpisodeFrame):
                    return {"step": self._step(batch)}
                dataset, clips = dataset_of(self.trainer.test_dataloaders), clips_of(batch, f"batch {batch_idx}")
                clips = [dataset.with_window(clip) if dataset else clip for clip in clips]
                return {"predictions": [one for clip in clips for one in self._run_clip(clip)]}
        except Exception as error:
            self._end_replay()
            if not self.problems:
                raise
            self.problems.fail(PIPELINE, "", error)
            return None

    def on_test_epoch_end(self) -> None:
        self._end_replay()
        by_strategy = defaultdict(list)
        everyones = {key: one for totals in gathered(self.trainer, self._totals) for key, one in totals.items()}
        for (strategy, *_), totals in everyones.items():  # once each, though Lightning pads shares with repeats
            by_strategy[strategy].append(totals)
        last = [strategy.name for strategy in self.config.strategies if strategy.name in by_strategy][-1:]
        labels = {name: name for name in by_strategy} | dict.fromkeys([""] * len(last), *last)
        values = {
            key_of(self.trainer, label, name): [value]
            for label, strategy in labels.items()
            for name, value in Totals.means(by_strategy[strategy]).items()
        }
        log_combined(self, values, fmean)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # frames cross the link as 8-bit arrays

    @property
    def _device_of_run(self) -> torch.device:
        return self.trainer.strategy.root_device

    def _run_clip(self, clip: Clip) -> list[PredictedClip]:
        """Return what each strategy showed of a clip's future in its first episode, for the callbacks."""
        config, pictures = self.config, defaultdict(list)
        for frame in frames_of_clip(clip, config.traces.values(), config.offsets, config.seed):
            for key, screen in self._step(frame).screens.items():
                if not key.is_free and frame.index >= len(clip.past):
                    pictures[key].append(screen.image)
        first = {key.strategy: frames for key, frames in reversed(pictures.items())}
        names = [strategy.name for strategy in config.strategies if strategy.name in first]
        return [PredictedClip(clip, first[name], "" if name == names[-1] else name) for name in names]

    def _step(self, frame: EpisodeFrame) -> Step:
        if frame.index == 0:
            self._begin(frame)
        assert self._replay
        replay, scorer = self._replay
        with metered(self.trainer) as figures:
            screens, truth = replay.step(frame)
        results = scorer.update(frame, screens, truth)
        for result in results:
            self._totals[_place(result.key)].add(result)
        if frame.is_last:
            self._end_replay()
        return Step(
            frame, screens, truth, {key: scorer.missing(key) for key in screens}, replay.with_signals, results, figures
        )

    def _begin(self, first: EpisodeFrame) -> None:
        self._end_replay()
        self.config.check_rate(first.window.fps)
        metrics, strategies = self.prepare(Frame(first.image, 0).size, self._device_of_run), self._strategies_for(first)
        if not self._models:
            self._models = LoadedModels.load(self.config, self.predictors, self._device_of_run, first)
            self._note_weights(self._models)
        self._replay = Replay(first, strategies, self.config, self._models), ReplayScorer(first, metrics)
        for episode in first.episodes:
            self._totals |= {_place(ScreenKey(episode, strategy.name)): Totals() for strategy in strategies}

    def _strategies_for(self, first: EpisodeFrame) -> Sequence[Strategy]:
        blind = [one for one in self.config.strategies if one.agents and not (first.view or self.config.detector)]
        if blind and self._must_keep_agents:
            raise InputError(f"The strategy {blind[0].name} needs a detector on recorded footage, such as 'detr'.")
        return [strategy for strategy in self.config.strategies if strategy not in blind]

    def _note_weights(self, models: LoadedModels) -> None:
        loaded: dict[str, Any] = {
            **models.predictors,
            self.config.detector or "": models.detector,
            "inpainting": models.inpainting,
        }
        for name, network in loaded.items():
            if self.problems and network:
                self.problems.note_weights(name, network.provenance)

    def _end_replay(self) -> None:
        if self._replay:
            self._replay[0].close()
        self._replay = None


def _place(key: ScreenKey) -> tuple:
    return key.strategy, *key.episode.key.values()


def _plain(value: Any) -> Any:
    """Return an argument as a logger can write it."""
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, str | int | float | None):
        return value
    return str(value) if isinstance(value, PathLike) else getattr(value, "name", type(value).__name__)
