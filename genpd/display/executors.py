"""Where a display's predictions run: on a thread in real time, or at once in virtual time."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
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
    """Runs one job at a time, and owns the clock that jobs are timed on."""

    def now_s(self) -> float: ...

    def start(self, job: Job) -> None:
        """Begin a job. It is called only when the last one has been published, perhaps from its `publish`."""

    def wait(self, timeout_s: float | None) -> bool:
        """Return once there is no job, or after `timeout_s`; True in the first case."""

    def close(self) -> None: ...


class ThreadExecutor:
    """Runs jobs on a daemon thread, so that a predictor that hangs cannot keep the program alive."""

    now_s = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self._job: Job | None = None
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="genpd-predictor", daemon=True)
        self._thread.start()

    def start(self, job: Job) -> None:
        with self._changed:
            self._job = job
            self._changed.notify_all()

    def wait(self, timeout_s: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._job is None or self._is_closed, timeout_s)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join(JOIN_TIMEOUT_S)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._job or self._is_closed)
                job = self._job
                if job is None or self._is_closed:
                    return
            job().publish()
            with self._changed:
                if self._job is job:  # publishing did not start another
                    self._job = None
                    self._changed.notify_all()


class VirtualExecutor:
    """Runs each job at once, and publishes it when a virtual clock has advanced by its cost.

    Args:
        cost_s: Gives the seconds to charge, from the outcome and the seconds measured.
        start_s: The clock's first reading.
    """

    def __init__(self, cost_s: Callable[[Outcome, float], float], start_s: float = 0.0) -> None:
        self.cost_s = cost_s
        self._now_s = start_s
        self._running: tuple[float, Outcome] | None = None

    def now_s(self) -> float:
        return self._now_s

    def start(self, job: Job) -> None:
        started_s = time.perf_counter()
        outcome = job()
        self._running = self._now_s + self.cost_s(outcome, time.perf_counter() - started_s), outcome

    def advance(self, to_s: float) -> None:
        """Move the clock forward, publishing what finishes on the way. Call it before each push and render."""
        while self._running and self._running[0] <= to_s:
            (self._now_s, outcome), self._running = self._running, None
            outcome.publish()
        self._now_s = max(self._now_s, to_s)

    def wait(self, timeout_s: float | None) -> bool:
        while self._running:
            self.advance(self._running[0])
        return True

    def close(self) -> None:
        self._running = None
