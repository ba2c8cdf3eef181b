"""What `send` and `receive` share: their flags, and running until they are stopped."""

import argparse
import gc
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from genpd.core.errors import InputError
from genpd.teleop.address import Address, parse_address

logger = logging.getLogger("genpd")


def add_link_arguments(parser: argparse.ArgumentParser, end: str, signals: str) -> None:
    """Add `--key` and `--signals`."""
    add = parser.add_argument
    add("--key", type=path, required=True, metavar=f"{end}.pem", help="this end's key, from `genpd pair`")
    add("--signals", metavar="FILE|-", help=f"a table of time_s and {signals}, read as it is written; - for input")


def path(text: str) -> Path:
    """Read a path."""
    return Path(text).expanduser()


def address(text: str, lowest_port: int = 1) -> Address:
    """Read HOST:PORT, keeping the reason if it is none."""
    try:
        return parse_address(text, lowest_port)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error


@contextmanager
def until_stopped(key: Path) -> Iterator[None]:
    """Print genpd's log with times. Ctrl+C and SIGTERM end the block quietly: they are how these commands end."""
    from genpd.teleop.keys import is_private

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    with ExitStack() as undo, suppress(KeyboardInterrupt):
        logger.addHandler(handler)
        undo.callback(logger.removeHandler, handler)
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        if key.is_file() and not is_private(key):
            logger.warning("Other users can read %s. Keep it secret with `chmod 600`.", key)
        yield


@contextmanager
def short_collections() -> Iterator[None]:
    """Hide what is loaded from the garbage collector, which takes 120 ms to walk torch and stops every thread."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
