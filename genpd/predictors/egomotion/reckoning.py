"""Dead reckoning: where the signals say that the camera has got to since the newest frame.

A measured rate is used as far as its samples reach, and a command from there on.
"""

import math
from typing import NamedTuple

import numpy as np

from genpd.core.signals import Signals
from genpd.predictors.egomotion.calibration import Calibration
from genpd.predictors.egomotion.channels import CHANNELS, GYRO_CHANNELS, SEEN_TRAVEL, Motion
from genpd.predictors.egomotion.ticks import TICK_S, Ticks

MAX_TURN_RATE, MAX_TRAVEL_RATE = 4.0, 200.0  # no vehicle exceeds these, so they bound a sensor's glitch
HANDOVER_TICKS = 10  # a command's response is matched to the gyro's over these
BOUNCE_TICKS = 12  # how soon an unmeasured pitch or roll dies away
MIN_COVERAGE = 0.5  # a gyro that covers less of the time ahead than this has less say


class Course(NamedTuple):
    """The camera's way from the newest frame to a later time.

    Attributes:
        turn: Its yaw, pitch and roll.
        trust: How far each of those is to be preferred to what the pictures foretell, from 0 to 1.
        travel: The distance.
        steady_travel: The distance at the speed of the newest frame.
        drift: The travel, each part times the yaw at that moment: how far the path has bent to the left.
    """

    turn: tuple[float, ...]
    trust: tuple[float, ...]
    travel: float
    steady_travel: float
    drift: float


def reckon(calibration: Calibration, signals: Signals, origin_s: float, t_s: float) -> Course:
    """Follow the trusted `signals` from the frame at `origin_s` to `t_s`."""
    reckoner = _Reckoner(calibration, signals, origin_s, t_s)
    turns = [reckoner.yaw(), reckoner.measured_turn(Motion.PITCH), reckoner.measured_turn(Motion.ROLL)]
    steady, speeds = reckoner.speeds()
    rates = np.array([*(turn.rates for turn in turns), speeds])[:, reckoner.past :]
    tick_s = (t_s - origin_s) / rates.shape[1]
    steps = np.maximum(np.minimum(rates, _LIMITS), -_LIMITS) * tick_s
    *turn, travel = steps.sum(axis=1).tolist()
    drift = float(steps[Motion.TRAVEL] @ (steps[Motion.YAW].cumsum() - steps[Motion.YAW] / 2))
    return Course(tuple(turn), tuple(one.trust for one in turns), travel, steady * (t_s - origin_s), drift)


_LIMITS = np.array([*[[MAX_TURN_RATE]] * 3, [MAX_TRAVEL_RATE]])


class _Turn(NamedTuple):
    rates: np.ndarray
    trust: float
    measured_ticks: int


class _Reckoner:
    """Rates on ticks from the trajectory's recent step on. The first `past` of them precede the newest frame."""

    def __init__(self, calibration: Calibration, signals: Signals, origin_s: float, t_s: float) -> None:
        self.calibration = calibration
        self.origin_s = origin_s
        self.recent = calibration.trajectory.recent
        self.recent_ticks = max(1, round(self.recent.duration_s / TICK_S))
        self.past = max(1, round((origin_s - self.recent.start_s) / TICK_S))
        self.count = self.past + max(1, math.ceil((t_s - origin_s) / TICK_S - 1e-6))
        self.series = {**signals, **calibration.trajectory.series}
        self.ticks = Ticks(self.series, origin_s - self.past * TICK_S, self.count)

    def measured_turn(self, motion: Motion) -> _Turn:
        name = GYRO_CHANNELS[motion]
        if not self._is_usable(name) or (known := self._reach(name)) <= self.past:
            return _Turn(np.zeros(self.count), 0.0, self.past)
        rates = self._matched(name, slice(self.recent_ticks), self.recent.rates[motion])
        if motion != Motion.YAW and known < self.count:
            rates[known:] *= np.exp(np.arange(self.count - known) / -BOUNCE_TICKS)
        coverage = (known - self.past) / (self.count - self.past)
        return _Turn(rates, self.calibration.trust[name] * min(1.0, coverage / MIN_COVERAGE), known)

    def yaw(self) -> _Turn:
        rates, trust, known = measured = self.measured_turn(Motion.YAW)
        name = next(filter(self._is_usable, self.calibration.steering_channels), None)
        if name is None or known == self.count:
            return measured
        share = self.calibration.trust[name]
        if known == self.past:
            return _Turn(self._matched(name, slice(self.recent_ticks), self.recent.rates[Motion.YAW]), share, known)
        seam = slice(max(0, known - HANDOVER_TICKS), known)
        rates[known:] += share * (self._matched(name, seam, _mean(rates[seam])) - rates)[known:]
        return _Turn(rates, max(trust, share), known)

    def speeds(self) -> tuple[float, np.ndarray]:
        """Return the rate of travel at the newest frame, and at each tick."""
        trust, known = self.calibration.trust, self.past
        if self._is_usable("speed"):
            measured, known = self._predicted("speed"), max(known, self._reach("speed"))
            steady = min(max(_mean(measured[: self.past]), -MAX_TRAVEL_RATE), MAX_TRAVEL_RATE)
            speeds = steady + trust["speed"] * (measured - steady)
        else:
            steady = float(self.series[SEEN_TRAVEL].values[-1])
            speeds = np.full(self.count, steady)
        if known < self.count and self._is_usable("pedals"):
            pushed = speeds[known:] + trust["pedals"] * TICK_S * self._predicted("pedals")[known:].cumsum()
            speeds[known:] = np.maximum(pushed, min(0.0, speeds[known - 1]))  # a brake stops, and does not reverse
        return steady, speeds

    def _is_usable(self, name: str) -> bool:
        return name in self.calibration.trust and CHANNELS[name].is_fed(self.series, self.origin_s)

    def _predicted(self, name: str) -> np.ndarray:
        return self.calibration.fits[name].response.predict(self.ticks)

    def _matched(self, name: str, ticks: slice, seen_rate: float) -> np.ndarray:
        """Predict, and carry on as much of the offset from a known rate as has been found to last."""
        rates = self._predicted(name)
        rates += self.calibration.fits[name].skill.persistence * (seen_rate - _mean(rates[ticks]))
        return rates

    def _reach(self, name: str) -> int:
        """Return how many ticks a sensor's samples tell of."""
        last_s = max(self.series[signal].times_s[-1] for signal in CHANNELS[name].signals if signal in self.series)
        ahead_s = last_s + self.calibration.fits[name].response.lag_s - self.origin_s
        return min(self.count, self.past + round(ahead_s / TICK_S) + 1)


def _mean(values: np.ndarray) -> float:
    return sum(values.tolist()) / len(values)  # quicker than NumPy for so few
