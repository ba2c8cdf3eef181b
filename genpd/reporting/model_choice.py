"""Which model to use at a given delay."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from genpd.reporting.benchmark import Benchmark, ModelContest
from genpd.reporting.intervals import Ranking, requirement
from genpd.reporting.page import Answer
from genpd.reporting.plots import Bar, Style
from genpd.reporting.series import BASELINE, Series
from genpd.reporting.wording import listed, relative

USUAL_DELAY_MS = 300
DELAY_STEP_MS = 50
MAX_DELAYS = 20
MEASURE = (
    "Error on screen: the mean absolute difference (MAD) from the true present, in grey levels from 0 to 255, "
    f"with each model's own time added to the delay. `{BASELINE}` is the stale frame, shown as it arrives."
)


def delays_ms(benchmark: Benchmark) -> list[int]:
    """Return the delays that a reader can choose: the usual one, and round ones as far as was predicted."""
    reach_ms = max((_reach_ms(contest) for contest in benchmark.contests), default=0)
    step_ms = DELAY_STEP_MS * max(1, math.ceil(reach_ms / DELAY_STEP_MS / MAX_DELAYS))
    return sorted({USUAL_DELAY_MS, *range(step_ms, math.floor(reach_ms) + 1, step_ms)})


def answers(contest: ModelContest, delays: Sequence[int], styles: Mapping[str, Style]) -> Iterator[Answer]:
    """Yield the answer at each delay in milliseconds."""
    errors = {one.model: one.on_screen(np.array(delays) / 1000) for one in contest.series}
    unsafe = {one.model for one in contest.models if one.summary.get("keeps_road_users") is False}
    for index, delay_ms in enumerate(delays):
        if delay_ms > _reach_ms(contest):
            reach = f"The models predicted {_reach_ms(contest):.0f} ms ahead. Raise `--data.horizon`."
            yield Answer(contest.scope, f"{delay_ms} ms was not measured.", reach, "", [])
            continue
        scores = {name: values[:, index] for name, values in errors.items()}
        everyone = contest.clusters.rank(scores)
        safe = contest.clusters.rank({name: values for name, values in scores.items() if name not in unsafe})
        headline, reasons = _choose(contest, safe, f"{delay_ms} ms")
        if passed_over := [one for one in contest.models if everyone.means[one.model] < safe.means[safe.lowest]]:
            reasons += f" {_erasers(passed_over)}"
        if contest.models and "road_users" not in contest.baseline.summary:
            reasons += " Whether prediction hides road users was not measured: add `--detector detr`."
        bars = [
            Bar(name, error, f"{error:.2f}" + ", erases road users" * (name in unsafe), styles[name]["color"])
            for name, error in everyone.means.items()
        ]
        yield Answer(contest.scope, headline, " ".join(reasons.split()), MEASURE, bars)


def _reach_ms(contest: ModelContest) -> float:
    return 1000 * contest.baseline.summary["rollout_budget_s"] + 1e-6


def _choose(contest: ModelContest, safe: Ranking, delay: str) -> tuple[str, str]:
    """Return the headline and its reasons, given the ranking of the stale frame and the models that erase nothing."""
    best = next(one for one in contest.series if one.model == safe.lowest)
    gain = f"{relative(safe.means[best.model], safe.means[BASELINE])} the stale frame's"
    if not contest.models:
        return "There is no model to compare.", "Only the stale frame has results here."
    if not safe.leaders:
        return f"Too little footage to choose a model for {delay}.", requirement("clips")
    if len(safe.means) == 1:
        return f"At {delay}, keep the stale frame.", "No model here keeps road users in the picture."
    if best.is_baseline:
        return f"At {delay}, keep the stale frame.", "No model that can be used lowers the error on screen."
    if BASELINE in safe.leaders:
        doubt = f"The error of {best.model} is {gain}, but with these clips that may be chance."
        return f"At {delay}, no model clearly beats the stale frame.", doubt
    if len({one.settings["device"] for one in contest.models}) > 1:
        return f"No winner at {delay}.", "The models were timed on different machines. Score them in one run."
    if best.summary["clips_chose_checkpoint"]:
        doubt = (
            f"The error of {best.model} is {gain}, but on footage that chose its checkpoint. Score it on other drives."
        )
        return f"No winner at {delay}.", doubt
    if others := safe.leaders[1:]:
        tie = f"The error of {best.model} is {gain}, but these clips cannot tell it from {listed(others)}."
        return f"At {delay}, predict; no single model wins.", f"{tie} {_safety(best)}"
    evidence = f"Its error on screen is {gain}, and the 95% intervals put it ahead of each rival."
    return f"At {delay}, use {best.model}.", f"{evidence} {_safety(best)}"


def _safety(series: Series) -> str:
    summary = series.summary
    if "road_users" not in summary:
        return ""
    counts = f"{summary['road_users_erased']:,} of {summary['road_users']:,} road users"
    return f"It erased {counts}{'' if summary['keeps_road_users'] else ', too few to judge by'}."


def _erasers(series: Sequence[Series]) -> str:
    shares = listed(f"{one.model} ({one.summary['erased']:.0%})" for one in series)
    return f"A lower error does not make up for erasing road users, as with {shares}."
