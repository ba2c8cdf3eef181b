from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.reporting.multi_agent_paper import table_3
from genpd.reporting.running_stats import RunningStats, band_of
from tests.reporting.journals import page_text, rows_of, simulation


def test_the_link_model_reproduces_table_3():
    assert [row["total_ms"] for row in table_3()] == pytest.approx([3280, 1228, 1441], abs=4)


@given(st.lists(st.tuples(st.integers(0, 9), st.floats(1, 900)), min_size=1))
def test_running_stats_equal_the_statistics_of_its_rows(frames):
    parts = [RunningStats(), RunningStats()]
    for age_ms, mse in frames:
        parts[age_ms % 2].add_frame(
            {"age_ms": age_ms, "mad": mse / 2, "mse": mse, "frozen": age_ms > 4, "uplink_bytes": 500}, 0.1
        )
    row, (ages_ms, mses) = RunningStats(parts).columns(), np.transpose(frames)
    assert [row[f"age_{name}_ms"] for name in ("min", "median", "p95", "max")] == pytest.approx(
        np.percentile(ages_ms, [0, 50, 95, 100])
    )
    assert (row["mad"], row["psnr"]) == pytest.approx((mses.mean() / 2, 10 * np.log10(255**2 / mses.mean())))
    assert (row["frozen_s"], row["uplink_mbps"]) == pytest.approx((0.1 * (ages_ms > 4).sum(), 0.04))


def test_five_mbps_is_an_outage_and_zero_has_a_band_of_its_own():
    assert [band_of(rate) for rate in (5.01, 5, 0.001, 0)] == ["over 5", "1 to 5", "under 0.05", "zero"]


SOON, LATE, MISSED = ("shown", 100), ("shown", 900), ("missed", 380)


def test_an_object_that_was_never_shown_has_no_recovery_time(report):
    srts = {"hold": [SOON, LATE, MISSED], "blind": [SOON, MISSED, ("cut off", None)]}
    report(simulation("run", {"hold": 9, "blind": 9}, srts=srts))
    names = ("events", "recovered", "srt_count", "srt_mean_ms", "srt_median_ms")
    summary = {strategy: [row[name] for name in names] for strategy, row in rows_of("summary.csv", "strategy").items()}
    assert summary == {"hold": ["18", "6", "12", "500", "900"], "blind": ["18", "6", "6", "100", ""]}
    assert rows_of("events.csv", "outcome")["missed"]["srt_ms"] == ""
    assert "never100 ms (6)" in page_text()


def test_the_lowest_error_wins_by_its_interval(report):
    assert "Deploy predict." in report(simulation("run", {"hold": 9, "predict": 5}))
    assert float(rows_of("pairs.csv", "strategy", "against")["predict hold"]["mad_change_high"]) < 0


def test_showing_road_users_in_time_beats_a_lower_error(report):
    srts = {"hold": [LATE], "predict": [LATE], "agents": [SOON]}
    assert "Deploy agents." in report(simulation("run", {"hold": 9, "predict": 5, "agents": 6}, srts=srts))


@pytest.mark.parametrize(
    "runs",
    [
        [{"mads": {"hold": 9, "predict": 5}, "episodes": 1}],
        [{"mads": {"hold": 9, "predict": 5, "agents": 5}}],
        [{"mads": {"hold": 9}}, {"mads": {"predict": 5}, "trace": "other"}],
        [{"mads": {"hold": 9}, "delay_ms": 300}, {"mads": {"predict": 5}}],
        [{"mads": {"hold": 9, "adaptive": 5}, "trace": "paper_gap"}],
    ],
    ids=["one episode", "a tie", "other traces", "other delays", "the whole link"],
)
def test_no_winner_is_named_without_like_rivals_and_an_interval(report, runs):
    printed = report(*(simulation(f"run{index}", **run) for index, run in enumerate(runs)))
    assert "Deploy" not in printed + page_text()


def test_like_runs_are_pooled_over_traces(report):
    runs = [simulation(trace, {"hold": 9, "predict": 5}, trace=trace) for trace in "ab"]
    assert "12 episodes from 6 drives on a and b" in report(*runs)


def test_an_unfinished_run_says_so_and_cuts_no_other_down(report):
    report(simulation("whole", {"hold": 9}), simulation("part", {"predict": 5}, episodes=2, planned=6))
    assert {name: row["episodes"] for name, row in rows_of("summary.csv", "strategy").items()} == {"hold": "6"}
    assert "part has 2 of 6 episodes" in page_text()


def test_a_run_with_no_episode_has_a_page(report):
    report(simulation("run", {"hold": 9}, episodes=0, planned=4))
    assert "0 of 4 episodes" in page_text()


def test_bands_are_compared_by_the_error_over_holds_on_the_same_frames(report):
    report(simulation("run", {"hold": 8, "predict": 4}, rates=[0, 0, 1, 1, 140, 140]))
    assert {row["vs_reference"] for row in rows_of("bands.csv", "band_mbps").values()} == {"0.5"}


def test_the_page_names_the_worst_outage_and_describes_the_parts_used(report):
    report(simulation("run", {"hold": 8}, episodes=3, rates=[140, 0, 4], trace="fading_5g"))
    assert "d1 on fading_5g, from 1.0 s of the trace: 1.0 s at a mean of 0 Mbps" in page_text()
    assert "the episodes used 3.0 s at a mean of 48 Mbps" in page_text()
    assert "fading_5g is a generated link" in page_text()
    assert "Table" not in page_text()


def test_the_papers_figures_are_shown_as_its_own(report):
    report(simulation("run", {"hold": 8}, trace="paper_gap"))
    assert "Pred-onlythe paper500 ms" in page_text()
    assert "because this run did not measure it" in page_text()


def test_any_measure_of_a_frame_reaches_every_table(report):
    report(simulation("run", {"hold": 8}, glare=0.25))
    for name in ("summary.csv", "bands.csv", "drives.csv", "segments.csv", "frames.csv"):
        assert rows_of(name, "strategy")["hold"]["glare"] == "0.25"
    assert "glare" in Path("out/paper/details.tex").read_text()
