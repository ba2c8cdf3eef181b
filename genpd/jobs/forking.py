"""Sharing work among copies of this process, a core each. A copy starts at once, since it has nothing to import."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import cv2
import psutil
import torch

from genpd.core.errors import PredictionError
from genpd.core.progress import progress_bar
from genpd.core.threads import opencv_threads

MAX_PROCESSES = 4

#: One process's work. It is given the numbers of its tasks, as it asks for them, and what to call after each step.
Work = Callable[[Iterator[int], Callable[[], None]], None]


def forkable_cores() -> int:
    """Count the cores that copies may take. A fork is safe only on Linux, without CUDA or other threads."""
    is_alone = threading.active_count() == 1 and not multiprocessing.parent_process()
    if sys.platform != "linux" or torch.cuda.is_available() or not is_alone:
        return 1
    return min(cv2.getNumThreads(), psutil.cpu_count(logical=False) or 1, MAX_PROCESSES)  # OpenCV knows the quota


def run_forked(work: Work, processes: int, tasks: int, label: str, steps: int) -> None:
    """Run `work` here and in copies, each on one thread, under one bar of `steps`. The next free one takes a task.

    Raises:
        PredictionError: If a copy failed or was killed.
    """
    context = multiprocessing.get_context("fork")
    taken, done = context.Value("q", processes), context.RawArray("q", processes)

    def tasks_of(rank: int) -> Iterator[int]:
        number = rank
        while number < tasks:
            yield number
            with taken.get_lock():
                number, taken.value = taken.value, taken.value + 1

    def run(rank: int) -> None:
        def count_step() -> None:
            done[rank] += 1
            if not rank:
                bar.update(sum(done) - bar.n)

        work(tasks_of(rank), count_step)

    copies = [context.Process(target=_run_copy, args=(run, rank)) for rank in range(1, processes)]
    with ExitStack() as undo:
        undo.enter_context(opencv_threads(1))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        for copy in copies:
            copy.start()
            undo.callback(copy.join)
            undo.callback(copy.terminate)
        bar = undo.enter_context(progress_bar(label, steps))  # after the forks, since it starts a thread
        run(0)
        for copy in copies:
            copy.join()
        bar.update(sum(done) - bar.n)
    if any(copy.exitcode for copy in copies):
        raise PredictionError("A worker process stopped early. Repeat the command with --devices 1 to continue.")


def is_orphaned() -> bool:
    """Whether this is a copy whose original was killed."""
    parent = multiprocessing.parent_process()
    return parent is not None and not parent.is_alive()


def _run_copy(run: Callable[[int], None], rank: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the original too, which then ends this copy
    try:
        run(rank)
    except KeyboardInterrupt:
        sys.exit(1)
