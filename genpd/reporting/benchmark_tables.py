"""The benchmark's tables, for the page, the paper and the terminal."""

from collections.abc import Callable

from genpd.core.progress import duration
from genpd.reporting.benchmark import Benchmark, ModelContest
from genpd.reporting.measures import FVD, MAD_MEANING, by_drive, change_column, measure_column
from genpd.reporting.tables import Column, Row, Table
from genpd.reporting.verdicts import MAX_ERASED, MIN_ROAD_USERS
from genpd.reporting.wording import counted
from genpd.reporting.zero_shot_paper import TABLE_I

HOPEFUL_MARK = "†"
HOPEFUL = f"{HOPEFUL_MARK} Scored on footage that chose its checkpoint, which flatters it."
CURVES = {"": "", "falling": ", error falls", "steep": ", error rises steeply"}
MODEL = Column("Model", lambda row: row["model"] + f" {HOPEFUL_MARK}" * bool(row.get("clips_chose_checkpoint")), False)
SIZE = Column("Size", "{resolution}", is_number=False)
MAD = Column("MAD", "{mad:.2f} ± {mad_std:.2f}", meaning=f"{MAD_MEANING}. After ±, its standard deviation over clips")
VS_STALE = Column("vs stale", "{vs_stale:.2f}", meaning="MAD over that of the stale frame, on the same clips")
ROAD_USERS = (
    Column(
        "Erased",
        "{road_users_erased} of {road_users}",
        meaning="road users that the last real frame shows plainly, and that the model fades, squashes or loses",
    ),
    Column("Placed", "{placed:.0%}", meaning="those that are where they should be, about 333 ms ahead"),
)
PER_FRAME = Column("Per frame", lambda row: f"{duration(row['sec_per_frame'])} ± {duration(row['sec_per_frame_std'])}")
ROLLOUT = Column(
    "Rollout", lambda row: duration(row["rollout_s"]), meaning="the time to predict one clip's frames, after a warm-up"
)
VRAM = Column("Peak VRAM", "{peak_vram_gib:.2f} GiB")
RAM = Column("Peak RAM", "{peak_ram_gib:.2f} GiB", meaning="of the whole process")


def _verdict(heading: str, key: str, evidence: Callable[[Row], str], meaning: str) -> Column:
    def text(row: Row) -> str:
        answer = {True: "Yes", False: "No", None: "Too few"}[row.get(key)]
        return f"{answer}: {evidence(row)}"

    tones = {True: "good", False: "bad", None: "unsure"}
    return Column(heading, text, False, meaning, lambda row: tones[row.get(key)])


def _accuracy(row: Row) -> str:
    is_outweighed = row["mad_change"] < 0 and row.get("vs_stale", 0) >= 1
    return change_column("", "mad_change").cell(row) + ", but not lower over all clips" * is_outweighed


VERDICTS = (
    _verdict(
        "Accurate",
        "accurate",
        _accuracy,
        "its MAD minus the stale frame's is below zero: on the average drive, by the paired 95% interval in brackets, "
        "and over all clips",
    ),
    _verdict(
        "Not diverging",
        "stable",
        lambda row: f"better at {counted(row['steps_better'], 'step')}{CURVES[row['curve']]}",
        "it beats the stale frame at every step. An error that falls suggests a drift to a generic scene",
    ),
    _verdict(
        "Real time",
        "real_time",
        lambda row: f"{duration(row['rollout_s'])} for {duration(row['rollout_budget_s'])}",
        "predicting takes less time than the prediction covers",
    ),
    _verdict(
        "Keeps road users",
        "keeps_road_users",
        "{road_users_erased} of {road_users} erased".format_map,
        f"of at least {MIN_ROAD_USERS} that the last real frame shows plainly, it erases at most {MAX_ERASED:.0%}",
    ),
    Column(
        "Helps up to",
        lambda row: f"{row['helps_up_to_ms']:.0f} ms" if row["helps_up_to_ms"] else "never",
        meaning="the longest measured delay at which, with its own time added, it beats the stale frame on average",
    ),
)


def _caption(title: str, contest: ModelContest) -> str:
    is_hopeful = any(one.summary["clips_chose_checkpoint"] for one in contest.models)
    return f"{title}: {contest.scope}." + f" {HOPEFUL}" * is_hopeful


def measures_of(contest: ModelContest) -> list[str]:
    """Return the name of every metric that any of the rivals has, MAD first."""
    return list(dict.fromkeys(["mad", *(name for one in contest.series for name in one.measures)]))


def verdicts_table(contest: ModelContest) -> Table:
    """Return each model's verdicts, with their evidence."""
    rows = [one.summary for one in contest.models]
    return Table([MODEL, *VERDICTS], rows, _caption("Verdicts", contest), f"verdicts_{contest.name}")


def results_table(contest: ModelContest) -> Table:
    """Return every metric, the time and the memory."""
    devices = {one.settings["device"] for one in contest.series}
    columns = [MODEL, *[Column("Timed on", "{device}", False)] * (len(devices) > 1), MAD, VS_STALE, *ROAD_USERS]
    columns += [*map(measure_column, measures_of(contest)[1:]), FVD, PER_FRAME, ROLLOUT, VRAM, RAM]
    rows = [one.summary | {"device": one.settings["device"]} for one in contest.series]
    return Table(columns, rows, _caption("Results", contest), f"results_{contest.name}")


def drive_tables(contest: ModelContest) -> list[Table]:
    """Return a table by drive for each metric, MAD first."""
    rows = [row for one in contest.series for row in one.drive_rows]
    mad = by_drive(rows, "model", "clips", "mad", contest.scope, f"drives_{contest.name}")
    others = [*measures_of(contest)[1:], *["road_users_erased"] * ("road_users" in contest.baseline.summary)]
    return [mad, *(by_drive(rows, "model", "clips", measure, contest.scope) for measure in others)]


def pairs_table(benchmark: Benchmark) -> Table:
    """Return the interval between each two models."""
    columns = [
        Column("Model", "{model}", is_number=False),
        Column("Against", "{against}", is_number=False),
        SIZE,
        Column("Clips", "{clips}"),
        change_column("MAD difference", "mad_change", "the model's MAD minus the other's, so below zero it is better"),
        Column("Unlike", lambda row: "" if row["same_inputs"] else "only one had signals", is_number=False),
    ]
    return Table(columns, benchmark.pairs, "Each model against each other, on the same clips.", "pairs")


def paper_table(benchmark: Benchmark) -> Table:
    """Return the paper's figures for the models that were asked for, each under ours. Empty if it has none of them."""
    asked = {name.partition("[")[0] for card in benchmark.cards for name in card["config"]["models"]}
    rows = []
    for theirs in (row for row in TABLE_I if row["model"] in asked):
        for one in benchmark.series:
            if (one.rows[0]["model"].partition("[")[0], one.resolution) == (theirs["model"], theirs["resolution"]):
                rows.append(one.summary | {"source": f"this run, {counted(len(one.rows), 'clip')}"})
        rows.append(theirs | {"source": "the paper"})
    columns = [MODEL, SIZE, Column("Figures from", "{source}", is_number=False), MAD, PER_FRAME, ROLLOUT, VRAM]
    caption = "This run beside the paper's Table I. Its authors' figures are on other footage, and not measured here."
    return Table(columns, rows, caption, "beside_paper")
