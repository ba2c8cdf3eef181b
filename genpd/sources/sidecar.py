"""`NAME.csv`, the signals beside a video, a bag or a folder of frames."""

from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.core.signals import Signals
from genpd.sources.signal_table import read_signals

SUFFIXES = (".csv", ".CSV")


def read_sidecar(path: Path, times_s: np.ndarray, origin_s: float | None) -> Signals:
    """Return the signals beside `path`, on the clock of its frames.

    Args:
        path: The footage.
        times_s: Its frames' times.
        origin_s: What its own clock read at time 0. A table may use that clock instead.
    """
    place = path if path.name not in ("", "..") else path.resolve()
    stem = place.name if place.is_dir() else place.stem
    file = next((file for suffix in SUFFIXES if (file := place.parent / (stem + suffix)).is_file()), None)
    if file is None:
        return Signals()
    signals = read_signals(file)
    if not signals:
        return signals
    first_s = min(series.times_s[0] for series in signals.values())
    last_s = max(series.times_s[-1] for series in signals.values())

    def overlap_s(shift_s: float) -> float:
        return min(last_s - shift_s, times_s[-1]) - max(first_s - shift_s, times_s[0])

    shift_s = max((0.0, origin_s or 0.0), key=overlap_s)
    if overlap_s(shift_s) < 0:
        raise InputError(
            f"{file} runs from {first_s:.1f} to {last_s:.1f} s, and its footage from {times_s[0]:.1f} to "
            f"{times_s[-1]:.1f} s. Count time_s from the first frame."
        )
    return signals.shifted(-shift_s)
