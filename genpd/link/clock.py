"""The other end's clock, worked out from exchanges of timestamps, as NTP does.

A queue delays one direction and so biases an exchange, by at most half its round trip. The offset is therefore taken
from the quickest recent exchange and carried forward at the fitted drift.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

BUCKET_S = 2.0  # one exchange, the quickest, is kept of each such stretch
BUCKETS = 64
WANDER = 1e-4  # seconds a second by which the true drift may differ from the fitted one
TYPICAL_DRIFT = 2e-4  # a few noisy exchanges are not believed to show much more than this
JITTER_S = 5e-4  # the noise of even the quickest exchange


class _Exchange(NamedTuple):
    at_s: float
    offset_s: float
    error_s: float


class ClockSync:
    """The offset and drift of the other end's clock. It does no I/O and reads no clock.

    Attributes:
        drift: Seconds that the peer's clock gains in one of ours.
        steps: How often an exchange contradicted the estimate, because a clock was set or the peer restarted. Times
            converted before a step do not compare with those converted after it.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.reset()

    def reset(self) -> None:
        """Forget everything, as when the peer is known to have restarted."""
        self.drift = 0.0
        self._exchanges: deque[_Exchange] = deque(maxlen=BUCKETS)
        self._best = _Exchange(0.0, 0.0, math.inf)
        self._first_sent_s = self._last_received_s = -math.inf

    @property
    def known(self) -> bool:
        """Whether there has been an exchange. Until then the offset reads 0 and its error is infinite."""
        return bool(self._exchanges)

    def add(self, sent_s: float, peer_received_s: float, peer_sent_s: float, received_s: float) -> bool:
        """Take one exchange, in order of arrival: our message left and reached the peer, whose answer left and came.

        `sent_s` and `received_s` are on our clock, the other two on the peer's.

        Returns:
            False if the times are impossible or predate a step, and so were ignored.
        """
        held_s = peer_sent_s - peer_received_s
        round_trip_s = received_s - sent_s - held_s
        offset_s = ((peer_received_s - sent_s) + (peer_sent_s - received_s)) / 2
        if not (math.isfinite(round_trip_s + offset_s) and held_s >= 0 and round_trip_s >= -JITTER_S):
            return False
        set_back = received_s < self._last_received_s
        if sent_s < self._first_sent_s and not set_back:
            return False
        exchange = _Exchange((sent_s + received_s) / 2, offset_s, max(round_trip_s, 0.0) / 2 + WANDER * held_s)
        if set_back or self._contradicted_by(exchange):
            self.reset()
            self.steps += 1
            self._first_sent_s = sent_s
        self._last_received_s = received_s
        self._keep(exchange)
        return True

    def offset_s(self, now_s: float) -> float:
        """Return the peer's clock less ours, at our time `now_s`."""
        return self._best.offset_s + self.drift * (now_s - self._best.at_s)

    def error_s(self, now_s: float) -> float:
        """Return the most by which `offset_s` can be wrong, however the round trip divides between the directions."""
        return self._best.error_s + WANDER * abs(now_s - self._best.at_s)

    def to_local(self, peer_s: float) -> float:
        """Return our time when the peer's clock read `peer_s`."""
        return self._best.at_s + (peer_s - self._best.offset_s - self._best.at_s) / (1 + self.drift)

    def _contradicted_by(self, exchange: _Exchange) -> bool:
        apart_s = abs(exchange.offset_s - self.offset_s(exchange.at_s))
        return apart_s > exchange.error_s + self.error_s(exchange.at_s) + 2 * JITTER_S

    def _keep(self, exchange: _Exchange) -> None:
        if exchange.error_s <= self.error_s(exchange.at_s):
            self._best = exchange
        if self._exchanges and exchange.at_s // BUCKET_S <= self._exchanges[-1].at_s // BUCKET_S:
            self._exchanges[-1] = min(exchange, self._exchanges[-1], key=lambda kept: kept.error_s)
        else:
            self.drift = self._fit_drift()
            self._exchanges.append(exchange)

    def _fit_drift(self) -> float:
        """Fit a line by ridge regression, in which an exchange counts the less the longer it queued."""
        if len(self._exchanges) < 2:
            return 0.0
        times_s, offsets_s, errors_s = (np.array(self._exchanges) - self._exchanges[0]).T
        weights = (errors_s - errors_s.min() + JITTER_S) ** -2
        times_s -= np.average(times_s, weights=weights)
        slope = np.sum(weights * times_s * offsets_s) / (np.sum(weights * times_s**2) + TYPICAL_DRIFT**-2)
        return float(np.clip(slope, -0.5, 0.5))
