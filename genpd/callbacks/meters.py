"""Time and memory of the predictor's call alone. Lightning's own hooks would also count the loop around it."""

import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from statistics import fmean
from typing import Any

import psutil
import torch
from lightning import LightningModule, Trainer

from genpd.callbacks.results import EvaluationCallback, Figures, gathered, key_of, log_combined
from genpd.predictors.pretrained.memory import GIB

RAM_SAMPLE_INTERVAL_S = 0.05


class Meter(EvaluationCallback, ABC):
    """Measures the blocks that a module runs under `metered`, and logs each figure when the epoch ends."""

    def __init__(self) -> None:
        self.readings = defaultdict[str, list[float]](list)

    @abstractmethod
    def combine(self, readings: list[float]) -> float:
        """Return an epoch's figure."""

    @abstractmethod
    def measure(self, device: torch.device) -> AbstractContextManager[Figures]:
        """Measure the block. Yields what it will find."""

    def on_evaluation_start(self, trainer: Trainer) -> None:
        self.readings.clear()

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        everyones = defaultdict[str, list[float]](list)
        for readings in gathered(trainer, self.readings):
            for key, values in readings.items():
                everyones[key] += values
        log_combined(pl_module, everyones, self.combine)


def meters_of(trainer: Trainer) -> list[Meter]:
    """Return a Trainer's meters, with timers last: they must not count the others."""
    meters = [one for one in trainer.callbacks if isinstance(one, Meter)]  # type: ignore[attr-defined]
    return sorted(meters, key=lambda meter: isinstance(meter, RolloutTimer))


@contextmanager
def metered(trainer: Trainer, label: str = "") -> Iterator[Figures]:
    """Run a block under the Trainer's meters. Yields what they will find, which they log under `label`."""
    figures: Figures = {}
    with ExitStack() as stack:
        found = {
            meter: stack.enter_context(meter.measure(trainer.strategy.root_device)) for meter in meters_of(trainer)
        }
        yield figures
    for meter, readings in found.items():
        figures |= readings
        for name, value in readings.items():
            meter.readings[key_of(trainer, label, name)].append(value)


class RolloutTimer(Meter):
    """Logs `rollout_s`: the mean wall-clock time from a clip's context to its 8-bit frames, with the device in step.

    The first clip of each size is also run once beforehand, untimed.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        super().__init__()
        self.clock = clock

    def combine(self, readings: list[float]) -> float:
        return fmean(readings)

    @contextmanager
    def measure(self, device: torch.device) -> Iterator[Figures]:
        figures: Figures = {}
        started = self._now(device)
        yield figures
        figures["rollout_s"] = self._now(device) - started

    def _now(self, device: torch.device) -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        elif device.type == "mps":
            torch.mps.synchronize()
        return self.clock()


class PeakMemory(Meter):
    """Logs the peak memory of rollouts and of training steps.

    That is `peak_vram_gib` on CUDA. Elsewhere it is the whole process's `peak_ram_gib`, sampled by a thread.
    """

    def __init__(self) -> None:
        super().__init__()
        self._peak_bytes = 0
        self._stop: threading.Event | None = None

    def combine(self, readings: list[float]) -> float:
        return max(readings)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._stop = threading.Event()
        threading.Thread(target=self._sample, args=[self._stop], daemon=True).start()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._stop:
            self._stop.set()
        self._stop = None  # it could not be pickled

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    @contextmanager
    def measure(self, device: torch.device) -> Iterator[Figures]:
        figures: Figures = {}
        self._reset(device)
        yield figures
        figures |= self._read(device, _set_aside_bytes(device))

    def on_evaluation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.strategy.root_device.type == "cpu":  # so that a script finds the key on any machine
            self.readings.update({key.replace("_ram_", "_vram_"): [0.0] for key in self.readings})
        super().on_evaluation_end(trainer, pl_module)

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._reset(trainer.strategy.root_device)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        for name, value in self._read(trainer.strategy.root_device).items():
            pl_module.log(f"train/{name}", value)

    def _reset(self, device: torch.device) -> None:
        self._peak_bytes = 0
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)

    def _read(self, device: torch.device, uncounted_bytes: int = 0) -> Figures:
        if device.type == "cuda":
            return {"peak_vram_gib": (torch.cuda.max_memory_allocated(device) + uncounted_bytes) / GIB}
        return {"peak_ram_gib": max(self._peak_bytes, _resident_bytes()) / GIB}

    def _sample(self, stop: threading.Event) -> None:
        while not stop.wait(RAM_SAMPLE_INTERVAL_S):
            resident_bytes = _resident_bytes()
            self._peak_bytes = max(self._peak_bytes, resident_bytes)


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def _set_aside_bytes(device: torch.device) -> int:
    """Return what CUDA graphs keep for their activations, which torch does not count as allocated."""
    if device.type != "cuda" or torch.cuda.get_allocator_backend() != "native":  # the others keep no record
        return 0
    pooled = (segment for segment in torch.cuda.memory_snapshot() if any(segment["segment_pool_id"]))
    return sum(
        segment["total_size"] - segment["allocated_size"] for segment in pooled if segment["device"] == device.index
    )
