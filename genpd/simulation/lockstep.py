"""Strategies side by side on one clip and one stretch of a trace, a frame at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from genpd.agents.reconditioner import Reconditioner
from genpd.core.size import Size
from genpd.display.display import PredictiveDisplay, Shown
from genpd.display.executors import Executor
from genpd.predictors import Predictor
from genpd.simulation.channel import Channel, Traffic
from genpd.simulation.compute import Compute
from genpd.simulation.network import Link
from genpd.simulation.senders import AdaptiveSender, Capture, IntraSender, Sender
from genpd.simulation.station import Station
from genpd.simulation.strategies import Agents, Strategy
from genpd.simulation.traces import Trace
from genpd.simulation.traces.trace_sources import is_paper_gap

SIMULTANEOUS_S = 1e-5  # what is ready this soon after a picture is due is in time for it


@dataclass(frozen=True)
class Rig:
    """What every simulated clip has in common.

    Attributes:
        strategies: What is compared.
        predictors: Loaded, by the strategies' `model`.
        inpainting: The reconditioner of the paper's agents, if a strategy has them.
        size: The frames' size.
        delay_s: The link's base delay.
        max_age_ms: Past this age a prediction stops.
    """

    strategies: Sequence[Strategy]
    predictors: Mapping[str, Predictor]
    inpainting: Reconditioner | None
    size: Size
    delay_s: float
    max_age_ms: float


@dataclass(frozen=True)
class Announcement:
    """What one trigger said about a frame, and how long it and the detector took."""

    messages: Sequence[bytes] = ()
    seconds: float = 0.0


@dataclass(frozen=True)
class Screen:
    """One strategy's picture at one time, what its link did, and the compute charged at the operator's end."""

    shown: Shown
    traffic: Traffic
    compute_s: float

    @property
    def image(self) -> np.ndarray:
        assert self.shown.image is not None
        return self.shown.image


class Lockstep:
    """Runs each strategy over its own copy of one link. Those that would send the same bytes share a channel.

    Args:
        rig: The strategies and their parts.
        trace: The link's rate.
        offset_s: Where in the trace the clip starts.
        fps: The camera's rate.
        compute: What computation costs.
        seed: Decides a generative predictor's sampling.
    """

    def __init__(self, rig: Rig, trace: Trace, offset_s: float, fps: float, compute: Compute, seed: int) -> None:
        self.strategies = rig.strategies
        self._channels: dict[tuple[bool, Agents | None], Channel] = {}
        self._stations: dict[str, Station] = {}
        for strategy in rig.strategies:
            if (key := (strategy.is_adaptive, strategy.agents)) not in self._channels:
                link = Link(trace, offset_s, rig.delay_s)
                self._channels[key] = Channel(link, _sender(strategy, link, rig.size, fps), compute)
            open_display = partial(_display, strategy, rig, fps, seed)
            self._stations[strategy.name] = Station(open_display, compute, inpaints=strategy.agents == "paper")

    def step(self, capture: Capture, announcements: Mapping[Agents, Announcement]) -> dict[str, Screen]:
        """Take the next frame, and return what each strategy shows at the time of its capture."""
        until_s, traffic = capture.time_s + SIMULTANEOUS_S, {}
        for (is_adaptive, agents), channel in self._channels.items():
            said = announcements[agents] if agents else Announcement()
            traffic[is_adaptive, agents] = channel.step(capture, said.messages, said.seconds, until_s)
        screens = {}
        for strategy in self.strategies:
            own = traffic[strategy.is_adaptive, strategy.agents]
            shown, compute_s = self._stations[strategy.name].show(own.arrivals, capture.time_s, until_s)
            screens[strategy.name] = Screen(shown, own, compute_s)
        return screens


def _sender(strategy: Strategy, link: Link, size: Size, fps: float) -> Sender:
    if strategy.is_adaptive:
        return AdaptiveSender(link, size, fps)
    return IntraSender(link, follows_paper=strategy.agents == "paper" or is_paper_gap(link.trace))


def _display(strategy: Strategy, rig: Rig, fps: float, seed: int, executor: Executor) -> PredictiveDisplay:
    predictor = rig.predictors[strategy.model] if strategy.model else None
    reconditioner = rig.inpainting if strategy.agents == "paper" else None
    return PredictiveDisplay(predictor, fps, rig.max_age_ms, reconditioner, executor, seed)
