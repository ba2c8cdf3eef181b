"""LightningDataModules over a path: any footage, CARLA and Cityscapes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_warn
from torch.utils.data import DataLoader, Dataset

from genpd.core.errors import InputError
from genpd.core.options import instantiate, plain_values
from genpd.core.presets import read_preset
from genpd.core.size import Size
from genpd.datamodules.batches import ClipDataset, collate
from genpd.datamodules.examples import StackedExamples, encode_clips
from genpd.datamodules.loading import ForkSafeLoader, TrainingOrder, training_seed
from genpd.datamodules.splits import Selection, Split, choose_unseen, chose_checkpoint, split
from genpd.datamodules.windows import (
    Window,
    check_window_size,
    cut_windows,
    require_windows,
    spread,
    uncut_count,
)
from genpd.runs.problems import print_skips
from genpd.sources import DataSettings, Footage, Skipped, choose_split, find_footage

Root = str | PathLike[str] | Sequence[str | PathLike[str]]
MAX_KEPT_BYTES = 1 << 28  # validation clips are decoded once, with no workers, if they fit in this


class DriveDataModule(LightningDataModule):
    """Serves clips of any footage that `--data` takes. `ClipDataset` describes a batch.

    Folders named `train`, `val` and `test` are the splits. Without `val`, a fifth of the journeys is held out for
    validation. The test clips are those that `evaluate.py` scores. Neither has footage that the module's weights saw.

    Args:
        root: A video, a bag, a folder or `synthetic`; or several.
        resolution: `WIDTHxHEIGHT`, or (width, height).
        batch_size: Clips in a batch, on each process.
        num_workers: Processes that decode.
        clips: How many test clips, spread over the drives; by default all. So too `train_clips` and `val_clips`.
        train_hop: Frames between the starts of training clips; by default `hop`.
        train_rates: Frame rates at which training clips are cut; by default `target_fps`.
        epoch_batches: The length of an epoch; by default one pass over the training clips.
        cache: A folder in which each training clip is kept as the module encodes it, so that it is encoded once.
        signals: Put the drives' signals in the batches.
        as_uint8: Serve frames as 0 to 255, which is quicker. `PredictorModule` takes both.
        **settings: As `--data.*`: `fps`, `target_fps`, `context`, `horizon`, `hop`, `stretch`, `split` and the rest.

    Attributes:
        division: The training and validation windows, once they have been chosen.
    """

    def __init__(
        self,
        root: Root = "synthetic",
        resolution: str | Sequence[int] = "256x160",
        batch_size: int = 1,
        num_workers: int = 0,
        *,
        clips: int | None = None,
        train_clips: int | None = None,
        val_clips: int | None = None,
        train_hop: int | None = None,
        train_rates: Sequence[float] | None = None,
        epoch_batches: int | None = None,
        cache: str | PathLike[str] | None = None,
        signals: bool = True,
        as_uint8: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.sources = [fspath(one) for one in ([root] if isinstance(root, str | PathLike) else root)]
        self.size = Size.parse(resolution if isinstance(resolution, str) else "x".join(map(str, resolution)))
        self.settings = instantiate(DataSettings, read_preset("data", "synthetic") | settings, type(self).__name__)
        check_window_size(self.size, self.settings)
        counts = {"batch_size": batch_size, "clips": clips, "train_clips": train_clips, "val_clips": val_clips}
        counts |= {"train_hop": train_hop, "epoch_batches": epoch_batches}
        for name, count in counts.items():
            if count is not None and not (isinstance(count, int) and count > 0):
                raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")
        self.batch_size, self.num_workers, self.epoch_batches = batch_size, num_workers, epoch_batches
        self.clips, self.train_clips, self.val_clips = clips, train_clips, val_clips
        self.train_hop, self.train_rates = train_hop, train_rates
        self.cache, self.signals, self.as_uint8 = cache, signals, as_uint8
        named = {"root": self.sources, "resolution": self.size, "num_workers": num_workers, "cache": cache}
        named |= {"train_rates": train_rates, "signals": signals, "as_uint8": as_uint8}
        self.save_hyperparameters(plain_values(named | counts | settings))
        self.division: Split | None = None
        self._val_dataset: ClipDataset | None = None
        self._test_dataset: ClipDataset | None = None
        self.reported: set[Skipped] = set()

    @cached_property
    def footage(self) -> Footage:
        """Every drive under `root`."""
        return find_footage(self.sources, self.settings)

    def setup(self, stage: str | None = None) -> None:
        """Find and cut the footage for a Trainer's stage, or for all. A loader does this itself if need be."""
        self._test_dataset = self._val_dataset = None  # this module may have seen other footage than the last
        if stage == "fit":
            self._divided()
        elif stage is None:
            require_windows(*self._scored)
            with suppress(InputError):  # footage that is only tested on need not be divisible
                self._divided()
        if stage in ("test", "predict"):
            self._test_dataset = self.test_dataset
        else:
            self._say(self.skipped)

    @property
    def skipped(self) -> list[Skipped]:
        """The footage that cannot be read, or is too short for a clip."""
        return self._scored[1]

    def divide(self, trained_on: frozenset[str]) -> Split:
        """Return all the windows that may be trained on, and those to validate on, for weights with this record."""
        require_windows(*self._scored)
        candidates: dict[tuple, Window] = {}
        for rate in self.train_rates or [self.settings.target_fps]:  # two rates may thin a drive alike
            settings = replace(self.settings, target_fps=rate, hop=self.train_hop or self.settings.hop)
            windows, _ = cut_windows(self.footage.drives, settings, self.train_clips)
            candidates |= {(window.drive, window.fps, window.start): window for window in windows}
        return split(list(candidates.values()), self._scored[0], trained_on, self.val_clips, self.train_clips)

    def choose_test(self, trained_on: frozenset[str]) -> Selection:
        """Return the test clips for weights with this record. They hold nothing that this has served for training."""
        footage = choose_split(self.footage, self.settings.split)
        windows, too_short = cut_windows(footage.drives, self.settings, self.clips)
        chosen = choose_unseen(
            windows, trained_on | (self.division.record if self.division else frozenset()), self.clips
        )
        skipped = footage.skipped + too_short + chosen.skipped
        require_windows(chosen.windows, skipped)
        return Selection(chosen.windows, chosen.available + uncut_count(windows, self.settings), skipped)

    @cached_property
    def train_dataset(self) -> ClipDataset:
        return self.dataset(spread(self._divided().training, self.train_clips))

    @property
    def val_dataset(self) -> ClipDataset:
        self._val_dataset = self._val_dataset or self._choose_validation()
        return self._val_dataset

    @property
    def test_dataset(self) -> ClipDataset:
        if self._test_dataset is None:
            windows, _, skipped = self.choose_test(self._trained_on())
            self._test_dataset = self.dataset(windows)
            self._say(skipped)
            if validated := len(chose_checkpoint(windows, self._trained_on())):
                rank_zero_warn(f"{validated} of the {len(windows)} test clips are from footage that was validated on.")
        return self._test_dataset

    def _divided(self) -> Split:
        if self.division is None:
            self.division, self._test_dataset = self.divide(self._trained_on()), None
        return self.division

    def _choose_validation(self) -> ClipDataset:
        windows = [window for window in self._scored[0] if window.drive.split == "val"]
        if self.division or not windows:
            windows = self._divided().validation
        else:  # nothing need be left to train on
            windows, _, seen = choose_unseen(windows, self._trained_on(), self.val_clips)
            require_windows(windows, seen)
        frames = len(windows) * (self.settings.context + self.settings.horizon)
        fits = 3 * frames * self.size.width * self.size.height <= MAX_KEPT_BYTES
        return self.dataset(windows, keeps_clips=fits)

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer if self.trainer and self.trainer.training else None
        module: Any = trainer and trainer.lightning_module
        seed = training_seed(getattr(module, "seed", 0))
        dataset: Any = (
            encode_clips(self.train_dataset, module, Path(self.cache), seed)
            if self.cache and module
            else self.train_dataset
        )
        order = TrainingOrder(len(dataset), self.batch_size, self.epoch_batches, seed, trainer)
        if isinstance(dataset, StackedExamples):
            return DataLoader(dataset, batch_size=self.batch_size, sampler=order, collate_fn=dict)
        return self._loader(dataset, order)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._loader(self.val_dataset)

    def test_dataloader(self) -> DataLoader[Any]:
        return self._loader(self.test_dataset)

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.test_dataloader()

    def teardown(self, stage: str) -> None:
        for drive in self.footage.drives:
            drive.close()

    @cached_property
    def _scored(self) -> tuple[list[Window], list[Skipped]]:
        windows, too_short = cut_windows(self.footage.drives, self.settings, self.val_clips)
        return windows, self.footage.skipped + too_short

    def _trained_on(self) -> frozenset[str]:
        return getattr(self.trainer and self.trainer.lightning_module, "trained_on", frozenset())

    def _say(self, skipped: list[Skipped]) -> None:
        if not self.trainer or self.trainer.is_global_zero:
            print_skips([skip for skip in skipped if skip not in self.reported])
        self.reported.update(skipped)

    def dataset(self, windows: Sequence[Window], keeps_clips: bool = False) -> ClipDataset:
        """Return these windows as this serves them."""
        return ClipDataset(windows, self.size, self.settings.stretch, self.signals, self.as_uint8, keeps_clips)

    def _loader(self, dataset: Dataset[Any], sampler: TrainingOrder | None = None) -> DataLoader[Any]:
        return ForkSafeLoader(
            dataset,
            batch_size=self.batch_size,  # by name, for Lightning to build the loader again
            sampler=sampler,
            num_workers=0 if getattr(dataset, "keeps_clips", False) else self.num_workers,
            collate_fn=collate if isinstance(dataset, ClipDataset) else None,
            pin_memory=bool(sampler and self.trainer and self.trainer.strategy.root_device.type == "cuda"),
        )


class CarlaDataModule(DriveDataModule):
    """Serves CARLA recordings: MILE's `train/Town01/0000/image/*.png`, or any folders of numbered frames.

    The arguments are those of `DriveDataModule`. Frames store no rate, so give `fps`: MILE records at 25, and the
    benchmark paper recorded at 15.
    """

    def __init__(self, root: Root, *args: Any, fps: float | None = None, **kwargs: Any) -> None:
        super().__init__(root, *args, fps=fps, **kwargs)


class CityscapesDataModule(DriveDataModule):
    """Serves Cityscapes' `leftImg8bit_sequence` or `demoVideo`, at 17 FPS. No clip crosses two snippets.

    The arguments are those of `DriveDataModule`. `timestamp_sequence` and `vehicle_sequence` are read if present.
    """

    def __init__(self, root: Root, *args: Any, **kwargs: Any) -> None:
        super().__init__(root, *args, **kwargs)
