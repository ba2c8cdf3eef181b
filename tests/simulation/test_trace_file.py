import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.errors import InputError
from genpd.simulation.traces import TraceSettings, load_trace
from tests.footage import read_csv

RATES_MBPS = [1.5, 0, 1200.25]


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, **settings):
        path = tmp_path / "drive.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_trace(str(path), TraceSettings(**settings))

    return write_and_load


def table(header, times, rates=RATES_MBPS, separator=","):
    return "\n".join([header, *(f"{time}{separator}{rate}" for time, rate in zip(times, rates, strict=True))])


def iperf3_report(**test):
    sums = [{"start": n / 2, "end": n / 2 + 0.5, "bits_per_second": rate * 1e6} for n, rate in enumerate(RATES_MBPS)]
    warm_up = {"start": 0, "end": 1, "bits_per_second": 9, "omitted": True}
    return {"start": {"test_start": test}, "intervals": [{"sum": one} for one in (warm_up, *sums)]}


CLEAN = table("time_s,uplink_mbps", [7, 7.5, 8])
SPELLINGS = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,\r\n",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title rows": "Drive test, Zürich\nExported,2024\n\n" + CLEAN.replace("\n7.5", "\n\n7.5"),
    "decimal commas": "Time (s);Upload (Mbit/s)\n7;1,5\n7,5;0\n8;1.200,25",
    "quoted decimal commas": 'time_s,mbps\n7,"1,5"\n"7,5",0\n8,"1200,25"',
    "grouped digits": table("TIME_MS,UL KBPS", [7000, 7500, 8000], ['"1,500.0"', 0, '"1,200,250"']),
    "aligned": "# time_s   tput_mbps\n  7    1.5\n  7.5  0\n  8    1200.25\n",
    "bytes": table("elapsedMs,tx (kB/s)", [0, 500, 1000], [187.5, 0, 150031.25]),
    "newest first": table("time_s,uplink_mbps", [8, 7.5, 7], RATES_MBPS[::-1]),
    "unix ms": table("timestamp,throughput_mbps", [1700000000000, 1700000000500, 1700000001000]),
    "iso": table("time,mbps", ["2024-03-04T23:59:59.5Z", "2024-03-05T01:00:00+01:00", "2024-03-05T00:00:00.5Z"]),
    "day first": table("time,mbps", ["13.03.2024 23:59:59.5", "14.03.2024 00:00:00", "14.03.2024 00:00:00.5"]),
    "one doubtful day": table("time,mbps", ["1/2/24 11:59:59.5 AM", "1/2/24 12:00:00 PM", "1/2/24 12:00:00.5 PM"]),
    "past midnight": table("time,mbps", ["23:59:59.5", "00:00:00", "00:00:00.5"]),
    "sparse": "time_s,dl_mbps,ul_mbps\n7,90,1.5\n7.1,80,\n7.2,70,-\n7.5,,0\n8,60,1200.25",
    "both directions": table(
        "time_s,way,mbps", ["7,UL", "7,DL", "7.5,UL", "7.5,DL", "8,DL", "8,UL"], [1.5, 90, 0, 90, 90, 1200.25]
    ),
    "directions in turn": table(
        "time_s,test,mbps", ["1,Download", "2,Download", "7,Upload", "7.5,Upload", "8,Upload"], [90, 90, *RATES_MBPS]
    ),
    "a link that goes down": table("time_s,state,mbps", ["7,up", "7.5,down", "8,up"]),
    "remarks": table("time_s,note,mbps", ["7,downtown", "7.5,link down", "8,slowed down a bit"]),
    "radio rate": table("time_s,tx bitrate (Mbit/s),throughput (Mbit/s)", ["7,867", "7.5,867", "8,867"]),
    "physical rate": table("time_s,UL PHY rate Mbps,goodput Mbps", ["7,867", "7.5,867", "8,867"]),
    "ros stamp": table("sec,nanosec,mbps", ["1700000000,500000000", "1700000001,0", "1700000001,500000000"]),
    "ros 1 stamp": table("stamp.secs,stamp.nsecs,mbps", ["7,0", "7,500000000", "8,0"]),
    "iperf3": json.dumps(iperf3_report(), indent="\t"),
    "iperf3 udp server": json.dumps(iperf3_report(protocol="UDP") | {"server_output_json": iperf3_report()}),
    "iperf3 stream": "\n".join(json.dumps({"event": "interval", "data": one}) for one in iperf3_report()["intervals"]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_trace(load, name):
    trace = load(SPELLINGS[name])
    assert trace.rates_mbps.tolist() == pytest.approx(RATES_MBPS)
    assert trace.steps_s.tolist() == pytest.approx([0.5] * 3)


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (table("time,mbps", [7, 7.5, 8]), "`time_unit`", {"time_unit": "s"}),
        (table("time_s,throughput", [7, 7.5, 8]), "`rate_unit`", {"rate_unit": "Mbps"}),
        (table("time_s,rate mb/s", [7, 7.5, 8]), "bits or bytes", {"rate_unit": "Mbit/s"}),
        (table("time_s,a_mbps,b_mbps", ["7,1", "7.5,1", "8,1"]), "'a_mbps', 'b_mbps'", {"rate_column": "B Mbps"}),
        (table("time_s,download_mbps", [7, 7.5, 8]), "`rate_column`", {"rate_column": "2"}),
        (table("time_s,DLThroughput_Mbps", [7, 7.5, 8]), "`rate_column`", {"rate_column": "2"}),
        (table("time_s,dlthroughput_mbps", [7, 7.5, 8]), "`rate_column`", {"rate_column": "2"}),
        *(
            (table(f"time_s,{heading}", [7, 7.5, 8]), "`rate_column`", {"rate_column": "2"})
            for heading in ("PDSCH_Throughput_Mbps", "recv_mbps", "linkspeed_mbps", "phyrate_mbps", "offered_mbps")
        ),
        (table("time_s,direction,mbps", ["7,U", "8,U", "9,D"]), "`rows` 'direction=U'", {"rows": "all"}),
        (table("time_s,is_uplink,mbps", ["7,1", "8,0", "9,0"]), "`rows` 'is_uplink=1'", {"rows": "all"}),
        (
            table("time_s,modem,mbps", ["7,a", "7.1,b", "8,a", "8.1,b", "9,a"], [1.5, 9, 0, 9, 1200.25]),
            "`rows` 'modem=a'",
            {"rows": "modem=a"},
        ),
        (table("time_s,Link speed Mbps", [7, 7.5, 8]), "`rate_column`", {"rate_column": "2"}),
        (table("time_s,direction,mbps", ["7,DL", "8,DL", "9,DL"]), "`rows`", {"rows": "direction=dl"}),
        (table("time_s,kind,mbps", ["7,DL", "8,other", "9,UL"]), "`rows` all", {"rows": "all"}),
        (table("timestamp,mbps", [1200000000, 1200000500, 1200001000]), "`time_unit`", {"time_unit": "ms"}),
        (table("time_s,mbps", [7, 7, 8]), "`repeats`", {"repeats": "spread"}),
        (table("time_s,mbps", [7, 7, 8, 8, 9], [1, 0.5, 0, 0, 1200.25]), "`repeats`", {"repeats": "sum"}),
        (table("time_s,mbps", [7, 7, 8, 8, 9], [1, 2, 0, 0, 1200.25]), "`repeats`", {"repeats": "mean"}),
        (
            table("time_s,modem,mbps", ["7,a", "7,b", "8,a", "8,b", "9,a"], [1.5, 9, 0, 9, 1200.25]),
            "`rows` 'modem=a'",
            {"rows": "modem=a"},
        ),
        ("time_ms;kbps\n0;1.500\n500;0\n1000;1.200.250", "Line 2: '1.500'", {"decimal": "comma"}),
        (
            CLEAN.partition("\n")[2],
            "`time_column`",
            {"time_column": "1", "rate_column": "2", "time_unit": "s", "rate_unit": "Mbps"},
        ),
    ],
)
def test_what_is_ambiguous_is_refused_until_an_option_settles_it(load, content, cause, options):
    with pytest.raises(InputError, match=re.escape(cause)):
        load(content)
    assert load(content, **options).rates_mbps.tolist() == pytest.approx(RATES_MBPS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (b"PK\x03\x04" + bytes(range(256)), "not text"),
        ("version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\n", "Git LFS"),
        ("time_s,mbps\n0,4", "only one time"),
        (CLEAN + "\nTotal,1201.75", "Line 5: 'Total'"),
        (CLEAN + "\n9,-1", "Line 5: '-1'"),
        (CLEAN + "\n9,inf", "Line 5: 'inf'"),
        (CLEAN + "\n0,1", "Line 5: '0' under 'time_s' is earlier"),
        (CLEAN + "\n1e9,1", "366 days"),
        ("time_s,mbps\n0,1,5\n1,2,5", "semicolons"),
        (table("time,mbps", ["04/03/2024 23:59:59", "05/03/2024 00:00:00"], [1, 1]), "day or the month"),
        (table("time,mbps", ["2024-03-04 12:58"] * 2, [1, 1]), "hours, minutes and seconds"),
        ("[ ID] Interval  Transfer  Bitrate\n[  5] 0.00-1.00 sec 1 MBytes 8 Mbits/sec", "iperf3 -c SERVER -i 0.1 -J"),
        (json.dumps(iperf3_report(reverse=1)), "downlink"),
        (json.dumps(iperf3_report(protocol="UDP")), "iperf3 -s -J"),
        (json.dumps({"intervals": [], "error": "unable to connect"}), "unable to connect"),
        (json.dumps(iperf3_report())[:-9], "one whole iperf3 report"),
        ('[{"rate": 1}]', "not iperf3's"),
        ("4\n0\n12\n", "not a Mahimahi"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(load, content, cause):
    with pytest.raises(InputError, match=f"drive.csv: .*{re.escape(cause)}"):
        load(content)


def test_a_coarse_clock_keeps_its_outage_and_may_step_back(load):
    trace = load(table("time_s,mbps", [0, 1, 2, 1, 3, 4], [8, 8, 8, 0, 8, 8]))
    assert (trace.rates_mbps.tolist(), trace.steps_s.tolist()) == ([8, 8, 0, 8, 8, 8], [1, 0.5, 0.5, 1, 1, 1])
    assert "line 5" in trace.notes[0]


@given(st.lists(st.sampled_from([*'0123456789,;.\n\n -e"{}', "UL", "DL", "1700000000", "12:00:00"])).map("".join))
def test_any_rows_are_a_trace_or_a_clear_refusal(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(f"time_s,mbps\n{rows}")
    try:
        trace = load_trace(str(path))
    except InputError:
        return
    assert trace.duration_s > 0
    assert trace.rates_mbps.min() >= 0


def test_a_file_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("genpd.core.table.MAX_FILE_MIB", 0)
    with pytest.raises(InputError, match="over the limit"):
        load(CLEAN)


def test_mahimahi_packets_leave_at_their_milliseconds_and_loop(load):
    trace = load("10\n10\n40\n100\n")
    finishes_s = [trace.finish_s(0, packets * 1500) for packets in (2, 3, 4, 6)]
    assert finishes_s == pytest.approx([0.01, 0.04, 0.1, 0.11])
    assert trace.capacity_bytes(0.041, 0.099) == pytest.approx(0)


@pytest.mark.parametrize(("holes", "duration_s", "mbits"), [("cut", 20, 160), ("hold", 50, 400), ("outage", 50, 160)])
def test_a_hole_in_an_even_log_is_what_the_user_says(load, holes, duration_s, mbits):
    trace = load(table("time_s,mbps", [*range(10), *range(40, 50)], [8] * 20), holes=holes)
    assert (trace.duration_s, trace.capacity_bytes(0, duration_s) / 125_000) == (duration_s, mbits)
    assert ("30.0 s without samples" in " ".join(trace.notes)) == (holes == "cut")


def test_uneven_steps_written_by_hand_are_no_holes(load):
    assert load(table("time_s,mbps", [0, 30, 30.5, 31, 60], [9, 0, 1, 9, 9])).mean_mbps(28, 29) == pytest.approx(9)


def test_idle_ends_and_constant_outage_are_pointed_out(load):
    content = table("time_s,mbps", range(7), [0, 0, 3, 0, 2, 0.01, 0])
    assert [("`trim`" in note, "outage throughout" in note) for note in load(content).notes] == [
        (True, False),
        (False, True),
    ]
    assert load(content, trim=True).rates_mbps.tolist() == [3, 0, 2]


def test_the_generated_trace_never_changes_and_visits_every_band():
    trace = load_trace("fading_5g")
    assert trace.identity == load_trace("fading_5g").identity
    assert np.histogram(trace.rates_mbps, [0, 1e-6, 0.05, 0.3, 1, 5, 1000])[0].min() > 50


def test_real_traces_match_their_manifest(test_data):
    for row in read_csv(test_data / "traces" / "manifest.csv"):
        path = str(test_data / "traces" / row["file"])
        if float(row["duration_s"]) < 1:
            with pytest.raises(InputError, match="only one time"):
                load_trace(path)
            continue
        trace = load_trace(path)
        assert trace.mean_mbps(0, trace.duration_s) == pytest.approx(float(row["mean_mbps"]), rel=0.05), path
        assert trace.outage_share == pytest.approx(float(row["share_at_or_below_5mbps"]), abs=0.02), path
