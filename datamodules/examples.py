"""Training examples: encoded once, kept on disk, and read back in batches."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.data import Dataset

from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.core.progress import progress_bar
from genpd.datamodules.batches import ClipDataset
from genpd.datamodules.loading import ForkSafeLoader
from genpd.datamodules.windows import Clip, Window, WindowReader, share_of
from genpd.predictors.recipe import Recipe
from genpd.predictors.trained import write_tensors
from genpd.runs.identity import identify

Example = dict[str, Tensor]
EXAMPLE = "example"  # the only key of a batch that is already encoded
CLIPS_PER_TASK = 16  # neighbours go to one process, which then decodes forwards
READER_THREADS = 8


class CachedExamples(Dataset[dict[str, Example]]):
    """`count` examples on disk, a safetensors file each."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.count = count

    def path(self, index: int) -> Path:
        return self.folder / f"{index}.safetensors"

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Example]:
        return {EXAMPLE: load_file(self.path(index))}

    def store(self, index: int, example: Example) -> None:
        write_tensors(self.path(index), {key: value.clone() for key, value in example.items()})  # views share memory


class StackedExamples(Dataset[dict[str, Example]]):
    """The same examples in a device's memory, from which a whole batch is taken at once."""

    def __init__(self, examples: CachedExamples, device: torch.device) -> None:
        self.count, self.device = len(examples), device
        first = examples[0][EXAMPLE]
        self.stack = {key: value.new_empty(self.count, *value.shape, device=device) for key, value in first.items()}

        def read(index: int) -> None:
            for key, value in examples[index][EXAMPLE].items():
                self.stack[key][index] = value

        with ThreadPoolExecutor(READER_THREADS) as pool:
            list(pool.map(read, range(self.count)))

    def __len__(self) -> int:
        return self.count

    def __getitems__(self, indices: list[int]) -> dict[str, Example]:
        picked = torch.tensor(indices).to(self.device, non_blocking=True)
        return {EXAMPLE: {key: value[picked] for key, value in self.stack.items()}}


@dataclass(frozen=True)
class ExampleEncoder:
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
        # Unlike a process pool's, a loader's workers end when their parent is killed, and so free the run's lock.
        loader = ForkSafeLoader(
            tasks,  # type: ignore[arg-type]
            batch_size=None,
            collate_fn=self._run_task,
            num_workers=processes,
            multiprocessing_context="fork",
            in_order=False,
        )
        for outcome in loader:
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome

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
            self.examples.store(index, self.encode(*frames, clip.fps))


def encode_clips(clips: ClipDataset, module: Any, cache: Path, seed: int) -> CachedExamples | StackedExamples:
    """Return the clips as a `PredictorModule` encodes them. Each process encodes its share of what `cache` lacks."""
    trainer, recipe, windows = module.trainer, module.recipe, clips.windows
    encoding = {"model": module.spec, "sizes": clips.reader.sizes, "stretch": clips.reader.stretch, "seed": seed}
    encoding |= {"variants": recipe.variants, "flip": recipe.flip, "context": windows[0].context}
    encoding |= {"clips": digest_of([(one.drive.identity, one.fps, one.start) for one in windows])}
    examples = CachedExamples(
        cache.expanduser() / digest_of(identify(encoding, windows)), len(windows) * recipe.variants
    )
    device = module.encoding_device
    encoder = ExampleEncoder(windows, clips.reader, module.predictor.encode, device, recipe, examples, seed)
    own = share_of(range(len(windows)), trainer.global_rank, trainer.world_size)
    missing = [window for window in own if not encoder.is_done(window)]
    processes = forkable_processes() // trainer.num_devices if module.predictor.encodes_on_cpu else 1
    with progress_bar("Encoding clips", len(missing), trainer.is_global_zero) as bar:
        for done in encoder.run(missing, processes):
            bar.update(done)
    trainer.strategy.barrier()
    return StackedExamples(examples, module.device) if recipe.examples_on_gpu and module.on_gpu else examples


def forkable_processes() -> int:
    """Return how many processes could encode on this machine's CPU. Only Linux forks safely."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
