"""Reading a trace from a table of times and rates, a Mahimahi file, or iperf3's JSON."""

import re
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError, spell_options
from genpd.core.table import reading
from genpd.simulation.traces import iperf3
from genpd.simulation.traces.samples import read_samples
from genpd.simulation.traces.trace import BYTES_PER_MBIT, OUTAGE_MBPS, Trace, TraceSettings

MAX_DAYS = 366
MAHIMAHI_PACKET_BYTES = 1500
MAHIMAHI = re.compile(r"\s*+(?:\d{1,11}+[ \t]*+(?:[\r\n]\s*+|\Z))++")
HOLE_STEPS = 10  # a step this many times the usual one is a hole in an evenly sampled log
EVEN_SHARE = 0.8
IDLE_MBPS = 0.05
NOTABLE_IDLE_S = 2.0


def read_trace(path: Path, settings: TraceSettings) -> Trace:
    """Read a file, or say what is wrong with it."""
    with reading(path) as text:
        steps_s, rates_mbps, notes = _read(text, settings)
        if steps_s.sum() > MAX_DAYS * 86_400:
            raise InputError(f"It lasts over {MAX_DAYS} days. Check the times, or give `trace.time_unit`.")
        used = _without_idle_ends(steps_s, rates_mbps, settings.trim, notes)
    trace = Trace(path.stem, steps_s[used], rates_mbps[used], [spell_options(note) for note in notes])
    if trace.outage_share == 1:
        mean_mbps = trace.mean_mbps(0, trace.duration_s)
        trace.notes.append(
            f"It never exceeds {OUTAGE_MBPS:g} Mbps (mean {mean_mbps:.2g}), so it is an outage throughout. "
            "Check that it logs an upload at full speed, and its unit."
        )
    return trace


def _read(text: str, settings: TraceSettings) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return how long each rate lasts, the rates in Mbps, and notes."""
    if MAHIMAHI.fullmatch(text):
        return _mahimahi(text)
    if iperf3.is_its_output(text):
        return *iperf3.read_intervals(text), []
    times_s, rates_mbps, notes = read_samples(text, settings)
    steps_s, rates_mbps, more_notes = _filled(np.diff(times_s).round(6), rates_mbps, settings)
    return steps_s, rates_mbps, notes + more_notes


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


def _filled(
    steps_s: np.ndarray, rates_mbps: np.ndarray, settings: TraceSettings
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Give each rate the time until the next, the last one a usual step, and holes what the user chose."""
    usual_s = float(np.quantile(steps_s, 0.5, method="lower"))
    if not usual_s:
        raise InputError("Its rows are under a microsecond apart. Check the times, or give `trace.time_unit`.")
    is_even = np.mean(np.abs(steps_s - usual_s) < usual_s / 2) >= EVEN_SHARE
    steps_s = np.append(steps_s, usual_s)
    holes = np.flatnonzero(steps_s > HOLE_STEPS * usual_s)
    if not (is_even and len(holes)) or settings.holes == "hold":
        return steps_s, rates_mbps, []
    lengths_s = steps_s[holes] - usual_s
    steps_s[holes] = usual_s
    if settings.holes == "outage":
        return np.insert(steps_s, holes + 1, lengths_s), np.insert(rates_mbps, holes + 1, 0), []
    note = f"{lengths_s.sum():.1f} s without samples were cut out. `trace.holes` outage or hold keeps that time."
    return steps_s, rates_mbps, [note]


def _without_idle_ends(steps_s: np.ndarray, rates_mbps: np.ndarray, trims: bool, notes: list[str]) -> slice:
    active = np.flatnonzero(rates_mbps >= IDLE_MBPS)
    inner = slice(active[0], active[-1] + 1) if len(active) else slice(None)
    idle_s = steps_s.sum() - steps_s[inner].sum()
    if not trims and idle_s >= NOTABLE_IDLE_S:
        notes.append(f"Its ends have {idle_s:.1f} s at almost no rate. If that is idle logging, add `trace.trim`.")
    return inner if trims else slice(None)
