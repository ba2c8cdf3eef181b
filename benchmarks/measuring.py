"""The time and peak memory of a piece of work, in a process of its own. It needs Linux."""

import io
import multiprocessing
import re
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from genpd.cli import main


def run_command(*argv: object) -> None:
    """Run a genpd command quietly."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as log:
        if main([str(word) for word in argv]):
            raise RuntimeError(log.getvalue())


def report(label: str, work: Callable, *arguments: object) -> float:
    """Run `work` in a fresh process, print what it took, and return its seconds. Its module's imports are not timed."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, cpu_s, peak_mib = pool.apply(_measured, (work, *arguments))
    print(f"{label:52} {seconds:7.2f} s {cpu_s:7.2f} CPU s {peak_mib:6.0f} MiB", flush=True)
    return seconds


def _measured(work: Callable, *arguments: object) -> tuple[float, float, float]:
    started_s, started_cpu_s = time.perf_counter(), time.process_time()
    work(*arguments)
    seconds, cpu_s = time.perf_counter() - started_s, time.process_time() - started_cpu_s
    # getrusage would report the parent's peak too.
    return seconds, cpu_s, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
