"""Replay drives over a failing uplink, and compare what the operator sees under each strategy."""

import argparse

from genpd.cli.arguments import Gather, add_max_age, add_model, whole_number
from genpd.cli.process import quick_imports
from genpd.cli.run_arguments import add_compute, add_scoring_arguments, request_from

DEFAULT_OFFSETS = 2
DEFAULT_CLIP_SECONDS = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    trace_help = "trace files, paper_gap, or fading_5g (generated; the default)"
    add("--trace", nargs="+", action=Gather, default=["fading_5g"], metavar="T", help=trace_help)
    strategy_help = (
        "hold, predict, agents, adaptive, adaptive_predict, adaptive_agents (together the default), agents_paper"
    )
    add("--strategy", nargs="+", action=Gather, default=[], metavar="S", help=strategy_help)
    add(
        "--detector",
        default="masks",
        metavar="NAME",
        help="yolo, detr, a class's import path, or masks (the built-in scenes' true ones; the default)",
    )
    add_compute(parser, "measured")
    offsets_help = f"how many places in each trace a clip is run at (default: {DEFAULT_OFFSETS})"
    add("--offsets", type=whole_number(1), default=DEFAULT_OFFSETS, metavar="N", help=offsets_help)
    seconds_help = f"longer drives are cut into clips of this length (default: {DEFAULT_CLIP_SECONDS})"
    add("--clip-seconds", type=whole_number(1), default=DEFAULT_CLIP_SECONDS, metavar="S", help=seconds_help)
    add_max_age(parser)
    add(
        "--signals",
        dest="send_signals",
        action="store_true",
        help="send the drives' signals over the link, to models that use them",
    )
    add("--save-videos", action="store_true", help="keep the side-by-side video of every clip at every offset")
    add_model(parser, ["warpnet"])
    add_scoring_arguments(parser)
    parser.epilog = (
        "Dotted options: --link.delay_ms, --link.loss; --trace.rate_column, --trace.rate_unit, --trace.trim; "
        "--compute.detect_ms; --trigger.*, --detector.*, --inpainting.*, --model.*, --data.*."
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    with quick_imports():
        from genpd.jobs.simulate import Simulation

    flags = (
        "trace",
        "detector",
        "compute",
        "send_signals",
        "offsets",
        "clips",
        "clip_seconds",
        "max_age_ms",
        "metrics",
        "save_videos",
    )
    return Simulation(
        request_from(arguments), arguments.strategy, **{name: getattr(arguments, name) for name in flags}
    ).run()
