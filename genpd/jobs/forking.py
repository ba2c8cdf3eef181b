"""Sharing work among copies of this process, a core each. A copy starts at once, since it has nothing to import."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import cv2
import psutil
import torch

from genpd.core.errors import PredictionError

MAX_PROCESSES = 4


def forkable_cores() -> int:
    """Count the cores that copies may take. A fork is safe only on Linux, without CUDA or other threads."""
    is_alone = threading.active_count() == 1 and not multiprocessing.parent_process()
    if sys.platform != "linux" or torch.cuda.is_available() or not is_alone:
        return 1
    return min(cv2.getNumThreads(), psutil.cpu_count(logical=False) or 1, MAX_PROCESSES)  # OpenCV knows the quota


@contextmanager
def forked(work: Callable[[int], None], count: int) -> Iterator[None]:
    """Run `work(1)` to `work(count - 1)` in a copy each, beside the block, and all on one thread.

    Raises:
        PredictionError: If a copy failed or was killed.
    """
    copies = [multiprocessing.get_context("fork").Process(target=_run, args=(work, rank)) for rank in range(1, count)]
    with ExitStack() as undo:
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        cv2.setNumThreads(1)
        torch.set_num_threads(1)
        for copy in copies:
            copy.start()
            undo.callback(copy.join)
            undo.callback(copy.terminate)
        yield
        for copy in copies:
            copy.join()
    if any(copy.exitcode for copy in copies):
        raise PredictionError("A worker process stopped early. Repeat the command with --devices 1 to continue.")


def is_orphaned() -> bool:
    """Whether this is a copy whose original was killed."""
    parent = multiprocessing.parent_process()
    return parent is not None and not parent.is_alive()


def _run(work: Callable[[int], None], rank: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the original too, which then ends this copy
    try:
        work(rank)
    except KeyboardInterrupt:
        sys.exit(1)
