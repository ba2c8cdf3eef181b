"""Training examples: encoded once, kept on disk, and read back in batches."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import cv2
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from genpd.core.errors import InputError
from genpd.core.files import replacing
from genpd.datamodules.windows import Clip, Window, WindowReader
from genpd.predictors.recipe import Recipe

Example = dict[str, Tensor]
CLIPS_PER_TASK = 16  # neighbours go to one process, which then decodes forwards
READER_THREADS = 8


class CachedExamples(Dataset[Example]):
    """`count` examples on disk, a safetensors file each."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.count = count

    def path(self, index: int) -> Path:
        return self.folder / f"{index}.safetensors"

    def __getitem__(self, index: int) -> Example:
        return load_file(self.path(index))

    def store(self, index: int, example: Example) -> None:
        with replacing(self.path(index)) as scratch:
            save_file({key: value.cpu().contiguous().clone() for key, value in example.items()}, scratch)

    def stacked_on(self, device: torch.device) -> Example:
        """Return all the examples as one batch."""
        stack = {key: value.new_empty(self.count, *value.shape, device=device) for key, value in self[0].items()}

        def read(index: int) -> None:
            for key, value in self[index].items():
                stack[key][index] = value

        with ThreadPoolExecutor(READER_THREADS) as pool:
            list(pool.map(read, range(self.count)))
        return stack


@dataclass(frozen=True)
class Encoder:
    """Fills `examples` with `recipe.variants` examples of each window, each seeded by its place.

    Attributes:
        windows: What to encode.
        reader: Decodes them.
        encode: Turns a clip's context, future and rate into an example.
        device: Where `encode` wants the frames.
        recipe: The variants and flipping.
        examples: Where they go.
        seed: Decides what `encode` draws at random.
    """

    windows: Sequence[Window]
    reader: WindowReader
    encode: Callable[[Tensor, Tensor, float], Example]
    device: torch.device
    recipe: Recipe
    examples: CachedExamples
    seed: int

    def is_done(self, window: int) -> bool:
        return self.examples.path((window + 1) * self.recipe.variants - 1).exists()

    def run(self, windows: Sequence[int], processes: int) -> Iterator[int]:
        """Encode these windows, yielding how many more are done."""
        tasks = [windows[start : start + CLIPS_PER_TASK] for start in range(0, len(windows), CLIPS_PER_TASK)]
        if (processes := min(processes, len(tasks))) < 2:
            yield from self._encode(windows)
            return
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # a thread pool does not survive a fork
        # Unlike a process pool's, a loader's workers end when their parent is killed, and so free the run's lock.
        loader: DataLoader[int | Exception] = DataLoader(
            tasks,  # type: ignore[arg-type]
            batch_size=None,
            collate_fn=self._run_task,
            num_workers=processes,
            multiprocessing_context="fork",
            in_order=False,
        )
        try:
            for outcome in loader:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
        finally:
            cv2.setNumThreads(threads)

    def _run_task(self, windows: Sequence[int]) -> int | Exception:
        try:
            parent = os.getppid()  # it changes if the parent is killed
            return sum(takewhile(lambda _: os.getppid() == parent, self._encode(windows)))
        except (InputError, OSError) as error:  # raised, its message would gain a traceback
            return error

    def _encode(self, windows: Sequence[int]) -> Iterator[int]:
        with closing(self.reader), torch.no_grad():
            for window in windows:
                (clip,) = self.reader.read(self.windows[window])
                self._store_variants(window, clip.mirrored() if self.recipe.flip and window % 2 else clip)
                yield 1

    def _store_variants(self, window: int, clip: Clip) -> None:
        frames, variants = clip.tensors(self.device), self.recipe.variants
        for index in range(window * variants, (window + 1) * variants):
            torch.manual_seed(self.seed + index)
            self.examples.store(index, self.encode(*frames, clip.window.fps))


def forkable_processes() -> int:
    """Return how many processes could encode on this machine's CPU. Only Linux forks safely."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
