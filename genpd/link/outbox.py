"""Announcements and signals that wait for the link. Only what is recent and not superseded is kept."""

import math
from collections.abc import Mapping

import numpy as np

from genpd.agents.messages import subject_of
from genpd.core.signals import Series, SignalLog, Signals
from genpd.link.messages import MAX_SAMPLES, Announcement, pack_announcement, pack_signals

PATIENCE_S = 1.0  # anything older would only delay fresher news
SIGNAL_SHARE = 0.1  # of the link's rate
BATCH_BYTES = 250  # a typical batch, with its headers
MIN_BATCH_S, MAX_BATCH_S = 0.01, 0.25
SLOW_SAMPLES = 4  # of each signal in a batch, once batches are as far apart as `SLOW_BATCH_S`
SLOW_BATCH_S = 0.05


class Outbox:
    """Gives out datagrams, the most urgent first. Its owner does the locking."""

    def __init__(self) -> None:
        self._announcements: dict[tuple[int, int], tuple[float, Announcement]] = {}
        self._signals: SignalLog | None = None
        self._batched_s = -math.inf

    def announce(self, announcement: Announcement) -> None:
        """Queue a trigger's message, in the place of any about the same object."""
        track, captured_s = subject_of(announcement.message)
        self._announcements[announcement.camera, track] = captured_s, announcement

    def supersede(self, camera: int, captured_s: float) -> None:
        """Drop what a frame that is already on its way will show first."""
        self._announcements = {
            key: entry for key, entry in self._announcements.items() if key[0] != camera or entry[0] > captured_s
        }

    def push_signals(self, t_s: float, values: Mapping[str, float | None]) -> None:
        self._signals = self._signals or SignalLog()
        self._signals.push(t_s, values)

    def due_s(self, now_s: float, rate_bps: float) -> float:
        """Return when `pop` will next have something, if nothing is added."""
        self._announcements = {key: one for key, one in self._announcements.items() if now_s - one[0] < PATIENCE_S}
        if self._announcements:
            return now_s
        return self._batched_s + _batch_interval_s(rate_bps) if self._signals else math.inf

    def pop(self, now_s: float, rate_bps: float) -> bytes | None:
        """Return what is due; None if those were signals that have grown too old."""
        if self._announcements:
            return pack_announcement(self._announcements.pop(next(iter(self._announcements)))[1])
        assert self._signals
        signals = self._signals.until(math.inf).between(now_s - PATIENCE_S, now_s + PATIENCE_S)
        self._signals, self._batched_s = None, now_s
        count = SLOW_SAMPLES if _batch_interval_s(rate_bps) >= SLOW_BATCH_S else MAX_SAMPLES
        thinned = Signals({name: _thinned(series, count) for name, series in signals.items()})
        return pack_signals(thinned) if thinned else None


def _batch_interval_s(rate_bps: float) -> float:
    return min(max(8 * BATCH_BYTES / (SIGNAL_SHARE * rate_bps), MIN_BATCH_S), MAX_BATCH_S)


def _thinned(series: Series, count: int) -> Series:
    """Average neighbours down to `count` samples, which keeps a rate's integral."""
    if len(series.values) <= count:
        return series
    return Series(*(np.array([part.mean() for part in np.array_split(column, count)]) for column in series))
