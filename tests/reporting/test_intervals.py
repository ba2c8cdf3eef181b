import numpy as np
import pytest

from genpd.reporting.intervals import Clusters, t_quantile


def clips(drives, each=3, hop=17, **more):
    return [{"drive": str(drive), "start": hop * index, **more} for drive in range(drives) for index in range(each)]


@pytest.mark.parametrize(("degrees", "tabulated"), [(2, 4.303), (4, 2.776), (30, 2.042), (100_000, 1.960)])
def test_t_quantiles_match_the_table(degrees, tabulated):
    assert t_quantile(degrees) == pytest.approx(tabulated, abs=2e-3)


@pytest.mark.parametrize("drives", [3, 5, 12])
def test_intervals_hold_the_truth_95_times_in_100_when_clips_of_a_drive_are_alike(drives):
    rng, clusters = np.random.default_rng(0), Clusters(clips(drives, 10))
    draws = (rng.normal(size=drives).repeat(10) + rng.normal(0, 0.3, drives * 10) for _ in range(1000))
    assert np.mean([one.low < 0 < one.high for one in map(clusters.interval, draws)]) == pytest.approx(0.95, abs=0.02)


def test_a_model_that_gains_nothing_rarely_passes_when_drives_are_unequal():
    rng, sizes = np.random.default_rng(0), [67, 9, 3, 1, 1]
    clusters = Clusters([{"drive": str(drive)} for drive in np.arange(5).repeat(sizes)])
    draws = (rng.normal(0, [3, 1, 1, 0.5, 0.5]).repeat(sizes) + rng.normal(size=81) for _ in range(2000))
    assert np.mean([clusters.interval(draw).is_negative for draw in draws]) <= 0.025


def test_many_clips_of_one_lucky_drive_prove_nothing():
    rows = [{"drive": drive} for drive in ["lucky"] * 50 + ["b", "c", "d"]]
    interval = Clusters(rows).interval(np.array([-5.0] * 50 + [1] * 3))
    assert interval.low < interval.mean < 0 < interval.high


@pytest.mark.parametrize(
    ("rows", "are_enough"),
    [
        (clips(2, 1), False),
        (clips(4, 1), False),
        (clips(5, 1), True),
        (clips(3, 2), True),
        (clips(2, 100, hop=1), False),
        (clips(4, 3, journey="four cameras"), False),
        (clips(1, 100), True),
    ],
)
def test_how_much_footage_an_interval_takes(rows, are_enough):
    assert (Clusters(rows).interval(np.ones(len(rows))).low is not None) == are_enough


def test_a_long_drive_counts_as_a_few_stretches():
    assert Clusters(clips(1, 5000)).count == 8


def test_leaders_are_those_that_the_lowest_does_not_beat():
    noise = np.tile([1.0, -1, 0], 2)
    ranking = Clusters(clips(6, 1)).rank({"far": noise * 0 + 9, "near": noise + 5.1, "lowest": 5 - noise})
    assert (list(ranking.means), ranking.leaders) == (["lowest", "near", "far"], ["lowest", "near"])
