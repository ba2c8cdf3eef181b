"""The four tests of a model, and the error that an operator would see."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genpd.reporting.intervals import Clusters
from genpd.reporting.tables import Row

FALLING = 0.95  # the last step's error, against the highest
STEEP = 1.5  # the error's growth over the rollout, against the stale frame's
MAX_ERASED = 0.02
MIN_ROAD_USERS = 50  # with fewer, one erased is already past the limit
AGE_SAMPLES = 9


def values_of(rows: Sequence[Row], name: str) -> np.ndarray:
    """Return one column of every row."""
    return np.array([row[name] for row in rows], float)


def step_errors(rows: Sequence[Row]) -> np.ndarray:
    """Return `mad_1` to `mad_K` of each clip: (clips, K)."""
    return np.column_stack([values_of(rows, f"mad_{step}") for step in range(1, rows[0]["horizon"] + 1)])


def accuracy(rows: Sequence[Row], stale: Sequence[Row]) -> dict[str, Any]:
    """Test whether a model's MAD is below the stale frame's, by journey and over all clips. Too few give None."""
    changes = values_of(rows, "mad") - values_of(stale, "mad")
    interval = Clusters(rows).interval(changes)
    return interval.columns("mad_change") | {"accurate": interval.is_negative and bool(changes.mean() < 0)}


def stability(rows: Sequence[Row], stale: Sequence[Row]) -> dict[str, Any]:
    """Test whether a model beats the stale frame at every step, and flag a curve that falls or rises steeply."""
    errors, baseline = step_errors(rows).mean(axis=0), step_errors(stale).mean(axis=0)
    curve = ""
    if errors[-1] < FALLING * errors.max():
        curve = "falling"
    elif errors[-1] - errors[0] > STEEP * max(baseline[-1] - baseline[0], 0):
        curve = "steep"
    is_stable = bool((errors < baseline).all()) if Clusters(rows).are_enough else None
    return {"stable": is_stable, "steps_better": int((errors < baseline).sum()), "curve": curve}


def real_time(rows: Sequence[Row]) -> dict[str, Any]:
    """Test Eq. 5, and Eq. 6 which is the same times K, at the highest frame rate among the clips."""
    budget_s = min(row["horizon"] / row["fps"] for row in rows)
    return {"real_time": bool(values_of(rows, "rollout_s").mean() < budget_s), "rollout_budget_s": budget_s}


def road_users(rows: Sequence[Row]) -> dict[str, Any]:
    """Test whether a model erases at most 2% of the road users. Nothing where they were not counted.

    Among too few it cannot pass, and it fails only if no further ones could have saved it.
    """
    rows = [row for row in rows if row.get("road_users") is not None]
    if not rows:
        return {}
    counts = {
        name: int(values_of(rows, name).sum()) for name in ("road_users", "road_users_erased", "road_users_placed")
    }
    total, erased, placed = counts.values()
    is_within_limit = erased <= MAX_ERASED * max(total, MIN_ROAD_USERS)
    verdict = None if is_within_limit and total < MIN_ROAD_USERS else is_within_limit
    shares = {"erased": erased / total, "placed": placed / total} if total else {}
    return counts | shares | {"keeps_road_users": verdict}


def error_on_screen(
    rows: Sequence[Row], stale: Sequence[Row], delays_s: np.ndarray, charge_compute: bool
) -> np.ndarray:
    """Return the error that an operator sees in each clip at each network delay: (clips, delays).

    A prediction is as old as the delay plus its rollout's time. A rollout slower than the frame interval also stays
    up until the next one ends, and ages further. Past the horizon the screen shows the stale frame, and at delay 0
    the real one. Errors between steps are interpolated. Without `charge_compute` this is Eq. 2.
    """
    fps, horizon = values_of(rows, "fps")[:, None], rows[0]["horizon"]
    predicted, held = (np.pad(step_errors(side), ((0, 0), (1, 0))) for side in (rows, stale))
    delay_steps, compute_steps = delays_s * fps, values_of(rows, "rollout_s")[:, None] * fps * charge_compute
    held = _at_steps(held, delay_steps)
    gain = np.zeros_like(held)
    for share in np.linspace(0, 1, AGE_SAMPLES):
        age_steps = delay_steps + compute_steps + share * np.maximum(0, compute_steps - 1)
        gain += (held - _at_steps(predicted, age_steps)) * ((age_steps <= horizon + 1e-9) & (delay_steps > 0))
    return held - gain / AGE_SAMPLES


def _at_steps(errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Interpolate each clip's errors (clips, K + 1) at its own fractional steps, holding the last."""
    steps = steps.clip(max=errors.shape[1] - 1)
    below, above = (np.take_along_axis(errors, side(steps).astype(int), 1) for side in (np.floor, np.ceil))
    return below + (above - below) * (steps % 1)
