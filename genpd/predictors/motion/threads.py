"""Running a small network on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def lone_inference() -> Iterator[None]:
    """Run torch without gradients or helper threads, and leave the program's other threads as they are.

    Operations of a few microseconds lose more by waking helpers than they gain: on a display's background thread,
    two threads take twice as long as one.
    """
    torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo the limit
    with _openmp().limit(limits=1), torch.inference_mode():
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
