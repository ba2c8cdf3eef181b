"""Write a video as an operator would see it: delayed, predicted and true, side by side."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from genpd.cli.arguments import add_model, resolution, whole_number
from genpd.core.errors import InputError, OutputExistsError

if TYPE_CHECKING:
    from genpd.registry import ModelSpec
    from genpd.sources import DataSettings

DEFAULT_DELAY_MS = 300


def add_display_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `predict` and `live` share."""
    add_model(parser, ["warpnet"], is_single=True)
    add = parser.add_argument
    delay_help = f"the network delay to add (default: {DEFAULT_DELAY_MS})"
    add("--delay-ms", type=whole_number(0), default=DEFAULT_DELAY_MS, metavar="MS", help=delay_help)
    age_help = "a prediction from frames older than this stops and is stale (default: the display's)"
    add("--max-age-ms", type=whole_number(1), metavar="MS", help=age_help)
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("video", metavar="VIDEO", help="a video, a ROS bag, a folder of frames, or synthetic")
    add("--out", type=Path, required=True, metavar="FILE.mp4", help="the video to write")
    add("--overwrite", action="store_true", help="replace that video if it exists")
    add("--no-signals", action="store_true", help="predict from pictures alone, though the recording has signals")
    add("--alone", action="store_true", help="write the prediction alone")
    add_display_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.jobs.predict import Prediction, Replay
    from genpd.predictors import Frame
    from genpd.sources.opening import open_drive

    model, data, max_age_ms = read_display_arguments(arguments)
    drive = open_drive(arguments.video, data)
    size = arguments.resolution or Frame(drive.frame(0), 0).size
    replay = Replay(drive, size, arguments.delay_ms / 1000, max_age_ms, not arguments.no_signals)
    try:
        prediction = Prediction(replay, arguments.out.expanduser(), arguments.alone, arguments.overwrite)
    except OutputExistsError as error:
        raise InputError(f"{arguments.out} already exists. Choose another --out, or give --overwrite.") from error
    return prediction.run(model.build().load())
