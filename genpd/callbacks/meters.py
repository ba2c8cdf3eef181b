"""Time and memory of the predictor's call alone. Lightning's own hooks would also count the loop around it."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import psutil
import torch
from lightning import Callback, LightningModule, Trainer

from genpd.predictors.pretrained.memory import GIB

RAM_SAMPLE_INTERVAL_S = 0.05

Figures = dict[str, float]


class Meter(Callback, ABC):
    """A callback that measures the blocks that a module runs under `metered`."""

    @abstractmethod
    def measure(self, device: torch.device, figures: Figures) -> AbstractContextManager[None]:
        """Measure the block, and add the results to `figures`."""


@contextmanager
def metered(trainer: Trainer) -> Iterator[Figures]:
    """Run a block under the trainer's meters, the last one innermost. Yields what they will find."""
    figures: Figures = {}
    with ExitStack() as stack:
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, Meter):
                stack.enter_context(callback.measure(trainer.strategy.root_device, figures))
        yield figures


class Stopwatch(Meter):
    """Finds `seconds` of wall-clock time, with CUDA synchronised at both ends."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.clock = clock

    @contextmanager
    def measure(self, device: torch.device, figures: Figures) -> Iterator[None]:
        started = self._now(device)
        yield
        figures["seconds"] = self._now(device) - started

    def _now(self, device: torch.device) -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return self.clock()


class PeakMemory(Meter):
    """Finds `peak_vram_gib` on CUDA, and otherwise the process's `peak_ram_gib`, sampled by a thread."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._peak_bytes = 0

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._stop = threading.Event()
        threading.Thread(target=self._sample, args=[self._stop], daemon=True).start()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._stop.set()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    @contextmanager
    def measure(self, device: torch.device, figures: Figures) -> Iterator[None]:
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            yield
            figures["peak_vram_gib"] = (torch.cuda.max_memory_allocated(device) + _set_aside_bytes(device)) / GIB
        else:
            self._peak_bytes = 0
            yield
            figures["peak_ram_gib"] = max(self._peak_bytes, self._process.memory_info().rss) / GIB

    def _sample(self, stop: threading.Event) -> None:
        while not stop.wait(RAM_SAMPLE_INTERVAL_S):
            self._peak_bytes = max(self._peak_bytes, self._process.memory_info().rss)


def _set_aside_bytes(device: torch.device) -> int:
    """Return what CUDA graphs keep for their activations, which torch does not count as allocated."""
    if torch.cuda.get_allocator_backend() != "native":  # the others keep no record
        return 0
    pooled = (segment for segment in torch.cuda.memory_snapshot() if any(segment["segment_pool_id"]))
    return sum(
        segment["total_size"] - segment["allocated_size"] for segment in pooled if segment["device"] == device.index
    )
