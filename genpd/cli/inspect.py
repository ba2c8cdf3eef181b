"""List the journeys in some footage, and all that would be left out."""

import argparse

from genpd.cli.arguments import refuse_other_options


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

    refuse_other_options(arguments, ["data"])
    settings = instantiate(DataSettings, arguments.options.get("data", {}), "--data")
    return inspect(arguments.paths, settings, arguments.all)
