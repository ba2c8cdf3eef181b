"""Reading a trace from a table of times and rates, or from a Mahimahi file."""

import re
from pathlib import Path

import charset_normalizer
import numpy as np

from genpd.core.errors import InputError
from genpd.simulation.traces.cells import decimal_mark, read_numbers, read_times_s
from genpd.simulation.traces.headings import rate_scale
from genpd.simulation.traces.table import read_columns
from genpd.simulation.traces.trace import BYTES_PER_MBIT, OUTAGE_MBPS, Trace, TraceSettings

MAX_FILE_MIB = 256
MAX_DAYS = 366
MAX_RATE_MBPS = 1e9
MAHIMAHI_PACKET_BYTES = 1500
MAHIMAHI = re.compile(r"\s*+(?:\d{1,11}+[ \t]*+(?:[\r\n]\s*+|\Z))++")
HOLE_STEPS = 10  # a step this many times the usual one is a hole in an evenly sampled log
EVEN_SHARE = 0.8
IDLE_MBPS = 0.05
NOTABLE_IDLE_S = 2.0


def read_trace(path: Path, settings: TraceSettings) -> Trace:
    """Read a file, or say what is wrong with it."""
    try:
        text = _text_of(path)
        steps_s, rates_mbps, notes = _mahimahi(text) if MAHIMAHI.fullmatch(text) else _table(text, settings)
        if steps_s.sum() > MAX_DAYS * 86_400:
            raise InputError(f"It lasts over {MAX_DAYS} days. Check the times, or give --trace.time_unit.")
        used = _without_idle_ends(steps_s, rates_mbps, settings.trim, notes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    trace = Trace(path.stem, steps_s[used], rates_mbps[used], notes)
    if trace.outage_share == 1:
        mean_mbps = trace.mean_mbps(0, trace.duration_s)
        trace.notes.append(
            f"It never exceeds {OUTAGE_MBPS:g} Mbps (mean {mean_mbps:.2g}), so it is an outage throughout. "
            "Check that it logs an upload at full speed, and its unit."
        )
    return trace


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_MIB << 20:
            raise InputError(f"It is over the limit of {MAX_FILE_MIB} MiB. Keep only its time and rate, or split it.")
        decoded = charset_normalizer.from_bytes(path.read_bytes()).best()
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}. Check the path.") from error
    if decoded is None:
        raise InputError("It is not text. Unpack it, or export the sheet as CSV.")
    text = str(decoded)
    if text.startswith("version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    return text


def _mahimahi(text: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each line is the millisecond at which one packet may leave. The last is the period."""
    times_ms = np.array(text.split(), np.int64)
    if (np.diff(times_ms) < 0).any() or not times_ms[-1]:
        raise InputError(
            "It is one column of numbers that do not rise, so not a Mahimahi trace. Add a time column and headings."
        )
    ends_ms, packets = np.unique(np.where(times_ms == 0, times_ms[-1], times_ms), return_counts=True)
    edges_ms = np.unique(np.concatenate([[0], ends_ms - 1, ends_ms]))
    rates_mbps = np.zeros(len(edges_ms) - 1)
    rates_mbps[edges_ms.searchsorted(ends_ms) - 1] = packets * MAHIMAHI_PACKET_BYTES * 1000 / BYTES_PER_MBIT
    return np.diff(edges_ms) / 1000, rates_mbps, []


def _table(text: str, settings: TraceSettings) -> tuple[np.ndarray, np.ndarray, list[str]]:
    times, rates, separator = read_columns(text, settings)
    scale = rate_scale(rates.heading, settings.rate_unit)
    mark = settings.decimal or decimal_mark([times, rates], separator)
    times_s, rates_mbps = read_times_s(times, mark, settings.time_unit), read_numbers(rates, mark) * scale
    rates.require((rates_mbps >= 0) & (rates_mbps <= MAX_RATE_MBPS), "is not a possible rate. Correct or empty it.")
    steps_s = np.diff(times_s, prepend=times_s[0])
    if (steps_s > 0).any():  # else the newest row comes first
        times.require(steps_s >= 0, "is earlier than the row above. Sort the rows, or keep one recording in a file.")
    times_s, sample, repeats = np.unique(times_s, return_inverse=True, return_counts=True)
    if len(times_s) < 2:
        raise InputError(f"{rates.heading!r} has a rate at only one time, and a trace needs two. Use a longer log.")
    return _filled(np.diff(times_s).round(6), np.bincount(sample, rates_mbps) / repeats, settings)


def _filled(
    steps_s: np.ndarray, rates_mbps: np.ndarray, settings: TraceSettings
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Give each rate the time until the next, the last one a usual step, and holes what the user chose."""
    usual_s = float(np.quantile(steps_s, 0.5, method="lower"))
    if not usual_s:
        raise InputError("Its rows are under a microsecond apart. Check the times, or give --trace.time_unit.")
    is_even = np.mean(np.abs(steps_s - usual_s) < usual_s / 2) >= EVEN_SHARE
    steps_s = np.append(steps_s, usual_s)
    holes = np.flatnonzero(steps_s > HOLE_STEPS * usual_s)
    if not (is_even and len(holes)) or settings.holes == "hold":
        return steps_s, rates_mbps, []
    lengths_s = steps_s[holes] - usual_s
    steps_s[holes] = usual_s
    if settings.holes == "outage":
        return np.insert(steps_s, holes + 1, lengths_s), np.insert(rates_mbps, holes + 1, 0), []
    note = f"{lengths_s.sum():.1f} s without samples were cut out. --trace.holes outage or hold keeps that time."
    return steps_s, rates_mbps, [note]


def _without_idle_ends(steps_s: np.ndarray, rates_mbps: np.ndarray, trims: bool, notes: list[str]) -> slice:
    active = np.flatnonzero(rates_mbps >= IDLE_MBPS)
    inner = slice(active[0], active[-1] + 1) if len(active) else slice(None)
    idle_s = steps_s.sum() - steps_s[inner].sum()
    if not trims and idle_s >= NOTABLE_IDLE_S:
        notes.append(f"Its ends have {idle_s:.1f} s at almost no rate. If that is idle logging, add --trace.trim.")
    return inner if trims else slice(None)
