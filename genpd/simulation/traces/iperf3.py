"""What `iperf3 -J` and `iperf3 --json-stream` write."""

import json
import re
from typing import Any

import numpy as np

from genpd.core.errors import InputError

TEXT_REPORT = re.compile(r"^.{0,40}\[ *(?:ID|\d+|SUM)\].*(?:Interval|its/sec|ytes/sec)", re.MULTILINE)
HEAD_CHARACTERS = 4096
MEASURE = "Measure on the vehicle with `iperf3 -c SERVER -i 0.1 -J > uplink.json`."


def is_its_output(text: str) -> bool:
    """Whether a file is JSON, which only iperf3's can be, or iperf3's text."""
    head = text[:HEAD_CHARACTERS]
    return bool(re.match(r'\s*(?:\[\s*)?\{\s*["}]', head) or TEXT_REPORT.search(head))


def read_intervals(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each interval's length in seconds, and the Mbps from client to server over all streams."""
    if TEXT_REPORT.search(text[:HEAD_CHARACTERS]) and not text.lstrip().startswith("{"):
        raise InputError(f"It is iperf3's text report, and only its JSON is read. {MEASURE}")
    try:
        report = _upload(_report(text))
        sums = [interval["sum"] for interval in report["intervals"] if not interval["sum"].get("omitted")]
        rows = np.array([(one["end"] - one["start"], one["bits_per_second"] / 1e6) for one in sums], float)
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"It is JSON, but not iperf3's. Save the rates as a table. Or: {MEASURE}") from error
    if not len(rows) or not (np.isfinite(rows).all() and rows.min() >= 0 and rows[:, 0].any()):
        raise InputError(f"iperf3 measured nothing ({report.get('error', 'no sound intervals')}). {MEASURE}")
    steps_s, rates_mbps = rows[rows[:, 0] > 0].T
    return steps_s, rates_mbps


def _report(text: str) -> Any:
    try:
        if not re.match(r'\s*\{\s*"event"', text):
            return json.loads(text)
        events = [json.loads(line) for line in text.splitlines() if line.strip()]
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not one whole iperf3 report ({error}). Keep one finished test in a file.") from error
    report = {event["event"]: event["data"] for event in events}
    return report | {"intervals": [event["data"] for event in events if event["event"] == "interval"]}


def _upload(report: Any) -> Any:
    """Return the report that counts what arrived, where there are two."""
    test = report.get("start", {}).get("test_start", {})
    if test.get("reverse"):
        raise InputError(f"iperf3 ran with -R, so this is the client's downlink. {MEASURE}")
    if "intervals" in report.get("server_output_json", {}):
        return report["server_output_json"]
    if test.get("protocol") == "UDP" and "accepted_connection" not in report["start"]:
        raise InputError(
            "It is iperf3's UDP client, which counts what it sent, whether or not that arrived. "
            "Use the report of the server, `iperf3 -s -J`, or measure with TCP."
        )
    return report
