"""What the headings of a trace say: which columns hold the time and the rate, and in which units."""

import re
from collections.abc import Callable, Sequence

from genpd.core.cells import TIME_WORDS, time_unit_of
from genpd.core.errors import InputError
from genpd.core.table import words_of
from genpd.simulation.traces.trace import TraceSettings

#: Columns of known loggers that cannot be told from their neighbours, or that state no unit.
XCAL_RATE = "smart phone smart throughput mobile network ul throughput mbps"
G_NETTRACK_RATE, G_NETTRACK_UNIT = "ul bitrate", "kbit/s"

RATE_WORDS = frozenset({"throughput", "tput", "bitrate", "rate", "bandwidth", "bw", "capacity", "goodput"})
UPLINK_WORDS = frozenset({"uplink", "upload", "ul", "up", "tx", "upstream", "pusch"})
DOWNLINK_WORDS = frozenset({"downlink", "download", "dl", "down", "rx", "downstream", "inbound", "pdsch"})
DOWNLINK_START = re.compile(
    rf"down(?:link|load|stream)|(?:dl|rx)(?:{'|'.join(RATE_WORDS)}|[kmg]?bps|speed|thr)"
)  # as `dlthroughput`
#: Rates that a radio negotiated or a sender aimed at, which the link need not have carried.
NOT_CARRIED = re.compile(
    r"\b(?:phy(?:rate)?|mcs|negotiated|nominal|theoretical|target|configured|requested|encoder|offered|pacing|limit)\b"
    r"|\blink ?(?:speed|rate)|\btx ?(?:bit ?)?rate"
)
#: An uplink's rate if the operator's end logged it, and a downlink's if the vehicle did.
RECEIVED_WORDS = frozenset({"recv", "receive", "received", "ingress", "incoming"})
FRACTION_UNITS = ("ns", "us")
RATE_UNIT = re.compile(
    r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[KMG])))(?P<prefix>[kmg]?)(?P<what>bits?|bytes?|b)"
    r"(?P<per>ps|[ _]?(?:/|per|_)[ _]?s(?:ec(?:ond)?)?)(?![a-z])",
    re.IGNORECASE,
)
MEGA_PER_PREFIX = {"": 1e-6, "k": 1e-3, "m": 1.0, "g": 1e3}
MAX_LISTED = 8
PLAINLY = {"time": "time", "rate": "rate that the uplink carried"}


def count_known(row: Sequence[str], settings: TraceSettings) -> int:
    """Count how many of the time and the rate a row names."""
    return bool(_matches(row, settings.time_column, _times)) + bool(_matches(row, settings.rate_column, _rates))


def choose_columns(header: Sequence[str], settings: TraceSettings) -> tuple[int, int]:
    """Return the indices of the time and the rate column. An ambiguous one is never guessed."""
    chosen = []
    for kind, asked, recognise in (("time", settings.time_column, _times), ("rate", settings.rate_column, _rates)):
        found = _matches(header, asked, recognise)
        if len(found) != 1:
            listed = [repr(header[index][:80]) for index in found or range(len(header)) if header[index]]
            listed[MAX_LISTED:] = ["..."] * (len(listed) > MAX_LISTED)
            problem = f"No column is {repr(asked) if asked else f'plainly the {PLAINLY[kind]}'}"
            raise InputError(
                f"{f'Several columns could be the {kind}' if found else problem}: it has {', '.join(listed)}. "
                f"Give a heading or a number with `trace.{kind}_column`."
            )
        chosen += found
    if chosen[0] == chosen[1]:
        raise InputError(f"{header[chosen[0]]!r} cannot be both `trace.time_column` and `trace.rate_column`.")
    return chosen[0], chosen[1]


def fraction_column(header: Sequence[str], time_index: int) -> int | None:
    """Return the column that holds the rest of a ROS stamp, as `nanosec` after `sec`."""
    if time_index + 1 == len(header) or not words_of(header[time_index]):
        return None
    (*stem, unit), following = words_of(header[time_index]), words_of(header[time_index + 1])
    is_pair = (
        unit in ("sec", "secs") and following[:-1] == stem and time_unit_of(header[time_index + 1]) in FRACTION_UNITS
    )
    return time_index + 1 if is_pair else None


def direction_of(text: str) -> str | None:
    """Return `up` or `down` if a heading or a cell names one of them."""
    words = words_of(text)
    is_down = bool(DOWNLINK_WORDS.intersection(words)) or any(map(DOWNLINK_START.match, words))
    return "down" if is_down else "up" if UPLINK_WORDS.intersection(words) else None


def named_columns(header: Sequence[str], asked: str) -> list[int]:
    """Return the columns with a heading, or a number counted from 1."""
    named = [index for index, heading in enumerate(header) if words_of(heading) == words_of(asked)]
    return named or [index for index in range(len(header)) if str(index + 1) == asked]


def rate_scale(heading: str, unit: str | None) -> float:
    """Return the Mbps in one unit of a column: `unit` if it is given, else what the heading says."""
    advice = "Give one such as Mbps, kbit/s or MB/s with `trace.rate_unit`."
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
    return recognise(header) if asked is None else named_columns(header, asked)


def _times(header: Sequence[str]) -> list[int]:
    found = [index for index, heading in enumerate(header) if TIME_WORDS & set(words_of(heading))]
    fractions = {fraction_column(header, index) for index in found}
    return [index for index in found if not RATE_UNIT.search(header[index]) and index not in fractions]


def _rates(header: Sequence[str]) -> list[int]:
    words = [words_of(heading) for heading in header]
    if known := [index for index, heading in enumerate(words) if " ".join(heading) == XCAL_RATE]:
        return known
    found = [
        index
        for index, heading in enumerate(words)
        if (RATE_UNIT.search(header[index]) or RATE_WORDS & set(heading) or UPLINK_WORDS >= set(heading) > set())
        and direction_of(header[index]) != "down"
        and not NOT_CARRIED.search(" ".join(heading))
    ]
    uplinks = [index for index in found if (UPLINK_WORDS - {"tx"}) & set(words[index])]
    return uplinks or ([] if all(RECEIVED_WORDS & set(words[index]) for index in found) else found)
