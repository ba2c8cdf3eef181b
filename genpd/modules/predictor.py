"""The LightningModule for any predictor."""

import math
import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.callbacks import Timer, WeightAveraging
from torch import Tensor
from torch.utils.data import default_collate

from genpd.callbacks.averaging import TrainedWeightAveraging
from genpd.callbacks.meters import RolloutTimer, metered, meters_of
from genpd.callbacks.results import ClipMeans, PredictedClip
from genpd.core.errors import InputError, PredictionError
from genpd.core.options import plain_values
from genpd.core.presets import preset_names
from genpd.datamodules.batches import Batch, clips_of, dataset_of
from genpd.datamodules.examples import EXAMPLE, Example
from genpd.datamodules.loading import training_seed
from genpd.datamodules.splits import record_of
from genpd.datamodules.windows import Clip
from genpd.modules.rollouts import ClipCalibrator, diagnostics_of, errors_of, roll_out
from genpd.modules.schedule import make_scheduler
from genpd.modules.weights import Model, PredictorWeights, own_precision
from genpd.predictors import Frame
from genpd.predictors.recipe import Recipe

#: Settings of a recipe that `train.py` hands to the Trainer or the DataModule, and what those call them.
SET_ELSEWHERE = {
    "batch_size": "the DataModule's batch_size",
    "hop": "the DataModule's train_hop",
    "rates": "the DataModule's train_rates",
    "max_clips": "the DataModule's train_clips",
    "validation_clips": "the DataModule's val_clips",
    "accumulate": "the Trainer's accumulate_grad_batches",
    "validate_every": "the Trainer's val_check_interval",
}


