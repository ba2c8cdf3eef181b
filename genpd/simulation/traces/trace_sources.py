"""What `--trace` takes: a generated trace, or a file."""

from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.simulation.traces.trace import OUTAGE_MBPS, Trace, TraceSettings
from genpd.simulation.traces.trace_file import read_trace

FADING_5G = "fading_5g"
PAPER_GAP = "paper_gap"
FADING_STEP_S = 0.1
FADING_CYCLES = 60
#: A fade, in order: the median rate of each stage in Mbps, and its median length in seconds.
FADE = ((30.0, 2.0), (2.5, 0.7), (0.55, 0.4), (0.15, 1.0), (0.03, 0.2), (0.0, 0.4), (0.15, 0.3))


def load_trace(source: str, settings: TraceSettings | None = None) -> Trace:
    """Return `fading_5g`, the 5 Mbps link of `paper_gap`, or the trace in a file."""
    if source == FADING_5G:
        return _fading_5g()
    if source == PAPER_GAP:
        return Trace.constant(PAPER_GAP, OUTAGE_MBPS)
    path = Path(source).expanduser()
    if not path.is_file():
        found = "a folder" if path.is_dir() else "not a file"
        raise InputError(f"The trace {source!r} is {found}. Give trace files, {FADING_5G} or {PAPER_GAP}.")
    return read_trace(path, settings or TraceSettings())


def _fading_5g() -> Trace:
    """A fast link that fades every few seconds, to a random depth. It is always the same."""
    random = np.random.default_rng(5)
    rates: list[float] = []
    for _ in range(FADING_CYCLES):
        depth = random.choice([4, len(FADE)], p=[0.4, 0.6])
        for rate_mbps, length_s in FADE[:depth]:
            steps = max(1, round(length_s * random.lognormal(0, 0.6) / FADING_STEP_S))
            rates += list(rate_mbps * random.lognormal(0, 0.3) * random.lognormal(0, 0.2, steps))
    return Trace(FADING_5G, FADING_STEP_S, np.round(rates, 3))
