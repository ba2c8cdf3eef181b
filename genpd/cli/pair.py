"""Make the keys of one vehicle and its operator."""

import argparse

from genpd.cli.arguments import path
from genpd.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("--out", type=path, default="keys", metavar="DIR", help="for vehicle.pem and operator.pem (default: keys)")
    add("--overwrite", action="store_true", help="replace the keys there, which locks out every copy of them")


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from genpd.teleop.keys import FILE_NAMES, write_pair

    folder = arguments.out
    try:
        vehicle, operator = write_pair(folder, arguments.overwrite)
    except OSError as error:
        if isinstance(error, FileExistsError) and folder.is_dir():
            raise InputError(
                f"{folder} already has {' or '.join(FILE_NAMES)}. Name another folder with --out, "
                "or replace the pair with --overwrite."
            ) from error
        raise InputError(
            f"Cannot write keys in {folder} ({error.strerror}). Name another folder with --out."
        ) from error
    print(f"Copy {vehicle} to the vehicle, and keep {operator} at the desk. Both are secret.")
    return 0
