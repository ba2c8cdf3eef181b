"""How well a response has been foretelling the pictures, and so how far it is trusted."""

import math
from typing import NamedTuple, Self

import numpy as np

# Its sums fade over MEMORY_S of ordinary checks: up to MAX_HASTE times faster on a surprise, and slower on a dull
# road. They also remember no more than PATIENCE of their age, since a young response makes mistakes that it outgrows.
MEMORY_S, MAX_HASTE, PATIENCE = 15.0, 5.0, 0.3
MAX_ERROR = 2.0  # a wild prediction costs no more than this many times the motion's spread
MIN_AGE_S = 0.5
USELESS, USEFUL = 0.15, 0.5  # shares of the motion's variance that a response explains
HINDSIGHT_DISCOUNT, TRAVEL_DISCOUNT = 2.0, 6.0  # multiply the share left unexplained
PRIOR_S, PRIOR_PERSISTENCE = 1.0, 0.5
ROUNDING_UP = 1.15  # so that a sound signal is followed in full, and a stop is a stop


class Outcome(NamedTuple):
    """Mean rates of one motion over a stretch of time that has since been seen.

    Attributes:
        seen: What the pictures showed.
        by_pictures: What was foretold from the earlier pictures alone.
        by_signals: What the response, as it was before that stretch, made of its signals.
        offset: By how much the pictures exceeded the response just before it.
    """

    seen: float
    by_pictures: float
    by_signals: float
    offset: float


class Skill(NamedTuple):
    """Fading sums over checks, each weighted by the seconds that it stands for.

    The *change* is what the signals would have added to the pictures' own forecast, and the *need* is what it lacked.
    """

    age_s: float = 0.0
    seconds: float = 0.0
    seen: float = 0.0
    seen_squared: float = 0.0
    error_squared: float = 0.0
    offset_squared: float = 0.0
    offset_by_error: float = 0.0
    change_squared: float = 0.0
    change_by_need: float = 0.0
    need_squared: float = 0.0

    @property
    def persistence(self) -> float:
        """The share of a present offset between pictures and response that lasts."""
        return self._slope(self.offset_by_error, self.offset_squared, self.error_squared, PRIOR_PERSISTENCE)

    def trust(self, fitted: float, is_travel: bool) -> float:
        """Return how much, from 0 to 1, of the change that the signals ask for is to be made.

        Args:
            fitted: The share of the motion that the response explains in hindsight, which flatters it.
            is_travel: Whether explaining the motion's mean counts, as a steady speed must. The bar is then higher.
        """
        if self.age_s < MIN_AGE_S:
            return 0.0
        variance = self.seen_squared if is_travel else self.seen_squared - self.seen**2 / self.seconds
        unexplained = self.error_squared / max(variance, 1e-12), HINDSIGHT_DISCOUNT * (1 - fitted)
        proven, likely = (_credit(1 - share * (TRAVEL_DISCOUNT if is_travel else 1)) for share in unexplained)
        slope = self._slope(self.change_by_need, self.change_squared, self.need_squared, proven)
        return min(1.0, ROUNDING_UP * max(proven, likely) * slope)

    def checked(self, outcome: Outcome, duration_s: float, is_travel: bool) -> Self:
        """Return the skill after one more check. Travel is foretold as a change, so all of its offset lasts."""
        seconds, need = self.seconds + 1e-9, outcome.seen - outcome.by_pictures
        mean = self.seen / seconds * (not is_travel)
        spread = math.sqrt(max(0.0, self.seen_squared / seconds - mean**2))
        limit = MAX_ERROR * max(spread, abs(outcome.seen - mean), abs(need))
        foretold = outcome.by_signals + (1.0 if is_travel else self.persistence) * outcome.offset
        differences = outcome.seen - outcome.by_signals, outcome.offset, foretold - outcome.by_pictures
        error, offset, change = (min(max(value, -limit), limit) for value in differences)
        terms = 1, outcome.seen, outcome.seen**2, error**2, offset**2, offset * error, change**2, change * need, need**2
        surprise = (change**2 + need**2) / ((self.change_squared + self.need_squared) / seconds + 1e-12)
        age_s = self.age_s + duration_s
        kept = math.exp(-duration_s * max(min(surprise, MAX_HASTE) / MEMORY_S, 1 / (PATIENCE * age_s)))
        return type(self)(age_s, *(np.multiply(self[1:], kept) + np.multiply(terms, duration_s)).tolist())

    def _slope(self, shared: float, power: float, noise: float, prior: float) -> float:
        """Return a regression's slope, from 0 to 1, which is `prior` until there is evidence."""
        doubt = PRIOR_S * noise / (self.seconds + 1e-9) + 1e-12
        return min(max((shared + doubt * prior) / (power + doubt), 0.0), 1.0)


def _credit(explained: float) -> float:
    return min(max((explained - USELESS) / (USEFUL - USELESS), 0.0), 1.0)
