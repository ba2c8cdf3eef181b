"""Running a small network on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import LibController, ThreadpoolController


@contextmanager
def single_threaded(device: torch.device) -> Iterator[None]:
    """Run torch without gradients, autocast or helper threads, and leave the program's other threads as they are.

    Operations of a few microseconds lose more by waking helpers than they gain: on a display's background thread,
    two threads take twice as long as one.
    """
    torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo the limit
    counts = [(library, library.get_num_threads()) for library in _openmp_libraries()]
    for library, _ in counts:  # `threadpool_limits` does the same, more slowly
        library.set_num_threads(1)
    try:
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            yield
    finally:
        for library, count in counts:
            library.set_num_threads(count)


@cache
def _openmp_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers
