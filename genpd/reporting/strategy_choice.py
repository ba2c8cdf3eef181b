"""Which strategy to deploy."""

from collections.abc import Mapping

from genpd.reporting.intervals import Ranking, requirement
from genpd.reporting.page import Answer
from genpd.reporting.plots import Bar, Style
from genpd.reporting.simulation import StrategyContest
from genpd.reporting.simulation_tables import label_of
from genpd.reporting.tables import Row
from genpd.reporting.wording import listed, relative

MEASURE = "Error on screen: the mean absolute difference (MAD) from the true present, in grey levels from 0 to 255."
IN_TIME = " Beside it, the new road users that were on screen within 250 ms."


def answer(contest: StrategyContest, styles: Mapping[str, Style]) -> Answer:
    """Choose by error, among the strategies that no rival clearly beats at showing new road users in time."""
    rows = {row["strategy"]: row for row in contest.summary}
    mads, frames, events = contest.scores("mad"), contest.scores("frames"), contest.scores("events")
    safe = list(rows)
    if has_events := events[contest.reference].any():
        late = {name: 1 - shares for name, shares in contest.recovered_shares().items()}
        safe = contest.clusters.rank(late, events[contest.reference]).leaders or safe
    ranking = contest.clusters.rank({name: mads[name] for name in rows if name in safe}, frames[contest.reference])
    by_error = sorted(rows.values(), key=lambda row: row["mad"])
    bars = [Bar(label_of(row), row["mad"], _label(row), styles[row["strategy"]]["color"]) for row in by_error]
    return Answer(contest.scope, *_choose(contest, rows, ranking), MEASURE + IN_TIME * bool(has_events), bars)


def _label(row: Row) -> str:
    return f"{row['mad']:.2f}" + (f", {row['recovered']} of {row['events']} in time" if row["events"] else "")


def _choose(contest: StrategyContest, rows: Mapping[str, Row], ranking: Ranking) -> tuple[str, str]:
    """Return the headline and its reasons."""
    name, reference = ranking.lowest, contest.reference
    best = rows[name]
    if len(rows) == 1:
        return f"{name} has no rival here.", "No other strategy ran on the same episodes, link and compute."
    if not ranking.leaders:
        advice = "Add drives, or raise `--offsets` and lower `--clip-seconds`."
        return "Too little footage to choose a strategy.", f"{requirement('episodes')} {advice}"
    gain = f"{relative(best['mad'], rows[reference]['mad'])} that of {reference}"
    sentences = [f"The error of {name} is " + (f"{best['mad']:.2f}" if name == reference else gain)]
    if best["events"]:
        sentences[0] += f", and it shows {best['recovered']:,} of {best['events']:,} new road users within 250 ms."
    else:
        sentences[0] += ". No new road user was followed, so this says nothing of how soon one is shown."
    if passed_over := [row["strategy"] for row in rows.values() if row["mad"] < best["mad"]]:
        sentences.append(f"Error is lower with {listed(passed_over)}, but clearly fewer are shown in time.")
    if others := ranking.leaders[1:]:
        sentences.append(f"The 95% intervals cannot tell it from {listed(others)}; more drives might.")
        if len(ranking.leaders) == len(rows):
            return "No strategy is clearly better than the others.", " ".join(sentences)
        return f"No clear winner, though {name} is ahead.", " ".join(sentences)
    return f"Deploy {name}.", " ".join(sentences)
