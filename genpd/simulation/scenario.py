"""What the uplink is like in a simulation: a trace and a base delay, or the multi-agent paper's own set-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from genpd.core.errors import require_between
from genpd.core.names import unique_names
from genpd.link.codecs import Codec, Jpeg, Unchanged
from genpd.link.messages import MAX_FRAME_BYTES
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.episode import SIMULTANEOUS_S
from genpd.simulation.network import BASE_DELAY_MS, Network
from genpd.simulation.traces import Trace, TraceSettings, load_trace
from genpd.simulation.traces.trace_sources import FADING_5G, PAPER_GAP

PAPER_FPS = 20.0
PAPER_FRAME_BYTES = 100 * 1024
SEGMENT_FRAMES = 20
CONDITIONING_FRAMES = 2
CONNECT_S = 0.5  # beyond a round trip, for which the ends have been connected when an episode starts


@dataclass(frozen=True)
class LinkSettings:
    """The `--link.*` options.

    Attributes:
        delay_ms: Added to every transmission, each way.
        codec: For strategies that code each frame alone. `fixed` passes the pixels unchanged and charges
            `frame_bytes`. By default it is the scenario's.
        quality: Of JPEG.
        frame_bytes: The size of a `fixed` frame.
        loss: The chance that a packet is lost, each way.
    """

    delay_ms: float = BASE_DELAY_MS
    codec: Literal["jpeg", "fixed"] | None = None
    quality: int = 85
    frame_bytes: int = PAPER_FRAME_BYTES
    loss: float = 0.0

    def __post_init__(self) -> None:
        limits = {"delay_ms": (0, 60_000), "quality": (1, 100), "frame_bytes": (1, MAX_FRAME_BYTES), "loss": (0, 0.5)}
        for name, (low, high) in limits.items():
            require_between(f"`link.{name}`", getattr(self, name), low, high)


@dataclass(frozen=True, eq=False)
class Scenario:
    """A trace, and the rules of an episode on it.

    Attributes:
        trace: The uplink's rate.
        is_generated: Whether genpd made the trace up.
        codec: For frames coded alone, unless `LinkSettings` says otherwise.
        replay_fps: Replay every frame at this rate, in whole segments, in place of thinning the footage.
        has_offsets: Whether it matters where in the trace an episode starts.
        is_ideal: Only frames and triggers' messages take room on the link, with no headers.
        is_rationed: Each strategy may send two frames of each segment, or as many bytes, and so needs no feedback.
        repeats_free: Repeat each episode with no compute charged, as the paper's recovery times must have been.
    """

    trace: Trace
    is_generated: bool = False
    codec: Literal["jpeg", "fixed"] = "jpeg"
    replay_fps: float | None = None
    has_offsets: bool = True
    is_ideal: bool = False
    is_rationed: bool = False
    repeats_free: bool = False

    def describe(self) -> str:
        """Return what stands for it in a run's identity."""
        return self.trace.identity

    def codec_name(self, link: LinkSettings) -> Literal["jpeg", "fixed"]:
        return link.codec or self.codec

    def intra_codec(self, link: LinkSettings) -> Codec:
        return Unchanged(link.frame_bytes) if self.codec_name(link) == "fixed" else Jpeg(link.quality)

    def open_network(self, link: LinkSettings, offset_s: float, fps: float, seed: int) -> tuple[Network, VirtualClock]:
        """Return an episode's network and its clock. The first two frames cross at once, to predict from."""
        delay_s, free_until_s = link.delay_ms / 1000, (CONDITIONING_FRAMES - 1) / fps + SIMULTANEOUS_S
        clock = VirtualClock(-2 * delay_s - CONNECT_S)
        return Network(clock, self.trace, delay_s, offset_s, link.loss, seed, self.is_ideal, free_until_s), clock


#: The scenario of the paper's tables.
PAPER = Scenario(
    load_trace(PAPER_GAP),
    is_generated=True,
    codec="fixed",
    replay_fps=PAPER_FPS,
    has_offsets=False,
    is_ideal=True,
    is_rationed=True,
    repeats_free=True,
)


def load_scenarios(sources: Sequence[str], settings: TraceSettings | None = None) -> dict[str, Scenario]:
    """Return a scenario for each trace, by name. Files that share a name are numbered, after the built-in ones."""
    scenarios = {
        source: PAPER if source == PAPER_GAP else Scenario(load_trace(source, settings), source == FADING_5G)
        for source in sources
    }
    traces = [one.trace for one in sorted(scenarios.values(), key=lambda one: not one.is_generated)]
    for trace, name in zip(traces, unique_names(trace.name for trace in traces), strict=True):
        trace.name = name
    return {scenario.trace.name: scenario for scenario in scenarios.values()}
