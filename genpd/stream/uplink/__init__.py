"""A simulated uplink: traces of its rate, the link that drains bytes at that rate, codecs and senders."""

from genpd.stream.uplink.link import Delivery, Link
from genpd.stream.uplink.trace import Trace, TraceSettings
from genpd.stream.uplink.trace_sources import load_trace

__all__ = ["Delivery", "Link", "Trace", "TraceSettings", "load_trace"]
