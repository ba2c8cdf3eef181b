import threading
from types import SimpleNamespace

import torch

from genpd.callbacks.meters import PeakMemory, RolloutTimer, metered


def trainer_with(device, *callbacks):
    return SimpleNamespace(
        callbacks=callbacks, testing=True, strategy=SimpleNamespace(root_device=torch.device(device))
    )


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
    with metered(trainer_with("cuda", RolloutTimer(clock=lambda: len(calls)), PeakMemory())) as figures:
        calls.append("work")
    assert calls == ["reset_peak_memory_stats", "synchronize", "work", "synchronize", "max_memory_allocated"]
    assert figures == {"rollout_s": 2, "peak_vram_gib": 2.5}


def test_peak_ram_is_of_the_block_and_not_of_what_came_before(monkeypatch):
    resident_gib, sampled = [1], threading.Event()

    def resident_bytes():
        gib = resident_gib[0]
        if gib == 5:
            resident_gib[0] = 2  # freed before the block ends, so that only the thread sees it
        elif gib == 2 and threading.current_thread() is not threading.main_thread():
            sampled.set()
        return gib * 2**30

    monkeypatch.setattr("genpd.callbacks.meters._resident_bytes", resident_bytes)
    trainer = trainer_with("cpu", memory := PeakMemory())
    memory.setup(trainer, None, "test")
    with metered(trainer) as large:
        resident_gib[0] = 5
        assert sampled.wait(60)
    memory.teardown(trainer, None, "test")
    with metered(trainer) as small:
        pass
    assert (large, small) == ({"peak_ram_gib": 5}, {"peak_ram_gib": 2})
