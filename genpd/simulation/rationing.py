"""How a simulated vehicle's rate control departs from a real one's: a head start, and the paper's rationing."""

import math

from genpd.link.rate import FixedRate, RateControl
from genpd.simulation.network import Network
from genpd.simulation.scenario import CONDITIONING_FRAMES, PAPER_FPS, SEGMENT_FRAMES, LinkSettings, Scenario
from genpd.simulation.strategies import Strategy
from genpd.simulation.traces.trace import BIN_S, OUTAGE_MBPS


class HeadStart(RateControl):
    """A real vehicle's control, for one that was already sending before the episode began.

    It starts from the rate that the link has just had, and holds nothing back while the network is free.
    """

    def __init__(self, network: Network, start_bps: float) -> None:
        super().__init__(start_bps)
        self._network = network

    def frame_bytes(self, interval_s: float, now_s: float) -> float:
        return math.inf if self._network.is_free else super().frame_bytes(interval_s, now_s)

    def part_bytes(self) -> float:
        return math.inf if self._network.is_free else super().part_bytes()

    def wrote(self, stream: int, start: int, end: int, now_s: float) -> None:
        if not self._network.is_free:
            super().wrote(stream, start, end, now_s)


class RationedInOutages(HeadStart):
    """The paper's sender: while the link seems to be at or below 5 Mbps, it sends only two frames of each segment."""

    def wants(self, index: int) -> bool:
        return _is_conditioning(index) or self.rate_bps > OUTAGE_MBPS * 1e6


class Rationed(FixedRate):
    """Sends two frames of each segment, whatever the link does."""

    def wants(self, index: int) -> bool:
        return _is_conditioning(index)


def control_for(strategy: Strategy, scenario: Scenario, link: LinkSettings, network: Network) -> RateControl:
    """Return the rate control of one episode's vehicle."""
    if scenario.is_rationed:
        return FixedRate(_ration_bps(link)) if strategy.is_adaptive else Rationed()
    start_bps = 1e6 * scenario.trace.mean_mbps(network.offset_s - BIN_S, network.offset_s)
    return (RationedInOutages if strategy.agents == "paper" else HeadStart)(network, start_bps)


def budget_of(strategy: Strategy, scenario: Scenario, link: LinkSettings) -> str:
    """Say how much of the link a strategy may use. Only strategies with the same answer are rivals."""
    if not scenario.is_rationed:
        return "the whole link"
    if strategy.is_adaptive or scenario.codec_name(link) == "fixed":
        return f"{_ration_bps(link) / 1e6:.3g} Mbps"
    return f"{CONDITIONING_FRAMES} frames of {SEGMENT_FRAMES}"


def _ration_bps(link: LinkSettings) -> float:
    return 8 * link.frame_bytes * CONDITIONING_FRAMES / SEGMENT_FRAMES * PAPER_FPS


def _is_conditioning(index: int) -> bool:
    return index % SEGMENT_FRAMES < CONDITIONING_FRAMES
