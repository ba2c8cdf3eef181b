from types import SimpleNamespace

import numpy as np
import torch

from genpd.callbacks.meters import PeakMemory, Stopwatch, metered


def trainer_with(device, *callbacks):
    return SimpleNamespace(callbacks=callbacks, strategy=SimpleNamespace(root_device=torch.device(device)))


def test_cuda_is_synchronised_before_each_reading_and_its_peak_is_reset(monkeypatch):
    calls = []
    for name in ("synchronize", "reset_peak_memory_stats", "max_memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device, name=name: calls.append(name) or 2**31)
    segment = {"device": None, "total_size": 2**30, "allocated_size": 2**29}
    segments = [
        segment | {"segment_pool_id": (0, 1)},
        segment | {"segment_pool_id": (0, 0)},
    ]  # only the first is a graph's
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "native")
    monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: segments)
    with metered(trainer_with("cuda", PeakMemory(), Stopwatch(clock=lambda: len(calls)))) as figures:
        calls.append("work")
    assert calls == ["reset_peak_memory_stats", "synchronize", "work", "synchronize", "max_memory_allocated"]
    assert figures == {"seconds": 2, "peak_vram_gib": 2.5}


def test_peak_ram_is_of_the_block_and_not_of_what_came_before():
    trainer = trainer_with("cpu", PeakMemory())
    with metered(trainer) as large:
        block = np.ones(2**28, np.uint8)
    del block
    with metered(trainer) as small:
        pass
    assert large["peak_ram_gib"] - small["peak_ram_gib"] > 0.2
