import numpy as np
import pytest

from genpd.reporting import verdicts

STALE = [4.0, 8.0, 12.0, 16.0]


def row(errors, drive="a", rollout_s=0.0):
    steps = {f"mad_{step}": error for step, error in enumerate(errors, start=1)}
    return {"drive": drive, "mad": float(np.mean(errors)), "horizon": 4, "fps": 10, "rollout_s": rollout_s, **steps}


def test_two_clips_give_no_verdict():
    rows, stale = [row([1] * 4, drive) for drive in "ab"], [row(STALE)] * 2
    assert (verdicts.accuracy(rows, stale)["accurate"], verdicts.stability(rows, stale)["stable"]) == (None, None)


def test_one_long_drive_does_not_outweigh_a_gain_on_every_drive():
    errors = [("long", 30.0)] * 67 + [(str(drive), 4.0 + drive % 5) for drive in range(18) for _ in range(3)]
    rows, stale = ([row([share * error] * 4, drive) for drive, error in errors] for share in (0.75, 1))
    assert verdicts.accuracy(rows, stale)["accurate"] is True


def test_gains_on_short_drives_do_not_excuse_a_higher_error_over_all_clips():
    rows = [row([11] * 4, "long")] * 100 + [row([8] * 4, str(drive)) for drive in range(20)]
    result = verdicts.accuracy(rows, [row([10] * 4)] * 120)
    assert (result["mad_change_high"] < 0, result["accurate"]) == (True, False)


@pytest.mark.parametrize(
    ("erased", "total", "keeps"), [(0, 0, None), (1, 49, None), (2, 5, False), (1, 50, True), (3, 100, False)]
)
def test_keeping_road_users(erased, total, keeps):
    rows = [{"road_users": total, "road_users_erased": erased, "road_users_placed": 0}]
    assert verdicts.road_users(rows)["keeps_road_users"] is keeps


@pytest.mark.parametrize(
    ("errors", "stable", "curve"),
    [
        ([2, 4, 6, 8], True, ""),
        ([5, 6, 7, 8], False, ""),
        ([90, 85, 80, 70], False, "falling"),
        ([1, 5, 15, 40], False, "steep"),
    ],
)
def test_stability(errors, stable, curve):
    result = verdicts.stability([row(errors, drive) for drive in "abcde"], [row(STALE)] * 5)
    assert (result["stable"], result["curve"]) == (stable, curve)


def test_real_time_uses_the_clips_own_rate():
    assert [verdicts.real_time([row(STALE, rollout_s=seconds)])["real_time"] for seconds in (0.39, 0.41)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("rollout_s", "charged", "expected"),
    [
        (0.1, False, [0, 1, 3, 4]),
        (0.1, True, [0, 2, 4, 16]),
        (0.05, True, [0, 1.5, 3.5, 16]),
        (25, True, [0, 4, 12, 16]),
    ],
)
def test_on_screen_error_charges_compute_and_turns_stale_past_the_horizon(rollout_s, charged, expected):
    rows, delays_s = [row([1, 2, 3, 4], rollout_s=rollout_s)], np.array([0, 0.1, 0.3, 0.4])
    assert verdicts.error_on_screen(rows, [row(STALE)], delays_s, charged)[0] == pytest.approx(expected)
