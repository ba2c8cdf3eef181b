"""Watch a camera, a stream or a file in a browser: delayed beside predicted."""

import argparse
from typing import TYPE_CHECKING

from genpd.cli.arguments import whole_number
from genpd.cli.link_arguments import short_collections
from genpd.cli.predict import add_display_arguments, read_display_arguments
from genpd.core.errors import InputError, require_between

if TYPE_CHECKING:
    from genpd.simulation.traces import Trace

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8765
SCENE_SECONDS = 3600
MAX_LATENCY_MS = 60_000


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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a camera (0, camera:NAME), rtsp://..., udp://..., a recording, or synthetic")
    add("--trace", metavar="T", help="replay an uplink: a trace file or fading_5g; --trace.* say how to read a file")
    add_latency_argument(parser)
    add_page_arguments(parser)
    add_display_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.live.access import listen
    from genpd.live.preview import Preview
    from genpd.live.server import serve
    from genpd.sources.feed import DriveFeed
    from genpd.sources.opening import open_feed

    model, data, max_age_ms = read_display_arguments(arguments, "trace", scene_seconds=SCENE_SECONDS)
    feed = open_feed(arguments.source, data, arguments.resolution, latency_s(arguments))
    if isinstance(feed, DriveFeed) and arguments.latency_ms is not None:
        raise InputError("--latency-ms is for a camera or a stream. Delay a recording with --delay-ms.")
    trace = read_trace_argument(arguments)
    with (
        listen(arguments.host, arguments.port) as listener,
        Preview(feed, model.build().load(), arguments.delay_ms, trace, max_age_ms) as preview,
        short_collections(),
    ):
        print(f"Showing {feed.name} at {listener.url} (Ctrl+C stops)", flush=True)
        serve(preview, listener)
    return 0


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
