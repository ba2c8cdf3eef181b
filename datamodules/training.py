"""Serving training examples, each encoded once, and validation clips."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from genpd.core.progress import progress_bar
from genpd.core.size import Size
from genpd.datamodules.evaluation import share_of
from genpd.datamodules.examples import CachedExamples, Encoder, Example, forkable_processes
from genpd.datamodules.windows import Clip, Window, WindowReader
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import TrainablePredictor

GPU_LOADER_WORKERS = 4


class TrainingDataModule(LightningDataModule):
    """Serves shuffled batches of encoded clips without end, in an order that a resumed run continues.

    Args:
        training: The windows to train on.
        validation: The windows to validate on. Every process scores them all.
        size: The size of their frames.
        stretch: Stretch frames instead of cropping them.
        recipe: The batch size, and how clips become examples.
        predictor: Encodes the clips.
        cache: A folder, shared by all processes, for the examples of exactly these windows.
        seed: Decides the order.
        first_step: Optimiser steps that earlier runs took.
    """

    def __init__(
        self,
        training: Sequence[Window],
        validation: Sequence[Window],
        size: Size,
        stretch: bool,
        recipe: Recipe,
        predictor: TrainablePredictor,
        cache: Path,
        seed: int,
        first_step: int,
    ) -> None:
        super().__init__()
        self.training = training
        self.validation = validation
        self.reader = WindowReader([size], stretch)
        self.recipe = recipe
        self.predictor = predictor
        self.examples = CachedExamples(cache, len(training) * recipe.variants)
        self.seed = seed
        self.first_step = first_step

    def train_dataloader(self) -> Iterable[Example]:
        assert self.trainer
        rank, world_size = self.trainer.global_rank, self.trainer.world_size
        self._encode_missing(share_of(range(len(self.training)), rank, world_size))
        self.trainer.strategy.barrier()
        batches = islice(
            self._batches(), self.first_step * self.recipe.accumulate * world_size + rank, None, world_size
        )
        device = self.trainer.strategy.root_device
        on_gpu = device.type == "cuda"
        if on_gpu and self.recipe.examples_on_gpu:
            stack = self.examples.stacked_on(device)
            picks = (torch.tensor(batch).to(device, non_blocking=True) for batch in batches)
            return ({key: value[picked] for key, value in stack.items()} for picked in picks)
        return DataLoader(
            self.examples, batch_sampler=batches, num_workers=GPU_LOADER_WORKERS if on_gpu else 0, pin_memory=on_gpu
        )

    def val_dataloader(self) -> DataLoader[Clip]:
        return DataLoader(self._validation_clips, batch_size=None)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch if isinstance(batch, Clip) else super().transfer_batch_to_device(batch, device, dataloader_idx)

    @cached_property
    def _validation_clips(self) -> Any:
        with closing(self.reader):
            return [self.reader.read(window)[0] for window in self.validation]

    def _encode_missing(self, windows: Sequence[int]) -> None:
        assert self.trainer
        predictor, on_cpu = self.predictor, self.predictor.encodes_on_cpu
        device = torch.device("cpu") if on_cpu else predictor.device
        encoder = Encoder(self.training, self.reader, predictor.encode, device, self.recipe, self.examples, self.seed)
        missing = [window for window in windows if not encoder.is_done(window)]
        with progress_bar("Encoding clips", len(missing), self.trainer.is_global_zero) as bar:
            for done in encoder.run(missing, forkable_processes() // self.trainer.num_devices if on_cpu else 1):
                bar.update(done)

    def _batches(self) -> Iterator[list[int]]:
        orders = (np.random.default_rng([self.seed, epoch]).permutation(self.examples.count) for epoch in count())
        indices = (index for order in orders for index in order.tolist())
        while True:
            yield list(islice(indices, self.recipe.batch_size))
