"""Scoring each rollout by the benchmark's measures, and by the user's own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from lightning import LightningModule, Trainer
from torchmetrics import Metric

from genpd.agents.detection import Detector
from genpd.agents.detectors import load_detector
from genpd.callbacks.results import ClipMeans, EvaluationCallback, Figures, PredictedClip
from genpd.core.options import instantiate
from genpd.core.size import Size
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.metrics.clip import ClipMetric
from genpd.metrics.road_users import RoadUsers

DEFAULT_METRICS = ("mad", "psnr", "ssim", "sharpness")


class RolloutMetrics(EvaluationCallback):
    """Logs the mean over clips of each measure, as `val/ssim` or `test/ssim`. The module itself logs MAD.

    Args:
        metrics: What `--metrics` takes, or torchmetrics `Metric` objects.
        detector: Finds road users in recordings, to count those that a rollout erases: what `--detector` takes, or a
            loaded one. Built-in scenes need none.
        detector_options: As `--detector.*`.
        road_users: Whether to count them. By default they are counted in a test, and not in a validation.
        **settings: As `--metrics.*`, such as `lpips_weights`.
    """

    def __init__(
        self,
        metrics: Sequence[str | Metric] | str | Metric = DEFAULT_METRICS,
        detector: str | Detector | None = None,
        detector_options: Mapping[str, Any] | None = None,
        road_users: bool | None = None,
        **settings: Any,
    ) -> None:
        listed = [metrics] if isinstance(metrics, str | Metric) else metrics
        self.names: list[Any] = [name for name in listed if not (isinstance(name, str) and name == "mad")]
        self.settings = instantiate(MetricSettings, settings, type(self).__name__)
        self.detector = detector
        self.detector_options = dict(detector_options or {})
        self.counts_road_users = road_users
        self.metrics: dict[str, ClipMetric] | None = None
        self._means = ClipMeans()

    def load(self, device: torch.device, sizes: Iterable[Size], frames: int) -> None:
        """Load the measures' weights, and check them against clips of `frames` frames. The first batch does this."""
        with torch.inference_mode(False):
            self.metrics = build_metrics(self.names, self.settings, device, sizes, frames)
            if isinstance(self.detector, str):
                self.detector = load_detector(self.detector, device, **self.detector_options)
        self._road_users = RoadUsers(self.detector)

    def on_evaluation_start(self, trainer: Trainer) -> None:
        self._means = ClipMeans()

    def on_predictions(self, trainer: Trainer, predictions: Iterable[PredictedClip]) -> None:
        for prediction in predictions:
            clip = prediction.clip
            if self.metrics is None:
                self.load(trainer.strategy.root_device, [clip.size], len(clip.past) + len(clip.future))
            with torch.inference_mode(False), torch.no_grad():
                figures = self._score(prediction, trainer.testing)
            prediction.figures |= figures
            self._means.add(prediction, figures)

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._means.log(pl_module)

    def _score(self, prediction: PredictedClip, is_test: bool) -> Figures:
        frames, window = (prediction.frames, prediction.clip.future, prediction.clip.past), prediction.clip.window
        figures: Figures = {}
        for metric in (self.metrics or {}).values():
            figures |= metric.of_clip(*frames)
        if window and (is_test if self.counts_road_users is None else self.counts_road_users):
            figures |= self._road_users.of_clip(*frames, drive=window.drive, indices=window.indices)
        return figures
