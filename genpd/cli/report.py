"""Merge runs into one report, on the clips that they share."""

import argparse

from genpd.cli.arguments import path
from genpd.cli.process import quick_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument(
        "folders",
        nargs="+",
        type=path,
        metavar="DIR",
        help="folders that evaluate or simulate wrote, or one that train wrote",
    )
    parser.add_argument("--out", type=path, metavar="DIR", help="a new folder for the tables and the page")


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    with quick_imports():
        from genpd.jobs.report import merge_runs

    return merge_runs(arguments.folders, arguments.out)
