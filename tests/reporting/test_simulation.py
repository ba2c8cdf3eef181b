import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.reporting.multi_agent_paper import table_3
from genpd.reporting.simulation_page import verdict
from genpd.reporting.tally import Tally, band_of


def test_the_link_model_reproduces_table_3():
    assert [row["total_ms"] for row in table_3()] == pytest.approx([3280, 1228, 1441], abs=4)


@given(st.lists(st.tuples(st.integers(0, 9), st.floats(1, 900)), min_size=1))
def test_a_tally_equals_the_statistics_of_its_rows(frames):
    tally = Tally()
    for age_ms, mse in frames:
        tally.add_frame({"age_ms": age_ms, "mad": mse / 2, "mse": mse, "frozen": age_ms > 4, "uplink_bytes": 500}, 0.1)
    row, (ages_ms, mses) = tally.columns(), np.transpose(frames)
    assert [row[f"age_{name}_ms"] for name in ("min", "median", "p95", "max")] == pytest.approx(
        np.percentile(ages_ms, [0, 50, 95, 100])
    )
    assert (row["mad"], row["psnr"]) == pytest.approx((mses.mean() / 2, 10 * np.log10(255**2 / mses.mean())))
    assert (row["frozen_s"], row["uplink_mbps"]) == pytest.approx((0.1 * (ages_ms > 4).sum(), 0.04))


def test_five_mbps_is_an_outage_and_zero_has_a_band_of_its_own():
    assert [band_of(rate) for rate in (5.01, 5, 0.001, 0)] == ["over 5", "1 to 5", "under 0.05", "zero"]


def test_the_verdict_names_whatever_wins():
    rows = [{"strategy": "hold", "mad": 1, "srt_mean_ms": 50}, {"strategy": "agents", "mad": 2, "srt_mean_ms": 50}]
    assert verdict(rows) == "Lowest error: hold (MAD 1.00). Soonest new objects: hold and agents (50 ms)."
