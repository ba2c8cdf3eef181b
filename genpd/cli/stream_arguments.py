"""The flags of the commands that show or carry one stream: `predict`, `live`, `send`, `receive` and `drive`."""

import argparse
from typing import TYPE_CHECKING

from genpd.cli.arguments import add_max_age, add_model, path, resolution, whole_number
from genpd.core.errors import InputError, require_between

if TYPE_CHECKING:
    from genpd.registry import ModelSpec
    from genpd.simulation.traces import Trace
    from genpd.sources import DataSettings

DEFAULT_DELAY_MS = 300
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8765
SCENE_SECONDS = 3600  # of a built-in scene that stands in for a camera
MAX_LATENCY_MS = 60_000


def add_display_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `predict` and `live` share."""
    add_model(parser, ["warpnet"], is_single=True)
    add = parser.add_argument
    delay_help = f"the network delay to add (default: {DEFAULT_DELAY_MS})"
    add("--delay-ms", type=whole_number(0), default=DEFAULT_DELAY_MS, metavar="MS", help=delay_help)
    add_max_age(parser)
    add("--resolution", type=resolution, metavar="WxH", help="crop and resize the source (default: its own size)")
    parser.epilog = "Dotted options: --model.weights and the model's others; --data.fps."


def read_display_arguments(
    arguments: argparse.Namespace, *other_prefixes: str, **data_defaults: float
) -> tuple["ModelSpec", "DataSettings", float]:
    """Check what `add_display_arguments` parsed. Returns the model, the `--data.*` options and `max_age_ms`."""
    from genpd.display.display import MAX_AGE_MS
    from genpd.jobs.request import Request
    from genpd.live.comparison import MAX_DELAY_MS

    max_age_ms = arguments.max_age_ms or MAX_AGE_MS
    for flag, value_ms in (("--delay-ms", arguments.delay_ms), ("--max-age-ms", max_age_ms)):
        if value_ms > MAX_DELAY_MS:
            raise InputError(f"{flag} must be at most {MAX_DELAY_MS}, not {value_ms}.")
    request = Request(arguments.model, options=arguments.options)
    (model,) = request.find_models(["data", *other_prefixes])
    return model, request.data_settings("synthetic", scenes=1, **data_defaults), max_age_ms


def add_page_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--port` and `--host`, for a command that serves a page."""
    port_help = f"the page's; 0 for any free one (default: {DEFAULT_PORT})"
    parser.add_argument("--port", type=whole_number(0), default=DEFAULT_PORT, metavar="P", help=port_help)
    host_help = f"the page's address (default: {DEFAULT_HOST}, this machine only); any other needs a printed token"
    parser.add_argument("--host", default=DEFAULT_HOST, help=host_help)


def add_latency_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--latency-ms`, for a command that opens cameras."""
    text = "a camera's or a stream's own delay, as you measured it; without it or RTCP times, ages read 'at least'"
    parser.add_argument("--latency-ms", type=whole_number(0), metavar="MS", help=text)


def latency_s(arguments: argparse.Namespace) -> float | None:
    """Check what `add_latency_argument` parsed."""
    if arguments.latency_ms is None:
        return None
    require_between("--latency-ms", arguments.latency_ms, 0, MAX_LATENCY_MS)
    return arguments.latency_ms / 1000


def read_trace_argument(arguments: argparse.Namespace) -> "Trace | None":
    """Load what `--trace` names, if anything, by the `--trace.*` options."""
    from genpd.core.options import instantiate
    from genpd.core.progress import say
    from genpd.simulation.traces import TraceSettings, load_trace

    options = arguments.options.get("trace", {})
    if arguments.trace is None:
        if options:
            raise InputError(f"--trace.{next(iter(options))} says how to read a trace. Name one with --trace.")
        return None
    trace = load_trace(arguments.trace, instantiate(TraceSettings, options, "--trace"))
    for note in trace.notes:
        say(note)
    return trace


def add_link_arguments(parser: argparse.ArgumentParser, end: str, signals: str) -> None:
    """Add `--key` and `--signals`."""
    add = parser.add_argument
    add("--key", type=path, required=True, metavar=f"{end}.pem", help="this end's key, from `genpd pair`")
    add("--signals", metavar="FILE|-", help=f"a table of time_s and {signals}, read as it is written; - for input")
