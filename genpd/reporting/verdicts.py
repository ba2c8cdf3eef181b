"""The paper's three tests, and the error that an operator would see."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from genpd.reporting.tables import Row

RESAMPLES = 2000
FALLING = 0.95  # the last step's error, against the highest
STEEP = 1.5  # the error's growth over the rollout, against the stale frame's
AGE_SAMPLES = 9


def step_errors(row: Row) -> list[float]:
    """Return `mad_1` to `mad_K`."""
    return [row[f"mad_{step}"] for step in range(1, row["horizon"] + 1)]


def accuracy(rows: Sequence[Row], stale: Sequence[Row]) -> dict[str, Any]:
    """Test whether a model's MAD is below the stale frame's on the same clips, with a paired 95% interval.

    Clips of one drive are alike, so whole drives are resampled where there are several.
    """
    by_drive = defaultdict(list)
    for row, baseline in zip(rows, stale, strict=True):
        by_drive[row["drive"]].append(row["mad"] - baseline["mad"])
    groups = list(by_drive.values()) if len(by_drive) > 1 else [[change] for change in by_drive.popitem()[1]]
    totals, counts = np.array([sum(group) for group in groups]), np.array([len(group) for group in groups])
    result: dict[str, Any] = {"mad_change": float(totals.sum() / counts.sum()), "accurate": None}
    if len(groups) > 1:
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(groups), size=len(groups)) for _ in range(RESAMPLES))
        low, high = np.quantile([totals[draw].sum() / counts[draw].sum() for draw in draws], [0.025, 0.975]).tolist()
        result |= {"mad_change_low": low, "mad_change_high": high, "accurate": high < 0}
    return result


def stability(rows: Sequence[Row], stale: Sequence[Row]) -> dict[str, Any]:
    """Test whether a model beats the stale frame at every step, and flag a curve that falls or rises steeply."""
    errors, baseline = (np.mean([step_errors(row) for row in group], axis=0) for group in (rows, stale))
    curve = ""
    if errors[-1] < FALLING * errors.max():
        curve = "falling"
    elif errors[-1] - errors[0] > STEEP * max(baseline[-1] - baseline[0], 0):
        curve = "steep"
    return {"stable": bool((errors < baseline).all()), "steps_better": int((errors < baseline).sum()), "curve": curve}


def real_time(rows: Sequence[Row]) -> dict[str, Any]:
    """Test Eq. 5, and Eq. 6 which is the same times K, at the highest frame rate among the clips."""
    budget_s = min(row["horizon"] / row["fps"] for row in rows)
    return {"real_time": bool(np.mean([row["rollout_s"] for row in rows]) < budget_s), "rollout_budget_s": budget_s}


def error_on_screen(
    rows: Sequence[Row], stale: Sequence[Row], delays_s: np.ndarray, charge_compute: bool
) -> np.ndarray:
    """Return the mean error that an operator sees at each network delay.

    A prediction is as old as the delay plus its rollout's time. A rollout slower than the frame interval also stays
    up until the next one ends, and ages further. Past the horizon the screen shows the stale frame, and at delay 0
    the real one. Errors between steps are interpolated. Without `charge_compute` this is Eq. 2.
    """
    total = np.zeros(len(delays_s))
    for row, baseline in zip(rows, stale, strict=True):
        steps_s = np.arange(row["horizon"] + 1) / row["fps"]
        compute_s = row["rollout_s"] * charge_compute
        waits_s = np.linspace(0, max(0, compute_s - 1 / row["fps"]), AGE_SAMPLES)
        ages_s = delays_s[:, None] + compute_s + waits_s
        predicted = np.interp(ages_s, steps_s, [0, *step_errors(row)])
        held = np.interp(delays_s, steps_s, [0, *step_errors(baseline)])[:, None]
        total += np.where((ages_s <= steps_s[-1] + 1e-9) & (delays_s[:, None] > 0), predicted, held).mean(axis=1)
    return total / len(rows)
