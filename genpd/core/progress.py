"""What long work shows while it runs. It all goes to standard error, which leaves standard output to results."""

import sys

from tqdm import tqdm

LOG_FILE_INTERVAL_S = 30


def progress_bar(label: str, total: int | None, is_shown: bool = True) -> tqdm:
    """Return a bar that redraws often in a terminal and seldom in a log file."""
    interval_s = 0.2 if sys.stderr.isatty() else LOG_FILE_INTERVAL_S
    return tqdm(desc=label, total=total, unit="", mininterval=interval_s, disable=not is_shown or total == 0)


def say(message: str) -> None:
    """Print a line without breaking a bar."""
    tqdm.write(message, file=sys.stderr)


def duration(seconds: float) -> str:
    """Spell a time with a fitting unit."""
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms" if seconds >= 0.001 else f"{1000 * seconds:.2f} ms"
    return f"{seconds:.3g} s" if seconds < 120 else f"{seconds / 60:.0f} min"
