"""List the journeys in some footage, and all that would be left out."""

import argparse

from genpd.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("paths", nargs="+", metavar="PATH", help="anything that --data takes")
    parser.add_argument("--all", action="store_true", help="list every line, however many there are")
    parser.set_defaults(model=None)  # a command with a model takes dotted options
    parser.epilog = "Dotted options: --data.fps, --data.topic, --data.split, --data.context and the others."


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.core.options import instantiate
    from genpd.jobs.inspect import inspect
    from genpd.sources import DataSettings

    for prefix, options in arguments.options.items():
        if prefix != "data":
            raise InputError(f"Unknown option --{prefix}.{next(iter(options))}. inspect takes --data.*.")
    return inspect(
        arguments.paths, instantiate(DataSettings, arguments.options.get("data", {}), "--data"), arguments.all
    )
