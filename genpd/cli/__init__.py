"""The command line. Nothing here imports torch until a command runs, so `--help` answers at once."""

import errno
import io
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from genpd import __version__
from genpd.cli.arguments import Parser, parse
from genpd.core.errors import InputError, PredictionError, options_as_flags

#: In the order of a user's work, which `--help` keeps: footage, models, the link, then deployment.
_NAMES = "inspect predict live evaluate train simulate drive report dashboard pair receive send"
COMMANDS = {name: import_module(f"genpd.cli.{name}") for name in _NAMES.split()}
INSTALL_ALL = "The light vehicle install leaves it out; `pip install .` in genpd's folder gives everything."
URL_WITH_SECRET = re.compile(r"(?<=rtsp://)\S*[@?=]\S*", re.IGNORECASE)  # a misplaced argument is quoted back


def build_parser() -> Parser:
    """Return the parser of all commands."""
    parser = Parser(prog="genpd", description="Predictive display for teleoperation.")
    parser.add_argument("--version", action="version", version=f"genpd {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = str(command.__doc__)
        command.add_arguments(subparsers.add_parser(name, help=summary, description=summary))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake in the input, 1 for another failure."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for a user's own class; last, so that it shadows nothing
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a path that the terminal's encoding cannot spell
    try:
        with options_as_flags():
            arguments = parse(build_parser(), sys.argv[1:] if argv is None else argv)
            return COMMANDS[arguments.command].run(arguments)
    except (InputError, PredictionError) as error:
        print("genpd:", URL_WITH_SECRET.sub("...", str(error)), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except ModuleNotFoundError as error:
        if (error.name or "genpd").startswith("genpd"):
            raise
        print(f"genpd: This needs {error.name}, which is not installed. {INSTALL_ALL}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("genpd: Stopped. Repeat evaluate, simulate, train or drive to continue it.", file=sys.stderr)
        return 130
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print("genpd: The disk is full. Free some space and repeat the command to continue.", file=sys.stderr)
        return 1