class PredictorModule(PredictorWeights):
    """Fits, validates, tests and predicts with any predictor.

    It logs `train/loss`, and for `val` and `test` the mean over clips of `mad` and of each step's `mad_1` onwards.
    The weights load when a Trainer first needs them. A checkpoint holds only those that are trained.

    Args:
        model: What `--model` takes, or a predictor.
        options: As `--model.*`.
        recipe: As `--train.*`, over the preset's. The Trainer decides when training ends; `steps` sets the length of
            the schedule, which is otherwise the Trainer's.
        signals_late_ms: Also score a model that `uses_signals` with them, when measurements arrive this late. That
            row is logged as `test/signals_40ms/mad`. The main row is always from pictures alone.
        seed: Decides all sampling, as `--seed` does.
    """

    def __init__(
        self,
        model: Model = "warpnet",
        options: Mapping[str, Any] | None = None,
        recipe: Mapping[str, Any] | Recipe | None = None,
        signals_late_ms: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, options, recipe, seed)
        if signals_late_ms is not None and not 0 <= signals_late_ms < math.inf:
            raise InputError(f"signals_late_ms must be 0 or more, not {signals_late_ms}.")
        self.signals_late_ms = signals_late_ms
        self._given = plain_values(recipe or {})
        for name in SET_ELSEWHERE.keys() & self._given.keys() if isinstance(recipe, Mapping) else ():
            warnings.warn(f"The recipe's {name} is for train.py. Here, set {SET_ELSEWHERE[name]}.", stacklevel=2)
        card, is_preset = self.spec.card(()), isinstance(model, str) and model in preset_names("model")
        used = {name: value for name, value in plain_values(self.recipe).items() if name not in SET_ELSEWHERE}
        used = {name: value for name, value in used.items() if name != "steps" or name in self._given}
        named = {"model": model if is_preset else card["class_path"], "options": card["init_args"], "recipe": used}
        self.save_hyperparameters(named | {"signals_late_ms": signals_late_ms, "seed": seed})
        self._means, self._calibrator = ClipMeans(), ClipCalibrator()
        self._seen_shapes: set[tuple] = set()

    @property
    def labels(self) -> list[str]:
        """The rows that each clip is scored in: pictures alone, and perhaps with signals."""
        has_signals = self.signals_late_ms is not None and self.predictor.uses_signals
        return ["", f"signals_{self.signals_late_ms:g}ms"] if has_signals else [""]

    @property
    def encoding_device(self) -> torch.device:
        return torch.device("cpu") if self.trainable.encodes_on_cpu else self.predictor.device

    def forward(self, context: Tensor, horizon: int = 8, fps: float = 15) -> Tensor:
        """Return the frames (B, horizon, 3, H, W) that follow `context`, as `Predictor.predict` does."""
        with own_precision(self.device):
            return self.predictor.load(self.device).predict(context, horizon, fps, self.seed)

    # Training

    def configure_callbacks(self) -> list[Callback]:
        if self.trainer.state.fn != "fit":
            return []
        present, recipe = self.trainer.callbacks, self.recipe  # type: ignore[attr-defined]
        averages = any(isinstance(one, WeightAveraging) and type(one) is not TrainedWeightAveraging for one in present)
        callbacks: list[Callback] = []
        if recipe.ema_decay and not averages:
            callbacks.append(TrainedWeightAveraging(recipe.ema_decay))
        if recipe.minutes and not any(isinstance(one, Timer) for one in present):
            callbacks.append(Timer(timedelta(minutes=recipe.minutes), verbose=False))
        return callbacks

    def configure_optimizers(self) -> Any:
        weights = [weight for weight in self.predictor.parameters() if weight.requires_grad]
        optimizer = self.trainable.make_optimizer(weights, self.recipe)
        if self.trainer.precision != "32-true":  # Lightning clips only gradients that it unscales itself
            vars(optimizer)["_step_supports_amp_scaling"] = False
        scheduler = make_scheduler(optimizer, self.recipe, self.trainer, has_length="steps" in self._given)
        return [optimizer], [{"scheduler": scheduler, "interval": "step", "name": "train/lr"}]

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Clip as the Trainer says, or else as the recipe does."""
        limit = self.recipe.clip_grad_norm if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def on_fit_start(self) -> None:
        self.trainable.network.train()

    def on_train_start(self) -> None:
        if (data := self._datamodule) and data.division:
            self.predictor.trained_on |= data.division.record
        else:
            datasets = map(dataset_of, (self.trainer.train_dataloader, self.trainer.val_dataloaders))
            training, validation = (dataset.windows if dataset else () for dataset in datasets)
            self.predictor.trained_on |= record_of(training, validation)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        # Seeding by position makes a resumed run equal to an unbroken one.
        position = (training_seed(self.seed), self.trainer.fit_loop.total_batch_idx, self.global_rank)
        seeding = torch.default_generator if self.device.type == "cpu" else torch  # all devices take a millisecond
        seeding.manual_seed(hash(position) % 2**63)
        examples = batch[EXAMPLE] if EXAMPLE in batch else self._encode(batch)
        loss = self.trainable.loss(examples)
        if not loss.isfinite():
            raise PredictionError(f"The loss is {loss.item()} at step {self.global_step + 1}. Lower `train.lr`.")
        self.log("train/loss", loss, prog_bar=True, batch_size=1)
        return loss

    def on_fit_end(self) -> None:
        self.predictor.eval()

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Move encoded examples. Frames stay: a predictor moves what it needs of them, inside its timed call."""
        return super().transfer_batch_to_device(batch, device, dataloader_idx) if EXAMPLE in batch else batch

    def _encode(self, batch: Batch) -> Example:
        clips = [
            clip.mirrored() if self.recipe.flip and torch.rand(()) < 0.5 else clip for clip in self._clips(batch, 0)
        ]
        with own_precision(self.device):
            examples = [self.trainable.encode(*clip.tensors(self.encoding_device), clip.fps) for clip in clips]
            return {name: value.to(self.predictor.device) for name, value in default_collate(examples).items()}

    # Scoring

    def on_validation_epoch_start(self) -> None:
        self._means = ClipMeans()

    def on_test_epoch_start(self) -> None:
        self._means, self._seen_shapes = ClipMeans(), set()

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        loader = f"dataloader_idx_{dataloader_idx}" if len(self._loaders) > 1 else ""
        clips = self._clips(batch, batch_idx, dataloader_idx)
        predictions = [self.score(clip, label, loader) for clip in clips for label in self.labels]
        for prediction in predictions:
            clip = prediction.clip
            figures = {name: value for name, value in prediction.figures.items() if "mad" in name}
            held = errors_of([clip.past[-1]] * len(clip.future), clip)["mad"]
            prediction.figures["stale_mad"] = figures["stale_mad"] = held
            self._means.add(prediction, figures)
        return {"predictions": predictions}

    def on_validation_epoch_end(self) -> None:
        self._means.log(self)

    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end

    def teardown(self, stage: str) -> None:
        self._calibrator.close()

    def predict_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Return the predicted frames, (B, K, 3, H, W) in [0, 1], from pictures alone."""
        with own_precision(self.device):
            rollouts = [roll_out(self.loaded(), clip, self.seed)[1] for clip in self._clips(batch, batch_idx)]
        return torch.stack([torch.stack([Frame(image, 0).tensor for image in frames]) for frames in rollouts])

    def score(self, clip: Clip, label: str = "", loader: str = "") -> PredictedClip:
        """Roll a clip out under the Trainer's meters, for one of `labels`. `loader` comes before it in logged keys."""
        predictor, trainer = self.loaded(), self.trainer
        late_s = self.signals_late_ms / 1000 if label and self.signals_late_ms is not None else None
        label = "/".join(filter(None, (loader, label)))
        with own_precision(predictor.device):
            calibration = None if late_s is None else self._calibrator.calibrate(predictor, clip, late_s)
            is_timed = any(isinstance(meter, RolloutTimer) for meter in meters_of(trainer))
            if is_timed and (label, clip.size) not in self._seen_shapes:
                roll_out(predictor, clip, self.seed, late_s, calibration)
                self._seen_shapes.add((label, clip.size))
            with metered(trainer, label) as figures:
                forecast, frames = roll_out(predictor, clip, self.seed, late_s, calibration)
            figures = errors_of(frames, clip) | figures
            figures |= diagnostics_of(predictor, forecast, clip) if trainer.testing else {}
        return PredictedClip(clip, frames, label, late_s is not None and bool(clip.signals), figures)

    def _clips(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> list[Clip]:
        clips = clips_of(batch, f"batch {batch_idx} of process {self.global_rank}", self.recipe.horizon)
        first = clips[0]
        if not (first.future or self.trainer.predicting):
            raise InputError("This batch has no `future`, (B, K, 3, H, W), to compare the prediction with.")
        self.predictor.check(first.size, len(first.past), len(first.times_s) - len(first.past))
        dataset = (
            None if self.trainer.training or self.trainer.predicting else dataset_of(self._loaders[dataloader_idx])
        )
        return list(map(dataset.with_window, clips)) if dataset else clips

    @property
    def _loaders(self) -> list[Any]:
        loaders = self.trainer.test_dataloaders if self.trainer.testing else self.trainer.val_dataloaders
        if isinstance(loaders, Mapping):
            return list(loaders.values())
        return list(loaders) if isinstance(loaders, list | tuple) else [loaders]
