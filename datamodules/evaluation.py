"""Serving clips to be scored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import torch
from lightning import LightningDataModule

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.datamodules.windows import Clip, Window, WindowReader
from genpd.sources import Skipped


class ClipKey(NamedTuple):
    """What identifies a row of results."""

    model: str
    resolution: str
    drive: str
    start: int


@dataclass(frozen=True)
class Trial:
    """One clip for one model."""

    model: str
    clip: Clip

    @property
    def key(self) -> ClipKey:
        return ClipKey(self.model, str(self.clip.size), self.clip.window.drive.name, self.clip.window.start)


def share_of(items: Sequence[Any], rank: int, world_size: int) -> Sequence[Any]:
    """Return one process's part: consecutive, so that it decodes forwards, and never padded."""
    return items[len(items) * rank // world_size : len(items) * (rank + 1) // world_size]


class ClipDataModule(LightningDataModule):
    """Serves each window to each model at each size, decoding it once.

    Args:
        windows: What to serve.
        models: Names of the models.
        sizes: The sizes.
        stretch: Stretch frames instead of cropping them.
        is_wanted: False for a trial that is already scored, or whose model has failed.
        on_skip: Told of each window that cannot be decoded.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        models: Sequence[str],
        sizes: Sequence[Size],
        stretch: bool,
        is_wanted: Callable[[ClipKey], bool],
        on_skip: Callable[[Skipped], None],
    ) -> None:
        super().__init__()
        self.windows = windows
        self.models = models
        self.label = ", ".join(models)
        self.sizes = sizes
        self.stretch = stretch
        self.is_wanted = is_wanted
        self.on_skip = on_skip

    def test_dataloader(self) -> Iterator[Trial]:
        with closing(WindowReader(self.sizes, self.stretch)) as reader:
            for window in filter(self._count_wanted, self._own_windows()):
                try:
                    clips = reader.read(window)
                except InputError as error:
                    self.on_skip(Skipped(f"{window.drive.name}, clip at frame {window.start}", str(error), True))
                    continue
                trials = (Trial(model, clip) for clip in clips for model in self.models)
                yield from (trial for trial in trials if self.is_wanted(trial.key))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # each predictor moves what it needs, inside its timed call

    def remaining(self) -> int:
        """Count the trials that this process has yet to do."""
        return sum(map(self._count_wanted, self._own_windows()))

    def _own_windows(self) -> Sequence[Window]:
        assert self.trainer
        return share_of(self.windows, self.trainer.global_rank, self.trainer.world_size)

    def _count_wanted(self, window: Window) -> int:
        pairs = product(self.models, map(str, self.sizes))
        return sum(self.is_wanted(ClipKey(*pair, window.drive.name, window.start)) for pair in pairs)
