"""On the vehicle: send up to four cameras, and signals, to `genpd receive`."""

import argparse
from importlib import import_module
from typing import TYPE_CHECKING

from genpd.cli.arguments import add_device, parsed_by, refuse_other_options, resolution
from genpd.cli.process import short_collections, until_stopped
from genpd.cli.stream_arguments import SCENE_SECONDS, add_latency_argument, add_link_arguments, latency_s
from genpd.core.errors import InputError
from genpd.teleop.address import format_address, parse_address

if TYPE_CHECKING:
    from genpd.agents.detection import Detector
    from genpd.sources.feed import Feed

RECORDING_FPS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    source_help = "a camera (0, camera:NAME), rtsp://..., udp://..., a recording, which loops, or synthetic"
    add("sources", nargs="+", metavar="SOURCE", help=source_help)
    add("--to", type=parsed_by(parse_address), required=True, metavar="HOST:PORT", help="where `genpd receive` listens")
    add_link_arguments(parser, "vehicle", "speed_mps, yaw_rate_rps and so on")
    add("--detector", metavar="D", help="announce new road users: yolo, detr, or the import path of a class")
    add_device(parser)
    add_latency_argument(parser)
    add("--resolution", type=resolution, metavar="WxH", help="crop and resize each source (default: its own size)")
    parser.epilog = "Dotted options: --data.fps, --data.target_fps, --data.topic; --detector.weights; --trigger.*."


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    with until_stopped(arguments.key):
        from genpd.agents.settings import TriggerSettings
        from genpd.core.options import instantiate
        from genpd.jobs.send import Sender
        from genpd.teleop.keys import VehicleKey
        from genpd.teleop.vehicle import Vehicle

        _check(arguments)
        VehicleKey.load(arguments.key)  # before any weights are fetched
        feeds = _feeds(arguments)
        sender = Sender(feeds, arguments.signals)
        trigger = instantiate(TriggerSettings, arguments.options.get("trigger", {}), "--trigger")
        detectors = [_detector(arguments) for _ in feeds]
        with short_collections(), Vehicle(arguments.to, arguments.key, detector=detectors, trigger=trigger) as vehicle:
            names = ", ".join(feed.name for feed in feeds)
            print(f"Sending {names} to {format_address(arguments.to)} (Ctrl+C stops)", flush=True)
            sender.run(vehicle)
    return 0


def _check(arguments: argparse.Namespace) -> None:
    from genpd.link.messages import MAX_CAMERAS

    if len(arguments.sources) > MAX_CAMERAS:
        raise InputError(f"A link carries at most {MAX_CAMERAS} cameras, not {len(arguments.sources)}.")
    refuse_other_options(arguments, ["data", "detector", "trigger"])
    for prefix, options in arguments.options.items():
        if prefix != "data" and arguments.detector is None:
            option = f"--{prefix}.{next(iter(options))}"
            raise InputError(f"{option} does nothing without a detector. Name one with --detector.")


def _feeds(arguments: argparse.Namespace) -> list["Feed"]:
    """Open the sources. Each `synthetic` is another street."""
    from genpd.core.options import instantiate
    from genpd.sources import DataSettings
    from genpd.sources.discover import SYNTHETIC
    from genpd.sources.opening import open_feed

    feeds = []
    for number, source in enumerate(arguments.sources):
        defaults = {"scene_seconds": SCENE_SECONDS} if source == SYNTHETIC else {"target_fps": RECORDING_FPS}
        data = instantiate(
            DataSettings, defaults | {"first_scene": number} | arguments.options.get("data", {}), "--data"
        )
        feeds.append(open_feed(source, data, arguments.resolution, latency_s(arguments)))
    return feeds


def _detector(arguments: argparse.Namespace) -> "Detector | None":
    if arguments.detector is None:
        return None
    from genpd.agents.detectors import DETECTORS, load_detector

    if arguments.detector in DETECTORS:
        import_module("torch")  # on the light install, this is the error that names the remedy
    return load_detector(arguments.detector, arguments.device, **arguments.options.get("detector", {}))
