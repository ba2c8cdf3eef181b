"""Write a video as an operator would see it: delayed, predicted and true, side by side."""

import argparse

from genpd.cli.arguments import path
from genpd.cli.process import quick_imports
from genpd.cli.stream_arguments import add_display_arguments, read_display_arguments
from genpd.core.errors import InputError, OutputExistsError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("video", metavar="VIDEO", help="a video, a ROS bag, a folder of frames, or synthetic")
    add("--out", type=path, required=True, metavar="FILE.mp4", help="the video to write")
    add("--overwrite", action="store_true", help="replace that video if it exists")
    add("--no-signals", action="store_true", help="predict from pictures alone, though the recording has signals")
    add("--alone", action="store_true", help="write the prediction alone")
    add_display_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    with quick_imports():
        from genpd.jobs.predict import PredictionVideo, Replay
        from genpd.predictors import Frame
        from genpd.sources.opening import open_drive

    model, data, max_age_ms = read_display_arguments(arguments)
    drive = open_drive(arguments.video, data)
    size = arguments.resolution or Frame(drive.frame(0), 0).size
    replay = Replay(drive, size, arguments.delay_ms / 1000, max_age_ms, not arguments.no_signals)
    try:
        video = PredictionVideo(replay, arguments.out, arguments.alone, arguments.overwrite)
    except OutputExistsError as error:
        raise InputError(f"{arguments.out} already exists. Choose another --out, or give --overwrite.") from error
    return video.run(model.build().load())
