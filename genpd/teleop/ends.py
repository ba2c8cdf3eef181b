"""What the two ends have in common: work kept off the transport's thread, and what they refuse."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from genpd.core.errors import InputError
from genpd.display.executors import Executor, Outcome, ThreadExecutor
from genpd.link.codecs import H264, Codec
from genpd.link.messages import MAX_CAMERAS
from genpd.link.transport import Connected, Disconnected

logger = logging.getLogger(__name__)

Task = Literal["encode", "decode", "detect", "predict"]
#: Returns a new executor for one camera's task.
Executors = Callable[[Task], Executor]


def on_threads(task: Task) -> Executor:
    """Give each task a thread of its own."""
    return ThreadExecutor()


class Worker:
    """Runs one job at a time. Its result, or what it raised, is handed back under the end's lock.

    Args:
        executor: Where and on which clock.
        lock: The end's. It must be held to call `start`.
    """

    def __init__(self, executor: Executor, lock: threading.RLock) -> None:
        self.is_busy = False
        self._executor, self._lock = executor, lock
        self._is_closed = False

    def start(self, job: Callable[[], Callable[[], None]], on_error: Callable[[Exception], None]) -> None:
        """Run `job`, and then what it returns."""
        self.is_busy = True
        self._executor.start(partial(self._run, job, on_error))

    def close(self) -> None:
        """Stop, and drop the result of any job under way. The lock must not be held."""
        with self._lock:
            self._is_closed = True
        self._executor.close()

    def _run(self, job: Callable[[], Callable[[], None]], on_error: Callable[[Exception], None]) -> Outcome:
        try:
            finish = job()
        except Exception as error:
            finish = partial(on_error, error)
        return Outcome(partial(self._finish, finish, on_error))

    def _finish(self, finish: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        with self._lock:
            if self._is_closed:
                return
            self.is_busy = False
            try:
                finish()
            except InputError as error:
                on_error(error)


def log_connection(event: Connected | Disconnected) -> None:
    """Say that a real link has come or gone."""
    if isinstance(event, Disconnected):
        logger.info("Disconnected: %s", event.reason)
    elif not event.has_same_clock:
        logger.info("Connected to %s", event.peer)


class Refusals:
    """Counts what an end turned away, and logs it.

    Attributes:
        strangers: Connections that could not prove that they were the paired end.
        malformed: Messages and streams of the paired end that were malformed or too large.
        last: The latest, in words.
    """

    def __init__(self) -> None:
        self.strangers = self.malformed = 0
        self.last: str | None = None

    def stranger(self, peer: str, reason: str) -> None:
        self.strangers += 1
        self.last = f"Refused {peer}: {reason}"
        logger.warning("%s", self.last)

    def bad_input(self, error: Exception) -> None:
        self.malformed += 1
        self.last = f"Refused input from the paired end: {error}"
        if self.malformed.bit_count() == 1:  # at each doubling, so that a flood cannot fill the log
            logger.warning("%s (%d so far)", self.last, self.malformed)


def checked_camera(number: int) -> int:
    """Refuse a camera that a link cannot have."""
    if number not in range(MAX_CAMERAS):
        raise InputError(f"camera must be a whole number from 0 to {MAX_CAMERAS - 1}, not {number!r}.")
    return int(number)


def checked_for_socket(key: str | Path | None, codec: Codec) -> str | Path:
    """Return the key, or refuse what a real link cannot do without."""
    if key is None:
        raise InputError("The link is always encrypted. Pass key=, this end's file from `genpd pair`.")
    if not isinstance(codec, H264):
        raise InputError("A socket carries only H.264. Leave codec out.")
    return key
