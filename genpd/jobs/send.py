"""`genpd send`: cameras and signals into a `Vehicle`, until it is stopped."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.signals import SIGNAL_NAMES, Signals
from genpd.link.messages import MAX_FPS, MIN_FPS
from genpd.sources.drive import Drive
from genpd.sources.feed import DriveFeed, Feed
from genpd.sources.signal_table import read_signals
from genpd.teleop.signal_input import STANDARD_INPUT, LiveSignals, replay_signals
from genpd.teleop.vehicle import Vehicle, VehicleStats

logger = logging.getLogger(__name__)

SILENT_S = 2.0
POLL_S, STATUS_S = 0.25, 10.0
JOIN_S = 30.0  # Python aborts if it exits while a thread is in OpenCV, so only a hung camera is left behind


class Sender:
    """Runs each source on a thread of its own, so that one that stalls holds up no other.

    Args:
        feeds: Camera 0, 1 and so on.
        signals: A path or `-`. If the first feed is a recording, a plain file takes the place of its own signals and
            is played with it. Anything else is followed as it is written.
    """

    def __init__(self, feeds: Sequence[Feed], signals: str | None) -> None:
        self._feeds = feeds
        self._drive = feeds[0].drive if isinstance(feeds[0], DriveFeed) else None
        self._table: Signals | None = None
        self._live: LiveSignals | None = None
        if signals is None:
            if self._drive:
                self._drive.signals_between(0, 0)  # so that a malformed log is refused now
        elif self._drive and signals != STANDARD_INPUT and Path(signals).expanduser().is_file():
            self._table = _read_table(Path(signals).expanduser(), self._drive)
        else:
            self._live = LiveSignals(signals)
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._rates = [MIN_FPS] * len(feeds)
        self._has_worked = [False] * len(feeds)
        self._failures = queue.SimpleQueue[tuple[int, Exception]]()

    def run(self, vehicle: Vehicle) -> None:
        """Send until interrupted.

        Raises:
            InputError: If a source can never be read, or the last one fails.
        """
        for number in range(len(self._feeds)):
            self._threads.append(_start(partial(self._film, vehicle, number)))
        if self._live:
            _start(partial(self._live.follow, vehicle.push_signals, self._stop))
        try:
            self._watch(vehicle)
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join(JOIN_S)

    def _film(self, vehicle: Vehicle, number: int) -> None:
        feed, noted = self._feeds[number], set[str]()
        try:
            for captured in feed.frames(self._stop):
                for note in set(feed.notes) - noted:
                    logger.warning("%s: %s", feed.name, note)
                    noted.add(note)
                if number == 0 and not self._has_worked[0]:
                    self._replay_signals(vehicle, captured.time_s)
                self._rates[number] = min(captured.fps, MAX_FPS)
                vehicle.fps = max(MIN_FPS, *self._rates)
                vehicle.push(captured.pixels, captured.time_s, number, captured.is_delay_known)
                self._has_worked[number] = True
        except Exception as error:
            self._failures.put((number, error))

    def _replay_signals(self, vehicle: Vehicle, started_s: float) -> None:
        if self._drive and not self._live:
            replay = partial(replay_signals, self._drive, self._table, started_s, vehicle.push_signals, self._stop)
            self._threads.append(_start(replay))

    def _watch(self, vehicle: Vehicle) -> None:
        working, status = len(self._feeds), _Status(vehicle.stats())
        while True:
            try:
                number, error = self._failures.get(timeout=POLL_S)
            except queue.Empty:
                status.update(vehicle.stats())
                continue
            working -= 1
            if not (working and self._has_worked[number]):
                raise error
            logger.warning("Camera %d has failed, and the others go on: %s", number, error)


class _Status:
    """Says when the operator falls silent or answers again, and now and then how much is being sent."""

    def __init__(self, stats: VehicleStats) -> None:
        self._last, self._last_s, self._is_silent = stats, time.monotonic(), False

    def update(self, stats: VehicleStats) -> None:
        elapsed_s, is_silent = time.monotonic() - self._last_s, stats.silent_s > SILENT_S
        if is_silent == self._is_silent and elapsed_s < STATUS_S:
            return
        if is_silent and not self._is_silent:
            if math.isinf(stats.silent_s) and elapsed_s < SILENT_S:
                return
            logger.warning("No answer from the operator. Still trying.")
        elif not is_silent and self._is_silent:
            logger.info("The operator answers.")
        elif not is_silent:
            fps = (stats.frames - self._last.frames) / elapsed_s
            mbps = 8e-6 * (stats.frame_bytes - self._last.frame_bytes) / elapsed_s
            logger.info("%.1f frames a second, %.2f Mbps, round trip %.0f ms", fps, mbps, 1000 * stats.round_trip_s)
        self._last, self._last_s, self._is_silent = stats, time.monotonic(), is_silent


def _read_table(path: Path, drive: Drive) -> Signals:
    table = read_signals(path)
    if not table:
        raise InputError(f"{path} has no signals. It needs time_s and any of {', '.join(SIGNAL_NAMES)}.")
    first_s, last_s = drive.times_s[[0, -1]]
    if not table.between(first_s - 1 / drive.fps, last_s):
        raise InputError(f"{path} has no row from {first_s:.1f} to {last_s:.1f} s. Count time_s from the first frame.")
    return table


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="genpd-source", daemon=True)
    thread.start()
    return thread
