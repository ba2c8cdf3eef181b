"""Watch a camera, a stream or a file in a browser: delayed beside predicted."""

import argparse
from typing import TYPE_CHECKING

from genpd.cli.arguments import whole_number
from genpd.cli.predict import add_display_arguments, read_display_arguments
from genpd.core.errors import InputError

if TYPE_CHECKING:
    from genpd.live.uplink import Uplink

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8765
SCENE_SECONDS = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a camera (0, camera:NAME), rtsp://..., udp://..., a recording, or synthetic")
    add("--trace", metavar="T", help="replay an uplink: a trace file or fading_5g; --trace.* say how to read a file")
    port_help = f"0 for any free one (default: {DEFAULT_PORT})"
    add("--port", type=whole_number(0), default=DEFAULT_PORT, metavar="P", help=port_help)
    add("--host", default=DEFAULT_HOST, help=f"the address to listen on (default: {DEFAULT_HOST}, this machine only)")
    add_display_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.core.progress import say
    from genpd.live import access
    from genpd.live.pipeline import Pipeline
    from genpd.live.server import Server
    from genpd.sources.opening import open_feed

    model, data, max_age_ms = read_display_arguments(arguments, "trace", scene_seconds=SCENE_SECONDS)
    feed = open_feed(arguments.source, data, arguments.resolution)
    uplink = _uplink(arguments)
    with access.listen(arguments.host, arguments.port) as listener:
        pipeline = Pipeline(feed, uplink, model.build().load(), max_age_ms)
        if not access.is_private(listener):
            say("The page has no password: whoever can reach this port can watch the source and work the controls.")
        print(f"Showing {feed.name} at {access.page_url(listener)} (Ctrl+C stops)", flush=True)
        Server(pipeline, listener, arguments.host).run()
    return 0


def _uplink(arguments: argparse.Namespace) -> "Uplink":
    from genpd.core.options import instantiate
    from genpd.core.progress import say
    from genpd.live.uplink import TracedUplink, Uplink
    from genpd.simulation.traces import TraceSettings, load_trace

    options = arguments.options.get("trace", {})
    if arguments.trace is None:
        if options:
            raise InputError(f"--trace.{next(iter(options))} says how to read a trace. Name one with --trace.")
        return Uplink(arguments.delay_ms)
    trace = load_trace(arguments.trace, instantiate(TraceSettings, options, "--trace"))
    for note in trace.notes:
        say(note)
    return TracedUplink(arguments.delay_ms, trace)
