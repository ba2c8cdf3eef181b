"""How one motion of the camera follows some signals: gains, a delay and a first-order lag, learned as it goes."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from genpd.core.signals import COMMANDS
from genpd.predictors.egomotion.channels import GYRO, Channel, Motion
from genpd.predictors.egomotion.ticks import LAG_TICKS, LEAD_TICKS, TICK_S, Ticks

LAGS_S = np.arange(-LEAD_TICKS, LAG_TICKS + 1) * TICK_S
DELAYS_S, TIME_CONSTANTS_S = LAGS_S[LAGS_S < 0.505][::2], (0.0, 0.05, 0.1, 0.2)
SENSOR_LAG_S, COMMAND_LAG_S = (0.0, 0.06), (0.1, 0.12)  # what is assumed without evidence, give or take
MEMORY_S, SETTLED_S = 40.0, 1.0
INDEPENDENT_S, MAX_INDEPENDENT = 0.3, 40.0  # errors this far apart count as separate evidence, up to so many
OUTLIER_SIGMAS, NOISE_FLOOR = 4.0, 0.02
RIDGE = 1e-3  # as a share of each signal's own variance
CROSS_AXIS_PRIOR_S = 100.0  # the evidence that it takes to believe in a gyro that is mounted askew
MAX_INPUT = 1e9  # keeps the squares of a sensor's garbage finite


def _kernels() -> np.ndarray:
    pairs = product(TIME_CONSTANTS_S, DELAYS_S)
    kernels = np.array([np.exp(-np.abs(LAGS_S - delay) / (lag + 1e-4)) * (delay <= LAGS_S) for lag, delay in pairs])
    return kernels / kernels.sum(axis=1, keepdims=True)


KERNELS = _kernels()  # (candidates, lags)
KERNEL_LAGS_S = KERNELS @ LAGS_S


@dataclass(frozen=True, eq=False)
class Response:
    """A linear fit for each candidate kernel. Those that fit about equally are averaged.

    Attributes:
        channel: The signals and the motion.
        moments: (candidates, inputs + 2, inputs + 2): weighted sums of the products of the inputs, 1 and the motion.
    """

    channel: Channel
    moments: np.ndarray

    @classmethod
    def untrained(cls, channel: Channel) -> Self:
        return cls(channel, np.zeros((len(KERNELS), channel.inputs + 2, channel.inputs + 2)))

    @cached_property
    def gains(self) -> np.ndarray:
        """The motion's rate for one unit of each input, then the bias."""
        return self._likelihoods @ self._fits[0]

    @cached_property
    def lag_s(self) -> float:
        """How long the motion takes to follow the signals, on average."""
        return float(self._kernel @ LAGS_S)

    @cached_property
    def spreads(self) -> np.ndarray:
        """How much each input has varied, then 0, then how much the motion has. For travel, their sizes."""
        means = self._means[self._likelihoods.argmax()]
        return np.sqrt(np.maximum(0, means.diagonal() - (self.channel.motion != Motion.TRAVEL) * means[-2] ** 2))

    @property
    def explained(self) -> float:
        """The share of the motion so far that it fits."""
        return float(1 - (self._fits[1].min() + 1e-12) / (self.spreads[-1] ** 2 + 1e-12))

    def predict(self, ticks: Ticks) -> np.ndarray:
        """Return the motion's rate at each tick."""
        return np.convolve(self.gains[:-1] @ ticks.inputs(self.channel), self._kernel, "valid") + self.gains[-1]

    def learned(self, ticks: Ticks, rate: float, duration_s: float) -> Self:
        """Return the response after seeing the motion's mean `rate` over the ticks."""
        inputs = ticks.inputs(self.channel).clip(-MAX_INPUT, MAX_INPUT)
        count = inputs.shape[1] - len(LAGS_S) + 1
        by_lag = np.array([np.convolve(one, np.full(count, 1 / count), "valid")[::-1] for one in inputs])
        rows = np.column_stack([KERNELS @ by_lag.T, np.tile([1.0, rate], (len(KERNELS), 1))])
        weights, forgotten = np.full(len(rows), duration_s), 0.0
        if self._seconds > SETTLED_S:
            coefficients, variances = self._fits
            mean, power = self._means[0, -1, -2:]
            # An outlier, in the pictures or in a signal, weighs no more than a large ordinary sample.
            errors = (coefficients * rows[:, :-1]).sum(axis=1) - rate
            weights /= np.maximum(1, errors**2 / (OUTLIER_SIGMAS**2 * (variances.min() + NOISE_FLOOR * power) + 1e-6))
            # Only news makes it forget, so that a long straight road erases nothing.
            forgotten = duration_s / MEMORY_S * min(1.0, (rate - mean) ** 2 / (abs(power - mean**2) + 1e-12))
        products = rows[:, :, None] * rows[:, None] * weights[:, None, None]
        return replace(self, moments=self.moments * (1 - forgotten) + products)

    @property
    def _seconds(self) -> float:
        return float(self.moments[:, -2, -2].max())

    @cached_property
    def _means(self) -> np.ndarray:
        return self.moments / np.maximum(self.moments[:, -2:-1, -2:-1], 1e-12)

    @cached_property
    def _fits(self) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's gains and bias, (candidates, inputs + 1), and the variance that it leaves."""
        centres = self._means[:, -2] * self.channel.has_bias
        covariance = self._means - centres[:, None] * centres[:, :, None]
        inputs, shared, variance = covariance[:, :-2, :-2], covariance[:, :-2, -1], covariance[:, -1, -1]
        diagonal = np.eye(self.channel.inputs)

        def solve(ridge: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
            # The second term keeps rounding from giving a gain to a signal that never changes.
            damping = (ridge * inputs + 1e-9 * self._means[:, :-2, :-2] + 1e-30) * diagonal
            gains = np.linalg.solve(inputs + damping, shared[..., None])[..., 0]
            return gains, np.maximum(variance - (gains * shared).sum(axis=1), 0)

        gains, left = solve(RIDGE)
        if self.channel.signals == GYRO:
            doubt = CROSS_AXIS_PRIOR_S / (self._seconds + 1e-3) * left / (np.abs(variance) + 1e-12)
            gains, left = solve(RIDGE + doubt[:, None, None] * (1 - diagonal[self.channel.motion]))
        return np.column_stack([gains, centres[:, -1] - (gains * centres[:, :-2]).sum(axis=1)]), left

    @cached_property
    def _likelihoods(self) -> np.ndarray:
        left = self._fits[1] + 1e-12
        shares = (left.min() / left) ** min(MAX_INDEPENDENT, self._seconds / INDEPENDENT_S)
        usual_s, spread_s = COMMAND_LAG_S if self.channel.signals[0] in COMMANDS else SENSOR_LAG_S
        shares /= 1 + ((KERNEL_LAGS_S - usual_s) / spread_s) ** 4
        return shares / shares.sum()

    @cached_property
    def _kernel(self) -> np.ndarray:
        return self._likelihoods @ KERNELS
