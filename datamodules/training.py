"""Serving training examples, each encoded once, and validation clips."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from genpd.datamodules.evaluation import share_of
from genpd.datamodules.windows import Clip, Window, WindowReader
from genpd.files import replacing
from genpd.predictors.recipe import Recipe
from genpd.progress import progress_bar
from genpd.size import Size

Example = dict[str, Tensor]
GPU_LOADER_WORKERS = 4


class CachedExamples(Dataset[Example]):
    """Examples on disk, a safetensors file each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, index: int) -> Path:
        return self.folder / f"{index}.safetensors"

    def __getitem__(self, index: int) -> Example:
        return load_file(self.path(index))

    def store(self, index: int, example: Example) -> None:
        with replacing(self.path(index)) as scratch:
            save_file({key: value.cpu().contiguous().clone() for key, value in example.items()}, scratch)


class TrainingDataModule(LightningDataModule):
    """Serves shuffled batches of encoded clips without end, in an order that a resumed run continues.

    Args:
        training: The windows to train on.
        validation: The windows to validate on. Every process scores them all.
        size: The size of their frames.
        stretch: Stretch frames instead of cropping them.
        recipe: The batch size and flipping.
        encode: Turns a clip into an example.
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
        encode: Callable[[Clip], Example],
        cache: Path,
        seed: int,
        first_step: int,
    ) -> None:
        super().__init__()
        self.training = training
        self.validation = validation
        self.reader = WindowReader([size], stretch)
        self.recipe = recipe
        self.encode = encode
        self.examples = CachedExamples(cache)
        self.seed = seed
        self.first_step = first_step

    def train_dataloader(self) -> DataLoader[Example]:
        assert self.trainer
        rank, world_size = self.trainer.global_rank, self.trainer.world_size
        self._encode_missing(share_of(range(len(self.training)), rank, world_size), is_shown=rank == 0)
        self.trainer.strategy.barrier()
        batches = islice(
            self._batches(), self.first_step * self.recipe.accumulate * world_size + rank, None, world_size
        )
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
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

    def _encode_missing(self, indices: Sequence[int], is_shown: bool) -> None:
        missing = [index for index in indices if not self.examples.path(index).exists()]
        with closing(self.reader), progress_bar("Encoding clips", len(missing), is_shown) as bar:
            for index in missing:
                (clip,) = self.reader.read(self.training[index])
                torch.manual_seed(self.seed + index)
                self.examples.store(index, self.encode(clip.mirrored() if self.recipe.flip and index % 2 else clip))
                bar.update()

    def _batches(self) -> Iterator[list[int]]:
        orders = (np.random.default_rng([self.seed, epoch]).permutation(len(self.training)) for epoch in count())
        indices = (index for order in orders for index in order.tolist())
        while True:
            yield list(islice(indices, self.recipe.batch_size))
