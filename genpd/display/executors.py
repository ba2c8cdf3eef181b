"""Where a display's predictions run: on a thread in real time, or at once in virtual time."""

import heapq
import itertools
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Protocol

JOIN_TIMEOUT_S = 1.0


@dataclass(frozen=True)
class Outcome:
    """A finished job.

    Attributes:
        publish: Makes its result visible; the executor calls it when the job has taken its time.
        predicted_frames: How many frames of a grid it rolled out; 0 for a forecast that is drawn on demand.
        repaired_frames: How many frames the reconditioner was given.
    """

    publish: Callable[[], None]
    predicted_frames: int = 0
    repaired_frames: int = 0


Job = Callable[[], Outcome]


class Executor(Protocol):
    """Runs jobs one at a time, in the order given, and owns the clock that they are timed on."""

    def now_s(self) -> float: ...

    def start(self, job: Job) -> None:
        """Add a job. It may be called from another job's `publish`."""

    def wait(self, timeout_s: float | None) -> bool:
        """Return once there is no job, or after `timeout_s`; True in the first case."""

    def close(self) -> None: ...


class ThreadExecutor:
    """Runs jobs on a daemon thread, so that a predictor that hangs cannot keep the program alive.

    The thread ends when the executor is closed, or when nothing refers to it any more.
    """

    now_s = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self._queue = SimpleQueue[Callable[[], None] | None]()
        self._unfinished = 0
        self._changed = threading.Condition()
        self._stop = weakref.finalize(self, self._queue.put, None)
        self._thread = threading.Thread(target=_work, args=[self._queue], name="genpd-predictor", daemon=True)
        self._thread.start()

    def start(self, job: Job) -> None:
        with self._changed:
            if self._stop.alive:
                self._unfinished += 1
                self._queue.put(lambda: self._run(job))

    def wait(self, timeout_s: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not (self._unfinished and self._stop.alive), timeout_s)

    def close(self) -> None:
        with self._changed:
            self._stop()
            self._changed.notify_all()
        if self._thread is not threading.current_thread():
            self._thread.join(JOIN_TIMEOUT_S)

    def _run(self, job: Job) -> None:
        try:
            if self._stop.alive:
                job().publish()
        finally:
            with self._changed:
                self._unfinished -= 1
                self._changed.notify_all()


def _work(queue: SimpleQueue[Callable[[], None] | None]) -> None:
    while run := queue.get():
        run()
        del run  # while it waits, the thread must keep no display alive


class EventClock:
    """Virtual time, which stands still until `run_until` is called. Its first reading is `start_s`."""

    def __init__(self, start_s: float = 0.0) -> None:
        self._now_s = start_s
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def now_s(self) -> float:
        return self._now_s

    def call_at(self, t_s: float, action: Callable[[], None]) -> None:
        if t_s < math.inf:
            heapq.heappush(self._due, (max(t_s, self._now_s), next(self._order), action))

    def run_until(self, t_s: float) -> None:
        """Do all that is due by `t_s`, and stop there."""
        while self._due and self._due[0][0] <= t_s:
            self._now_s, _, action = heapq.heappop(self._due)
            action()
        self._now_s = max(self._now_s, t_s)

    def clear(self) -> None:
        """Drop all that is yet to happen."""
        self._due.clear()


class VirtualExecutor:
    """Runs each job at once, and publishes it when a virtual clock has advanced by its cost and that of earlier jobs.

    Args:
        cost_s: Gives the seconds to charge, from the outcome and the seconds measured.
        start_s: The first reading of its own clock.
        clock: One that it shares with others instead.
    """

    def __init__(
        self, cost_s: Callable[[Outcome, float], float], start_s: float = 0.0, clock: EventClock | None = None
    ) -> None:
        self.cost_s = cost_s
        self._clock = clock or EventClock(start_s)
        self._running = deque[tuple[float, Outcome]]()

    def now_s(self) -> float:
        return self._clock.now_s()

    def start(self, job: Job) -> None:
        started_s = time.perf_counter()
        outcome = job()
        free_s = self._running[-1][0] if self._running else self.now_s()
        done_s = free_s + self.cost_s(outcome, time.perf_counter() - started_s)
        self._running.append((done_s, outcome))
        self._clock.call_at(done_s, self._publish)

    def advance(self, to_s: float) -> None:
        """Move the clock forward, publishing what finishes on the way. Call it before each push and render."""
        self._clock.run_until(to_s)

    def wait(self, timeout_s: float | None) -> bool:
        while self._running and self._running[0][0] < math.inf:
            self.advance(self._running[0][0])
        return not self._running

    def close(self) -> None:
        self._running.clear()

    def _publish(self) -> None:
        if self._running and self._running[0][0] <= self.now_s():
            self._running.popleft()[1].publish()
