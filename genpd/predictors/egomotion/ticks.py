"""Signals resampled onto even ticks."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from genpd.core.signals import COMMANDS, Series
from genpd.predictors.egomotion.channels import Channel

TICK_S = 0.01
# A signal may be stamped up to LEAD_TICKS after the motion that it tells of, and act up to LAG_TICKS before it.
LEAD_TICKS, LAG_TICKS = 20, 90


class Ticks:
    """Series at the middles of `count` ticks from `start_s`, with `LAG_TICKS` before them and `LEAD_TICKS` after."""

    def __init__(self, series: Mapping[str, Series], start_s: float, count: int) -> None:
        self._series = series
        self._times_s = np.arange(0.5 - LAG_TICKS, count + LEAD_TICKS) * TICK_S + start_s
        self._inputs: dict[tuple[str, ...], np.ndarray] = {}

    @classmethod
    def between(cls, series: Mapping[str, Series], start_s: float, end_s: float) -> Self:
        count = max(1, round((end_s - start_s) / TICK_S))
        return cls(series, (start_s + end_s - count * TICK_S) / 2, count)

    def inputs(self, channel: Channel) -> np.ndarray:
        """Return a channel's inputs, (inputs, ticks)."""
        names = (*channel.signals, channel.pace) if channel.pace else channel.signals
        if names not in self._inputs:
            self._inputs[names] = rows = np.zeros((len(names), len(self._times_s)))
            for row, name in enumerate(names):
                if name in self._series:
                    rows[row] = self._resampled(name)
            if channel.pace:
                rows[:-1] *= rows[-1]
        return self._inputs[names]

    def _resampled(self, name: str) -> np.ndarray:
        times_s, values = self._series[name]
        if name in COMMANDS:  # a command stands until the next
            return values[times_s[1:].searchsorted(self._times_s, "right")]
        return np.interp(self._times_s, times_s, values)
