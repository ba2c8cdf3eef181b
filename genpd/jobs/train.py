"""Training: split the footage, fit, keep the best weights as a model folder, and report."""

import math
import shutil
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint

from genpd.callbacks import PeakMemory, RolloutVideos
from genpd.callbacks.training import Length, ModelFolder, TrainingJournal
from genpd.core.errors import InputError, PredictionError
from genpd.core.options import instantiate
from genpd.core.progress import say
from genpd.core.size import Size
from genpd.datamodules import DriveDataModule
from genpd.datamodules.seen import Seen
from genpd.datamodules.splits import unseen_scenes
from genpd.datamodules.windows import spread
from genpd.jobs.launch import conclude, make_trainer, shared_run
from genpd.jobs.request import SLOW_SIZE, Request
from genpd.modules import PredictorModule
from genpd.modules.checkpoint_files import CHECKPOINT_FILE, FORMAT_1_FILE, CheckpointFiles, format_1_progress
from genpd.predictors.recipe import Recipe
from genpd.registry import MODEL_FILE, find_model
from genpd.reporting.training_page import report_training
from genpd.runs.identity import identify
from genpd.runs.problems import Problems
from genpd.runs.run_folder import RUN_FILE, Record, RunFolder, default_folder

LENGTH = ("steps", "minutes")  # may grow when a run is resumed
SHARED_WITH_DATA = ("context", "horizon", "hop")
LOSS_POINTS = 500  # about this many in a whole run
GPU_LOADER_WORKERS = 4


