"""What a command does to its process: signals, the log and the garbage collector."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

logger = logging.getLogger("genpd")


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


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector from walking what the block imports: with Lightning, 2 s of a command."""
    if "lightning" in sys.modules:  # a longer-lived program has called the command
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
