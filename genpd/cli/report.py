"""Merge runs into one report, on the clips that they share."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="folders that evaluate or simulate wrote, or one that train wrote",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for the tables and the page")


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.jobs.report import merge_runs

    return merge_runs(arguments.folders, arguments.out)
