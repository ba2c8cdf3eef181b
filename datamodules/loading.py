"""The order in which clips are trained on, and a DataLoader whose workers can decode."""

import math
import os
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np
from lightning import Trainer
from torch.utils.data import DataLoader, DistributedSampler

from genpd.core.threads import opencv_threads


def training_seed(seed: int) -> int:
    """Return what decides training's order and noise: a module's seed, and that of `lightning.seed_everything`."""
    return seed + int(os.environ.get("PL_GLOBAL_SEED", 0))


class ForkSafeLoader(DataLoader[Any]):
    """Starts its workers with no open decoder and no OpenCV threads, neither of which survives a fork."""

    def __iter__(self) -> Any:
        if not self.num_workers:
            return super().__iter__()
        for drive in {window.drive for window in getattr(self.dataset, "windows", ())}:
            drive.close()
        with opencv_threads(1):
            return super().__iter__()


class TrainingOrder(DistributedSampler[int]):
    """A shuffle that depends only on how many batches a Trainer has done, so that a resumed run continues it.

    It shares the items between processes itself; being a `DistributedSampler` keeps Lightning from replacing it.

    Args:
        items: How many there are.
        batch_size: How many make a batch, on each process.
        batches: The length of an epoch; by default one pass over the items.
        seed: Decides the order.
        trainer: The one that is being served, if any.
    """

    def __init__(self, items: int, batch_size: int, batches: int | None, seed: int, trainer: Trainer | None) -> None:
        self.num_replicas, self.rank = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        self.num_samples = batches * batch_size if batches else math.ceil(items / self.num_replicas)
        self.items = items
        self.batch_size = batch_size
        self.seed = seed
        self.trainer = trainer
        self._own_epochs = count()

    def __iter__(self) -> Iterator[int]:
        earlier, done = self._batches_done()
        passes = (np.random.default_rng([self.seed, key]).permutation(self.items).tolist() for key in count(earlier))
        own = islice(chain.from_iterable(passes), self.rank, None, self.num_replicas)
        yield from islice(own, done * self.batch_size, self.num_samples)

    def _batches_done(self) -> tuple[int, int]:
        """Return the batches of earlier epochs, and those of this one."""
        if self.trainer is None:
            return next(self._own_epochs), 0
        progress: Any = self.trainer.fit_loop.epoch_loop.batch_progress
        done = 0 if progress.is_last_batch else progress.current.processed
        return progress.total.processed - done, done
