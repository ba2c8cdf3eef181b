"""How the motion predictors use the CPU: the network on one thread, and independent work on a second."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import cv2
import torch
from threadpoolctl import LibController, ThreadpoolController

T = TypeVar("T")


def meanwhile(work: Callable[[], T]) -> Callable[[], T]:
    """Start `work` on a second thread, and return what waits for its result. If OpenCV has one thread, so has this."""
    if cv2.getNumThreads() < 2:
        return work
    helper = ThreadPoolExecutor(1, "genpd-motion")  # not kept, since a forked process would inherit it dead
    future = helper.submit(work)
    helper.shutdown(wait=False)
    return future.result


def in_halves(work: Callable[[T], object], items: Sequence[T]) -> None:
    """Do `work` on each item, and on every second one `meanwhile`."""
    finish = meanwhile(lambda: list(map(work, items[1::2]))) if len(items) > 1 else list
    for item in items[::2]:
        work(item)
    finish()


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
