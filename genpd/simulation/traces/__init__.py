"""An uplink's rate over time, generated or read from a file."""

from genpd.simulation.traces.trace import Trace, TraceSettings
from genpd.simulation.traces.trace_sources import load_trace

__all__ = ["Trace", "TraceSettings", "load_trace"]
