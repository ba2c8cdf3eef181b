"""The driving study: its settings, and tuning and driving under each display and delay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from genpd.core.errors import InputError, require_between
from genpd.core.size import Size
from genpd.display.display import MAX_AGE_MS
from genpd.link.codecs import Unchanged
from genpd.link.rate import FixedRate
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.compute import FREE, Compute
from genpd.simulation.driving.driver import Gains
from genpd.simulation.driving.gain_search import GainSearch
from genpd.simulation.driving.sensor_rig import calibrated
from genpd.simulation.driving.street import Street, choose_streets
from genpd.simulation.driving.trip import OnSample, Trip
from genpd.simulation.episode import System
from genpd.simulation.network import Network
from genpd.simulation.scenario import CONNECT_S
from genpd.simulation.traces import Trace

if TYPE_CHECKING:
    from genpd.predictors import Predictor
    from genpd.predictors.egomotion import Calibration

HOLD, PREDICT, SIGNALS = DISPLAYS = ("hold", "predict", "signals")
FPS = 10
MAX_DELAY_MS, MAX_COMMAND_MS = 3000, 500  # signals are kept for 4 s, and followed up to a lag of half a second
MAX_STREETS, MAX_SECONDS = 200, 15  # few routes run longer at one speed with no turn
GAIN_SEARCH_STREETS = 8
#: The shares of the delay that a driver may be tuned for, and where each display's search starts.
DELAY_SHARES, FIRST_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25), {HOLD: 1.0, PREDICT: 0.5, SIGNALS: 0.25}
RUNG_MS = 100  # shares that are closer than this are one candidate
CLEAR_GAIN = 0.8  # a candidate must leave less than this share of the squared error, which is 10% off the RMS
TRACE_DELAY_MS = 200  # what a trace is first taken to add


class Condition(NamedTuple):
    """A display, the video's delay, and the trace's name, which is empty on a link with no limit."""

    display: str
    delay_ms: int
    trace: str = ""


#: With no delay every display shows the real frame, so this is driven once for all.
UNDELAYED = Condition(HOLD, 0)


def displays_of(predictor: "Predictor") -> list[str]:
    """Return the displays that a predictor can serve."""
    return [name for name in DISPLAYS if name != SIGNALS or predictor.uses_signals]


@dataclass(frozen=True)
class StudySettings:
    """What is driven.

    Attributes:
        displays: Of `DISPLAYS`.
        delays_ms: The video's, on top of what a trace adds.
        command_ms: How long a command takes to reach the car.
        streets: How many are scored.
        tuning_streets: How many others each candidate for the driver's gains is tried on.
        seconds: The length of a drive.
        resolution: The camera's.
        compute: What computation costs.
        seed: Decides the streets, the noise and a generative predictor's sampling.
    """

    displays: Sequence[str]
    delays_ms: Sequence[int]
    command_ms: int
    streets: int
    tuning_streets: int
    seconds: float
    resolution: Size
    compute: Compute
    seed: int = 0

    def __post_init__(self) -> None:
        for delay_ms in self.delays_ms:
            require_between("The delay in ms", delay_ms, 0, MAX_DELAY_MS)
        require_between("The command's delay in ms", self.command_ms, 0, MAX_COMMAND_MS)
        require_between("The number of streets", self.streets, 1, MAX_STREETS)
        require_between("The number of tuning streets", self.tuning_streets, 1, MAX_STREETS)
        require_between("A drive's length in seconds", self.seconds, 1, MAX_SECONDS)
        width, height = self.resolution
        if not 0.4 * width <= height <= width or width < 96:
            raise InputError(f"At {self.resolution} the line is out of sight. Use a wide picture, such as 256x160.")


class Study:
    """Drives the conditions of one run.

    Args:
        settings: What is driven.
        predictor: For `predict` and `signals`. It must be loaded before either is driven.
        trace: The uplink's rate, which H.264 then follows. Without one, frames cross unchanged.
    """

    def __init__(self, settings: StudySettings, predictor: "Predictor | None", trace: Trace | None = None) -> None:
        self.settings, self.predictor, self.trace = settings, predictor, trace

    @property
    def conditions(self) -> list[Condition]:
        """All that must be driven, from the reference on."""
        settings, trace = self.settings, self.trace.name if self.trace else ""
        asked = [
            Condition(display, delay_ms, trace) for delay_ms in settings.delays_ms for display in settings.displays
        ]
        return [UNDELAYED, *(one for one in asked if one.delay_ms or one.trace)]

    @cached_property
    def streets(self) -> list[Street]:
        """The scored ones, the fastest first."""
        seconds = self.settings.seconds
        streets = choose_streets("test", self.settings.streets, seconds, self.settings.seed)
        return sorted(streets, key=lambda street: -abs(street.at(seconds).point - street.at(0.0).point))

    def tune(self, condition: Condition) -> tuple[Gains, list[Trip]]:
        """Return the driver's gains for a condition, and every trip that it took to choose them.

        Each candidate is the gain search's best for a share of the delay. The driver tries them through the real
        display, moving to a neighbouring share for as long as that clearly lowers the lane error.
        """
        delay_ms = condition.delay_ms + TRACE_DELAY_MS * bool(condition.trace)
        rungs_ms = {share: delay_ms - round((1 - share) * delay_ms / RUNG_MS) * RUNG_MS for share in DELAY_SHARES}
        ladder_ms = sorted({max(0, rung_ms) for rung_ms in rungs_ms.values()})
        costs, trips = dict[int, float](), list[Trip]()
        best = ladder_ms.index(max(0, rungs_ms[FIRST_SHARES[condition.display]]))
        while untried := [
            rung for rung in (best, best - 1, best + 1) if 0 <= rung < len(ladder_ms) and rung not in costs
        ]:
            gains, to_beat, total = self._gains(ladder_ms[untried[0]]), CLEAR_GAIN * costs.get(best, math.inf), 0.0
            for street in self._tuning_streets[: self.settings.tuning_streets]:
                if total <= to_beat:
                    trips.append(self.drive(condition, street, gains, max_cost=to_beat - total))
                    total += trips[-1].cost
            costs[untried[0]] = total
            best = untried[0] if total <= to_beat else best
        return self._gains(ladder_ms[best]), trips

    def drive(
        self,
        condition: Condition,
        street: Street,
        gains: Gains,
        max_cost: float = math.inf,
        on_sample: OnSample | None = None,
    ) -> Trip:
        """Drive one street. `max_cost` and `on_sample` are the `Trip`'s."""
        settings, delay_s, trace = self.settings, condition.delay_ms / 1000, self.trace if condition.trace else None
        clock = VirtualClock(-2 * delay_s - CONNECT_S)
        offset_s = np.random.default_rng(street.seed).uniform(0, trace.duration_s) if trace else 0.0
        trip = Trip(
            street,
            gains,
            settings.seconds,
            settings.resolution,
            FPS,
            delay_s,
            settings.command_ms / 1000,
            condition.display == SIGNALS,
            max_cost,
            on_sample,
        )
        return trip.drive(Network(clock, trace, delay_s, offset_s), clock, self._system(condition))

    def _system(self, condition: Condition) -> System:
        """The screen refreshes just as frames arrive, which is the best case for a held frame, and the worst else."""
        compute, is_held = self.settings.compute, condition.display == HOLD
        system = System(
            predictor=None if is_held else self.predictor,
            max_age_ms=condition.delay_ms + MAX_AGE_MS,
            seed=self.settings.seed,
            compute=replace(FREE, codec_ms=compute.codec_ms) if is_held else compute,
            calibration=self._calibration if condition.display == SIGNALS else None,
            refresh_s=condition.delay_ms % (1000 // FPS) / 1000,
        )
        if condition.trace:
            return system
        return replace(system, codec=Unchanged(), control=FixedRate(), compute=replace(system.compute, codec_ms=0))

    def _gains(self, delay_ms: int) -> Gains:
        return self._gain_search.best(delay_ms + self.settings.command_ms)

    @cached_property
    def _tuning_streets(self) -> list[Street]:
        settings = self.settings
        return choose_streets(
            "tuning", max(GAIN_SEARCH_STREETS, settings.tuning_streets), settings.seconds, settings.seed
        )

    @cached_property
    def _gain_search(self) -> GainSearch:
        return GainSearch(self._tuning_streets[:GAIN_SEARCH_STREETS], self.settings.seconds, FPS)

    @cached_property
    def _calibration(self) -> "Calibration | None":
        assert self.predictor
        return calibrated(self.predictor, self.settings.command_ms / 1000, self.settings.resolution)
