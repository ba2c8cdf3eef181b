"""Training: split the footage, fit, keep the best weights as a model folder, and report."""

import math
import shutil
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

import torch

from genpd.callbacks.training import Checkpoints, TrainingLog
from genpd.core.errors import InputError, PredictionError
from genpd.core.files import digest_of
from genpd.core.options import instantiate
from genpd.core.progress import say
from genpd.core.size import Size
from genpd.datamodules.splits import split
from genpd.datamodules.training import TrainingDataModule
from genpd.datamodules.windows import Window, check_window_size, cut_windows, require_windows, spread
from genpd.jobs.launch import conclude, make_trainer, recorded_sources, shared_run
from genpd.jobs.request import SLOW_SIZE, Request
from genpd.modules.training import PredictorTraining
from genpd.modules.training_state import TrainingState
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import TrainablePredictor
from genpd.reporting.training_page import report_training
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder, default_folder
from genpd.sources import find_footage

LENGTH = ("steps", "minutes")  # may grow when a run is resumed
SHARED_WITH_DATA = ("context", "horizon", "hop")


class Training:
    """One training run. The constructor checks all that can be checked before the weights load."""

    def __init__(self, request: Request) -> None:
        self.request = request
        (self.spec,) = request.find_models(["data", "train"])
        predictor = self.spec.build()
        if not isinstance(predictor, TrainablePredictor):
            raise InputError(f"{self.spec.name} has nothing to train. Try warpnet, mcvd or a video model.")
        self.predictor = predictor

        options = {**self.spec.train, **request.section("train")}
        options |= {name: value for name, value in request.section("data").items() if name in SHARED_WITH_DATA}
        preset_size = options.pop("resolution", None)
        default_size = Size.parse(str(preset_size)) if preset_size else predictor.native_size or SLOW_SIZE
        self.size = request.sizes[0] if request.sizes else default_size
        self.recipe = predictor.recipe = recipe = instantiate(Recipe, options, "--train")
        self.settings = request.data_settings("synthetic_training", context=recipe.context, horizon=recipe.horizon)
        check_window_size(self.size, self.settings)
        predictor.check(self.size, recipe.context, recipe.horizon)
        predictor.check_weights()

        self.trainer = make_trainer(
            request.devices,
            max_epochs=-1,
            accumulate_grad_batches=recipe.accumulate,
            val_check_interval=recipe.validate_every * recipe.accumulate,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
        )
        self._split_footage()

    def _split_footage(self) -> None:
        recipe, settings = self.recipe, self.settings
        footage = find_footage(self.request.sources, settings)
        scored, too_short = cut_windows(footage.drives, replace(settings, hop=None))
        self.skipped = footage.skipped + too_short
        require_windows(scored, self.skipped)
        candidates: dict[tuple, Window] = {}
        for rate in recipe.rates:  # two rates may thin a drive alike
            windows, _ = cut_windows(footage.drives, replace(settings, target_fps=rate, hop=recipe.hop))
            candidates |= {(window.drive, window.fps, window.start): window for window in windows}
        inherited = frozenset() if recipe.from_scratch else self.predictor.trained_on
        training, validation, identities = split(list(candidates.values()), scored, inherited)
        self.trained_on = inherited | identities
        visits = recipe.steps * recipe.accumulate * recipe.batch_size * self.trainer.world_size
        self.training = spread(training, min(math.ceil(visits / recipe.variants), recipe.max_clips))
        self.validation = spread(validation, recipe.validation_clips)

    @property
    def config(self) -> dict[str, Any]:
        """All that decides the results, but for how long training goes on."""
        return {
            "name": self.spec.name,
            "model": self.spec.describe(),
            "sources": recorded_sources(self.request.sources),
            "data": asdict(self.settings),
            "resolution": str(self.size),
            "train": {name: value for name, value in asdict(self.recipe).items() if name not in LENGTH},
            "footage": digest_of(sorted(self.trained_on)),
            "seed": self.request.seed,
        }

    def run(self) -> int:
        """Train what remains, write the results, and return the exit status."""
        length = {name: getattr(self.recipe, name) for name in LENGTH}
        path = self.request.out or default_folder("checkpoints", "train", self.config | length)
        drives = list(dict.fromkeys(window.drive.name for window in self.validation))
        overview = length | {"clips": len(self.training), "validation_drives": drives}
        with shared_run(self.trainer, path, "train", self.config, self.skipped, **overview) as run:
            state = TrainingState(path / "resume" / "state.safetensors")
            self._fit(run, state)
            if not self.trainer.is_global_zero:
                return 0
            shutil.rmtree(path / "resume" / "examples", ignore_errors=True)
            if not report_training(run, state.best_step):
                say(f"Training did not lower the error on unseen footage. Keep {self.spec.name}, or train longer.")
            print(f"Model: {path}")
            return conclude(run, Problems.read(run))

    def _fit(self, run: RunFolder, state: TrainingState) -> None:
        trainer, seed = self.trainer, self.request.seed
        module = PredictorTraining(self.predictor, self.recipe, state, seed)
        if module.progress == 1:
            return
        clips = digest_of([(window.drive.identity, window.fps, window.start) for window in self.training])
        cache = run.path / "resume" / "examples" / clips
        footage = (self.training, self.validation, self.size, self.settings.stretch)
        data = TrainingDataModule(*footage, self.recipe, self.predictor, cache, seed, state.step)
        with ExitStack() as stack:
            if trainer.is_global_zero:
                start = f"Resuming at step {state.step}" if state.step else f"Training {self.spec.name}"
                say(f"{start}: {len(self.training)} clips at {self.size}, validated on {len(self.validation)} others.")
                trainer.callbacks += self._recorders(run, stack)  # type: ignore[attr-defined]
            if state.step == 0:
                trainer.validate(module, datamodule=data, verbose=False)
            try:
                trainer.fit(module, datamodule=data)
            except torch.OutOfMemoryError as error:
                raise PredictionError(
                    "Training ran out of memory. Lower --train.batch_size and raise --train.accumulate, "
                    "set --train.gradient_checkpointing, or lower --resolution."
                    + (" The examples are on the GPU too: unset --train.examples_on_gpu." * self.recipe.examples_on_gpu)
                ) from error

    def _recorders(self, run: RunFolder, stack: ExitStack) -> list[Any]:
        logger = None
        if self.request.wandb:
            from genpd.reporting.wandb_runs import wandb_run

            logger = stack.enter_context(wandb_run(run, f"train {self.spec.name}", self.config))
            logger.define_metric("*", step_metric="step")

        def log(record: Record) -> None:
            run.append("step", record)
            if logger:
                logger.log(record)

        def export() -> None:
            self.predictor.save_trained(run.path)
            # Further training starts from these weights, and must keep their form: in full, or this LoRA.
            form = {"from_scratch": False, "lora_rank": self.recipe.lora_rank, "resolution": str(self.size)}
            replace(self.spec, train={**self.spec.train, **form}).write_card(run.path, self.trained_on)
            run.update_card(weights={self.spec.name: self.predictor.provenance})

        return [TrainingLog(log), Checkpoints(export)]
