"""Watch a camera, a stream or a file in a browser: delayed beside predicted."""

import argparse

from genpd.cli.process import short_collections
from genpd.cli.stream_arguments import (
    SCENE_SECONDS,
    add_display_arguments,
    add_latency_argument,
    add_page_arguments,
    latency_s,
    read_display_arguments,
    read_trace_argument,
)
from genpd.core.errors import InputError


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
