"""The time that a modelled network runs in: virtual, which its caller advances, or real, on a thread."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

from genpd.display.executors import EventClock, Executor, Outcome, VirtualExecutor
from genpd.teleop.ends import Task, on_threads

#: The seconds to charge for a task's job, from its outcome and the seconds measured.
Cost = Callable[[Task, Outcome, float], float]


class Clock(Protocol):
    """Tells the time, and runs things at their time, one at a time and in the order given."""

    def now_s(self) -> float: ...

    def call_at(self, t_s: float, action: Callable[[], None]) -> None: ...

    def executor(self, task: Task) -> Executor:
        """Return somewhere for an end to run a task, on this clock."""


class VirtualClock(EventClock):
    """Virtual time, in which the ends' jobs take what they are charged.

    Attributes:
        cost_s: What jobs are charged; at first nothing.
    """

    def __init__(self, start_s: float = 0.0) -> None:
        super().__init__(start_s)
        self.cost_s: Cost = lambda task, outcome, measured_s: 0.0

    def executor(self, task: Task) -> Executor:
        return VirtualExecutor(lambda outcome, measured_s: self.cost_s(task, outcome, measured_s), clock=self)


class RealClock:
    """`time.monotonic`, with a thread of its own until `close`."""

    now_s = staticmethod(time.monotonic)
    executor = staticmethod(on_threads)

    def __init__(self) -> None:
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="genpd-network", daemon=True)
        self._thread.start()

    def call_at(self, t_s: float, action: Callable[[], None]) -> None:
        if t_s < math.inf:
            with self._changed:
                heapq.heappush(self._due, (max(t_s, self.now_s()), next(self._order), action))
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        self._due.clear()

    def _run(self) -> None:
        while True:
            with self._changed:
                while not self._is_closed and not (self._due and self._due[0][0] <= self.now_s()):
                    self._changed.wait(self._due[0][0] - self.now_s() if self._due else None)
                if self._is_closed:
                    return
                _, _, action = heapq.heappop(self._due)
            action()
