"""Find the delay at which a model driver still keeps its lane with each display, or drive yourself with --play."""

import argparse

from genpd.cli.arguments import Gather, add_model, whole_number
from genpd.cli.process import quick_imports, short_collections
from genpd.cli.run_arguments import add_compute, add_job_arguments, request_from
from genpd.cli.stream_arguments import add_page_arguments, read_trace_argument
from genpd.core.errors import InputError, require_between

DISPLAYS = ("hold", "predict", "signals")
DEFAULT_DELAYS_MS, PLAY_DELAY_MS = [0, 100, 200, 400, 800], 600
#: The study's whole-number options: each one's default, and what it is.
STUDY_OPTIONS = {
    "streets": (5, "how many streets are scored"),
    "tuning_streets": (1, "on how many others each candidate for the driver's gains is tried"),
    "seconds": (6, "the length of a drive, up to 15"),
}
DEFAULT_COMMAND_MS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("--play", action="store_true", help="serve the street to a browser, to steer with the arrow keys or a gamepad")
    delays = " ".join(map(str, DEFAULT_DELAYS_MS))
    delay_help = f"the video's delays, on top of a trace's (default: {delays}; 0 with --trace; {PLAY_DELAY_MS} to play)"
    add("--delay-ms", type=whole_number(0), nargs="+", action=Gather, default=[], metavar="MS", help=delay_help)
    display_help = "hold: the newest frame; predict: from pictures alone; signals: with the car's and the wheel's too"
    add("--display", choices=DISPLAYS, nargs="+", action=Gather, default=[], metavar="D", help=display_help)
    add("--trace", metavar="T", help="send H.264 over an uplink: a trace file or fading_5g (default: no limit)")
    command_help = f"how long a command takes to reach the car (default: {DEFAULT_COMMAND_MS})"
    add("--command-ms", type=whole_number(0), default=DEFAULT_COMMAND_MS, metavar="MS", help=command_help)
    for name, (default, text) in STUDY_OPTIONS.items():
        add(f"--{name}".replace("_", "-"), type=whole_number(1), metavar="N", help=f"{text} (default: {default})")
    add_compute(parser, None)
    add_model(parser, ["warpnet"], is_single=True)
    add_job_arguments(parser, is_single_size=True)
    add_page_arguments(parser)
    parser.set_defaults(data=["synthetic"])
    parser.epilog = "Dotted options: --model.*; --trace.rate_column, --trace.rate_unit; --compute.predict_ms."


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.simulation.driving.study import MAX_COMMAND_MS, MAX_DELAY_MS

    for delay_ms in arguments.delay_ms:
        require_between("--delay-ms", delay_ms, 0, MAX_DELAY_MS)
    require_between("--command-ms", arguments.command_ms, 0, MAX_COMMAND_MS)
    return _play(arguments) if arguments.play else _study(arguments)


def _study(arguments: argparse.Namespace) -> int:
    with quick_imports():
        from genpd.jobs.drive import DrivingStudy

    trace = read_trace_argument(arguments)
    return DrivingStudy(
        request_from(arguments),
        arguments.display,
        arguments.delay_ms or ([0] if trace else DEFAULT_DELAYS_MS),
        trace,
        arguments.compute or "measured",
        command_ms=arguments.command_ms,
        **{name: getattr(arguments, name) or default for name, (default, _) in STUDY_OPTIONS.items()},
    ).run()


def _play(arguments: argparse.Namespace) -> int:
    from genpd.jobs.request import FAST_SIZE
    from genpd.live.access import listen
    from genpd.live.game import Game, GameSettings
    from genpd.live.server import serve

    for name in (*STUDY_OPTIONS, "compute", "out", "devices", "wandb", "wandb_name", "wandb_tags"):
        if getattr(arguments, name):
            raise InputError(f"--{name.replace('_', '-')} is for the study. Drop it, or drop --play.")
    if len(arguments.delay_ms) > 1:
        raise InputError("--play starts from one --delay-ms, which the page then changes.")
    request = request_from(arguments)
    (model,) = request.find_models(["trace"])
    settings = GameSettings(
        display=next(iter(arguments.display), "hold"),
        delay_ms=next(iter(arguments.delay_ms), PLAY_DELAY_MS),
        command_ms=arguments.command_ms,
        size=next(iter(request.sizes), FAST_SIZE),
        trace=read_trace_argument(arguments),
        seed=request.seed,
    )
    with (
        listen(arguments.host, arguments.port) as listener,
        short_collections(),
        Game(model.build().load(request.device), settings) as game,
    ):
        print(f"Drive at {listener.url} (Ctrl+C stops)", flush=True)
        serve(game, listener)
    return 0
