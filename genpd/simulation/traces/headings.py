"""What the headings of a trace say: which columns hold the time and the rate, and in which units."""

import re
from collections.abc import Callable, Sequence

from genpd.core.errors import InputError
from genpd.simulation.traces.trace import TraceSettings

#: Columns of known loggers that cannot be told from their neighbours, or that state no unit.
XCAL_RATE = "smart phone smart throughput mobile network ul throughput mbps"
G_NETTRACK_RATE, G_NETTRACK_UNIT = "ul bitrate", "kbit/s"

TIME_WORDS = frozenset({"time", "timestamp", "datetime", "t", "ts", "elapsed", "epoch", "seconds", "sec"})
RATE_WORDS = frozenset({"throughput", "tput", "bitrate", "rate", "bandwidth", "bw", "capacity", "goodput"})
UPLINK_WORDS = frozenset({"uplink", "upload", "ul", "up", "tx", "upstream"})
DOWNLINK_WORDS = frozenset({"downlink", "download", "dl", "down", "rx", "downstream"})
TIME_UNITS = {
    "s": {"s", "sec", "secs", "second", "seconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "us": {"us", "\u00b5s", "\u03bcs", "usec", "microseconds"},
    "ns": {"ns", "nanoseconds"},
}
RATE_UNIT = re.compile(
    r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[KMG])))(?P<prefix>[kmg]?)(?P<what>bits?|bytes?|b)"
    r"(?P<per>ps|[ _]?(?:/|per|_)[ _]?s(?:ec(?:ond)?)?)(?![a-z])",
    re.IGNORECASE,
)
MEGA_PER_PREFIX = {"": 1e-6, "k": 1e-3, "m": 1.0, "g": 1e3}
MAX_LISTED = 8


def words_of(heading: str) -> list[str]:
    """Split `TIME_STAMP`, `Time (s)` or `timeMs` into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def likeness(row: Sequence[str], settings: TraceSettings) -> tuple[bool, int, int]:
    """Rank a row as the header: it has words and no numbers, names both columns, and is wide."""
    cells = [cell.strip() for cell in row if cell.strip()]
    is_text = len(cells) > 1 and not any(re.fullmatch(r"[-+]?\d[\d.,]*", cell) for cell in cells)
    named = bool(_matches(row, settings.time_column, _times)) + bool(_matches(row, settings.rate_column, _rates))
    return is_text, named, len(cells)


def choose_columns(header: Sequence[str], settings: TraceSettings) -> tuple[int, int]:
    """Return the indices of the time and the rate column. An ambiguous one is never guessed."""
    chosen = []
    for kind, asked, recognise in (("time", settings.time_column, _times), ("rate", settings.rate_column, _rates)):
        found = _matches(header, asked, recognise)
        if len(found) != 1:
            listed = [repr(header[index][:80]) for index in found or range(len(header)) if header[index]]
            listed[MAX_LISTED:] = ["..."] * (len(listed) > MAX_LISTED)
            problem = f"No column is {repr(asked) if asked else f'plainly the {kind}'}"
            raise InputError(
                f"{f'Several columns could be the {kind}' if found else problem}: it has {', '.join(listed)}. "
                f"Give a heading or a number with --trace.{kind}_column."
            )
        chosen += found
    if chosen[0] == chosen[1]:
        raise InputError(f"{header[chosen[0]]!r} cannot be both columns. Check --trace.time_column and rate_column.")
    return chosen[0], chosen[1]


def time_unit_of(heading: str) -> str | None:
    """Return `s`, `ms`, `us` or `ns` if the heading names one."""
    units = [unit for unit, spellings in TIME_UNITS.items() if spellings & set(words_of(heading))]
    return units[0] if len(units) == 1 else None


def rate_scale(heading: str, unit: str | None) -> float:
    """Return the Mbps in one unit of a column: `unit` if it is given, else what the heading says."""
    advice = "Give one such as Mbps, kbit/s or MB/s with --trace.rate_unit."
    if unit is None and " ".join(words_of(heading)) == G_NETTRACK_RATE:
        unit = G_NETTRACK_UNIT
    match = RATE_UNIT.fullmatch(unit) if unit else RATE_UNIT.search(heading)
    if not match:
        raise InputError(f"{f'{unit!r} is no unit of rate' if unit else f'{heading!r} states no unit'}. {advice}")
    what, per = match["what"], match["per"]
    if what.lower() == "b" and per.lower() != "ps" and (match[0].islower() or match[0].isupper()):
        raise InputError(f"{match[0]!r} could be bits or bytes. {advice}")
    is_bytes = what.lower().startswith("byte") or (what == "B" and per.islower())
    return MEGA_PER_PREFIX[match["prefix"].lower()] * (8 if is_bytes else 1)


def _matches(header: Sequence[str], asked: str | None, recognise: Callable[[Sequence[str]], list[int]]) -> list[int]:
    if asked is None:
        return recognise(header)
    named = [index for index, heading in enumerate(header) if words_of(heading) == words_of(asked)]
    return named or [index for index in range(len(header)) if str(index + 1) == asked]


def _times(header: Sequence[str]) -> list[int]:
    found = [index for index, heading in enumerate(header) if TIME_WORDS & set(words_of(heading))]
    return [index for index in found if not RATE_UNIT.search(header[index])]


def _rates(header: Sequence[str]) -> list[int]:
    words = [words_of(heading) for heading in header]
    if known := [index for index, heading in enumerate(words) if " ".join(heading) == XCAL_RATE]:
        return known
    found = [
        index
        for index, heading in enumerate(words)
        if (RATE_UNIT.search(header[index]) or RATE_WORDS & set(heading) or UPLINK_WORDS >= set(heading) > set())
        and not DOWNLINK_WORDS & set(heading)
    ]
    return [index for index in found if UPLINK_WORDS & set(words[index])] or found