class Training:
    """One training run. The constructor checks all that can be checked before the weights load."""

    def __init__(self, request: Request) -> None:
        self.request = request
        (self.spec,) = request.find_models(["data", "train"])
        options = {**self.spec.train, **request.section("train")}
        options |= {name: value for name, value in request.section("data").items() if name in SHARED_WITH_DATA}
        preset_size = options.pop("resolution", None)
        self.recipe = recipe = instantiate(Recipe, options, "--train")
        self.module = PredictorModule(self.spec, recipe=recipe, seed=request.seed)
        self.module.prepare_training()
        predictor = self.module.predictor
        default_size = Size.parse(str(preset_size)) if preset_size else predictor.native_size or SLOW_SIZE
        self.size = request.sizes[0] if request.sizes else default_size
        self.module.spec = replace(self.spec, train={**self.spec.train, "resolution": str(self.size)})
        self.settings = request.data_settings("synthetic_training", context=recipe.context, horizon=recipe.horizon)
        if "first_scene" not in request.section("data") and "synthetic" in request.sources:
            self.settings = unseen_scenes(self.settings, predictor.trained_on)
        predictor.check(self.size, recipe.context, recipe.horizon)
        predictor.check_weights()

        self.interval = max(1, min(recipe.steps // LOSS_POINTS, recipe.validate_every))
        self.trainer = make_trainer(
            request.devices,
            request.device,
            plugins=[CheckpointFiles(self.module)],
            max_steps=recipe.steps,
            accumulate_grad_batches=recipe.accumulate,
            gradient_clip_val=recipe.clip_grad_norm,
            val_check_interval=recipe.validate_every * recipe.accumulate,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            log_every_n_steps=self.interval,
        )
        self.data = self._make_data()
        self.data.division = self.split = self.data.divide(predictor.trained_on)
        self.data.reported.update(self.data.skipped)
        self.clips = len(self.data.train_dataset)

    def _make_data(self) -> DriveDataModule:
        recipe = self.recipe
        visits = recipe.steps * recipe.accumulate * recipe.batch_size * self.trainer.world_size
        return DriveDataModule(
            self.request.sources,
            self.size,
            recipe.batch_size,
            GPU_LOADER_WORKERS if self.trainer.strategy.root_device.type == "cuda" else 0,
            train_clips=min(math.ceil(visits / recipe.variants), recipe.max_clips),
            val_clips=recipe.validation_clips,
            train_hop=recipe.hop,
            train_rates=recipe.rates,
            epoch_batches=(recipe.steps + 1) * recipe.accumulate,  # it never ends, so a longer run continues it
            signals=False,
            as_uint8=True,
            **asdict(replace(self.settings, hop=None)),
        )

    def _identify(self, clips: int) -> dict[str, Any]:
        """Return all that decides the results but for their length, with the content of that many training clips."""
        recipe = {name: value for name, value in asdict(self.recipe).items() if name not in LENGTH}
        options = self.request.resolved(
            name=self.spec.name, model=self.spec, data=self.settings, resolution=self.size, train=recipe
        )
        return identify(options, [*spread(self.split.training, clips), *self.split.validation])

    def run(self) -> int:
        """Train what remains, write the results, and return the exit status."""
        length = {name: getattr(self.recipe, name) for name in LENGTH}
        path = self.request.out or default_folder("checkpoints", "train", self._identify(self.clips) | length)
        earlier = _earlier_run(path)
        checkpoint = next((path / file for file in (CHECKPOINT_FILE, FORMAT_1_FILE) if (path / file).exists()), None)
        is_finished = self._is_finished(earlier.get("reached"))
        if earlier and (path / MODEL_FILE).exists() and not (checkpoint or is_finished):
            raise InputError(
                f"{path} holds trained weights, and has no resume/ to continue from. "
                f"To train them further: --model {path} with another --out."
            )
        clips = earlier.get("identified_clips", self.clips)  # a longer run takes more, and is still the same run
        drives = list(dict.fromkeys(window.drive.name for window in self.split.validation))
        entries = length | {"clips": self.clips, "identified_clips": clips, "validation_drives": drives}
        entries |= {name: earlier[name] for name in ("reached", "best") if name in earlier}
        config = self._identify(clips)

        def adopts(old: Record) -> bool:
            return _is_part_of(old, config) and self._has_same_split(path)

        with shared_run(self.trainer, path, "train", config, self.data.skipped, adopts, **entries) as run:
            with ExitStack() as stack:
                self._add_logger(run, config, stack)
                if not is_finished:
                    self._fit(run, checkpoint)
                if not self.trainer.is_global_zero:
                    return 0
                shutil.rmtree(path / "resume" / "examples", ignore_errors=True)
                if not report_training(run, run.read_card()["best"]["step"]):
                    say(f"Training did not lower the error on unseen footage. Keep {self.spec.name}, or train longer.")
            print(f"Model: {path}")
            return conclude(run, Problems.read(run))

    def _is_finished(self, reached: Record | None) -> bool:
        limit_s = 60 * (self.recipe.minutes or math.inf)
        return reached is not None and (reached["step"] >= self.recipe.steps or reached["seconds"] >= limit_s)

    def _has_same_split(self, path: Path) -> bool:
        """Whether a format 1 run, which split by other rules, trained on all that this one will and on no more."""
        if not (path / MODEL_FILE).exists():
            return True
        seen = Seen(find_model(path).trained_on)
        is_trained_on = [
            [window.start < seen.first_unseen(window.drive) for window in windows] for windows in self.split[:2]
        ]
        return all(is_trained_on[0]) and not any(is_trained_on[1])

    def _add_logger(self, run: RunFolder, config: Record, stack: ExitStack) -> None:
        if not self.request.wandb:
            return
        callbacks: list[Callback] = [PeakMemory()]
        if self.trainer.is_global_zero:
            from genpd.reporting.wandb_runs import training_run

            self.trainer.logger = stack.enter_context(training_run(run, config, self.request.wandb))
            callbacks += [LearningRateMonitor("step"), RolloutVideos(run.path / "wandb" / "rollouts")]
        self.trainer.callbacks += callbacks  # type: ignore[attr-defined]

    def _fit(self, run: RunFolder, checkpoint: Path | None) -> None:
        trainer, module, length = self.trainer, self.module, Length(self.recipe.minutes)
        if checkpoint and checkpoint.name == FORMAT_1_FILE.name:
            self._rescore_best(run)
        self.data.cache, folder = run.path / "resume" / "examples", ModelFolder(run, length)
        callbacks: list[Callback] = [length]
        if trainer.is_global_zero:
            validation = len(self.split.validation)
            say(f"Training {self.spec.name}: {self.clips} clips at {self.size}, validated on {validation} others.")
            callbacks += [TrainingJournal(run, self.interval), folder]
        latest = run.path / CHECKPOINT_FILE
        callbacks.append(ModelCheckpoint(latest.parent, latest.stem, enable_version_counter=False))
        trainer.callbacks += callbacks  # type: ignore[attr-defined]
        try:
            if checkpoint != latest:  # format 1 did not weigh its best weights against the first
                trainer.validate(module, datamodule=self.data, verbose=False)
            trainer.fit(module, datamodule=self.data, ckpt_path=checkpoint)
        except torch.OutOfMemoryError as error:
            raise PredictionError(
                "Training ran out of memory. Lower --train.batch_size and raise --train.accumulate, "
                "set --train.gradient_checkpointing, or lower --resolution."
                + (" The examples are on the GPU too: unset --train.examples_on_gpu." * self.recipe.examples_on_gpu)
            ) from error
        if trainer.is_global_zero:
            folder.publish(trainer, module)
            (run.path / FORMAT_1_FILE).unlink(missing_ok=True)

    def _rescore_best(self, run: RunFolder) -> None:
        """Validate a format 1 folder's weights again: another version's score cannot be compared with new ones."""
        kept = PredictorModule(run.path, seed=self.request.seed)
        score = self.trainer.validate(kept, datamodule=self.data, verbose=False)[0]["val/mad"]
        if self.trainer.is_global_zero:
            best = run.read_card()["best"] | {"mad": score}
            run.append("step", {"step": best["step"], "val_mad": score})
            run.update_card(best=best)


def _earlier_run(path: Path) -> Record:
    """Return the card of the training run in a folder, if there is one, with the progress that format 1 kept apart."""
    card = RunFolder(path).read_card() if (path / RUN_FILE).is_file() else {}
    if card.get("command") != "train":
        return {}
    return format_1_progress(path / FORMAT_1_FILE) | card if (path / FORMAT_1_FILE).exists() else card


def _is_part_of(old: Any, new: Any) -> bool:
    """Whether today's options are those that format 1 recorded. Its two digests have no counterpart."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old == new
    return all(_is_part_of(value, new.get(key)) for key, value in old.items() if key not in ("footage", "fingerprint"))
