"""Serving a benchmark's clips: those that are not yet scored, to several models at several sizes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import product
from typing import NamedTuple

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.datamodules.batches import Batch, ClipDataset, collate
from genpd.datamodules.windows import Clip, Window, WindowReader, share_of
from genpd.sources import Skipped


class ClipKey(NamedTuple):
    """What identifies a row of results."""

    model: str
    resolution: str
    drive: str
    start: int

    @classmethod
    def of(cls, model: str, clip: Clip) -> "ClipKey":
        return cls(model, str(clip.size), clip.drive, clip.start)


class PendingClips:
    """A loader of one process's share of a dataset. A batch is one clip, and names its `model`.

    A window is decoded once for all the models and sizes.

    Args:
        dataset: The clips.
        models: Their names.
        sizes: The sizes, in place of the dataset's own.
        process: This process's rank, and the number of processes.
        is_wanted: False for a row that is done, or whose model has failed.
        on_skip: Told of each window that cannot be read.
    """

    def __init__(
        self,
        dataset: ClipDataset,
        models: Sequence[str],
        sizes: Sequence[Size],
        process: tuple[int, int],
        is_wanted: Callable[[ClipKey], bool],
        on_skip: Callable[[Skipped], None],
    ) -> None:
        self.dataset = dataset
        self.models = models
        self.label = ", ".join(models)
        self.sizes = sizes
        self.windows = share_of(dataset.windows, *process)
        self.is_wanted = is_wanted
        self.on_skip = on_skip

    def __iter__(self) -> Iterator[Batch]:
        with closing(WindowReader(self.sizes, self.dataset.reader.stretch)) as reader:
            for window in filter(self._count_wanted, self.windows):
                try:
                    batches = {clip: collate([self.dataset.item_of(clip)]) for clip in reader.read(window)}
                except InputError as error:
                    self.on_skip(Skipped(f"{window.drive.name}, clip at frame {window.start}", str(error), True))
                    continue
                for (clip, batch), model in product(batches.items(), self.models):
                    if self.is_wanted(ClipKey.of(model, clip)):
                        yield batch | {"model": model}

    def remaining(self) -> int:
        """Count the batches that this process has yet to serve."""
        return sum(map(self._count_wanted, self.windows))

    def _count_wanted(self, window: Window) -> int:
        pairs = product(self.models, map(str, self.sizes))
        return sum(self.is_wanted(ClipKey(*pair, window.drive.name, window.start)) for pair in pairs)
