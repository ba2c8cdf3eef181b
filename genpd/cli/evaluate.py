"""Score predictors on footage: error, speed and memory."""

import argparse
import re

from genpd.cli.arguments import add_model
from genpd.cli.process import quick_imports
from genpd.cli.run_arguments import add_scoring_arguments, request_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_model(parser, ["persistence", "flow", "warpnet"])
    add_scoring_arguments(parser)
    add = parser.add_argument
    add("--sweep", type=_sweep, metavar="OPTION=A,B", help="score a model at several values of an option: steps=2,4,8")
    add("--save-rollouts", action="store_true", help="keep every clip's real and predicted frames as PNG files")
    signals_help = "also score each model that uses signals with them, when measurements arrive this late"
    add("--signals", type=_milliseconds, metavar="LATE_MS", help=signals_help)
    detector_help = "count the road users erased in recordings, with yolo, detr or the import path of a class"
    add("--detector", metavar="D", help=detector_help)
    parser.epilog = (
        "Dotted options: --model.weights PATH or --model.steps 4 go to every model that has them, and --wan_i2v.steps"
        " 4 to one; --data.fps, --data.context, --data.horizon, --data.topic, --data.split;"
        " --metrics.fvd_weights; --detector.weights."
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    with quick_imports():
        from genpd.jobs.evaluate import Evaluation, Protocol

    protocol = Protocol(
        arguments.clips,
        arguments.metrics,
        arguments.sweep,
        arguments.save_rollouts,
        arguments.signals,
        arguments.detector,
    )
    return Evaluation(request_from(arguments), protocol).run()


def _milliseconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time in milliseconds, such as 40")
    return float(text)


def _sweep(text: str) -> tuple[str, list[str]]:
    option, _, values = text.partition("=")
    if not option or not all(values.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not OPTION=A,B, such as steps=2,4,8")
    return option.removeprefix("model."), list(dict.fromkeys(values.split(",")))
