"""The results of training: `steps.csv`, `report.html`, and whether it helped."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from genpd.core.errors import InputError
from genpd.reporting.intervals import Clusters, Interval, requirement
from genpd.reporting.measures import MAD_MEANING, by_drive
from genpd.reporting.page import Answer, write_page
from genpd.reporting.plots import Bar, Plot, Style, styles_of
from genpd.reporting.samples import Sample, clip_path
from genpd.reporting.tables import Column, Row, Table, write_rows
from genpd.reporting.verdicts import values_of
from genpd.reporting.wording import counted, listed, relative
from genpd.reporting.worst_clips import ShownClip
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder

STALE, BEFORE, AFTER = "stale frame", "before", "after"
MAX_MARKED_POINTS = 50
COLUMNS = (
    Column("Weights", "{name}", is_number=False),
    Column("Validation MAD", "{mad:.3f}"),
    Column("vs stale", "{vs_stale:.3f}", meaning="MAD over that of the last real frame, held on screen"),
)


def report_training(run: RunFolder, best_step: int | None = None, folder: Path | None = None) -> bool:
    """Write the files and print the answer. Returns whether training lowered the validation error.

    Args:
        run: The model's folder.
        best_step: The step whose weights it keeps, or 0 for those that it started from. By default, as the run says.
        folder: Where the files go, if not into `run`.
    """
    card, folder = run.read_card(), folder or run.path
    steps: dict[int, Record] = defaultdict(dict)
    for record in run.records("step"):  # a resumed run repeats some; its own stand
        steps[record["step"]] |= record
    rows = [steps[step] for step in sorted(steps)]
    write_rows(folder / "steps.csv", ["step", "loss", "lr", "val_mad", "stale_mad"], rows)

    validations = [row for row in rows if "val_mad" in row]
    if not validations:
        raise InputError(f"{run.path} stopped before its first validation, so it has no results. Train it first.")
    best_step = _kept_step(card, validations) if best_step is None else best_step
    first, kept = validations[0], steps[best_step]
    scores = {STALE: first["stale_mad"], BEFORE: first["val_mad"], AFTER: kept["val_mad"]}
    clips, styles, scope = _paired_clips(first, kept), styles_of(scores, STALE), _scope(card, kept)
    bars = [Bar(name, mad, f"{mad:.2f}", styles[name]["color"]) for name, mad in scores.items()]
    answer = Answer(scope, *_verdict(scores, clips, best_step), f"MAD: the {MAD_MEANING}.", bars)
    comparison = _comparison(scores, best_step, scope)
    comparison.print()
    print(answer)
    write_page(
        folder / "report.html",
        "training.html.jinja",
        card=card,
        answer=answer,
        comparison=comparison,
        worst=_worst_clip(run, card, clips),
        drives=by_drive(_drive_rows(clips), "weights", "clips", "mad", scope, "drives"),
        plots=_curves(rows, best_step, styles),
        problems=Problems.read(run),
        shortfalls=_shortfalls(card, rows[-1]["step"]),
    )
    return scores[AFTER] < scores[BEFORE]


def _kept_step(card: Row, validations: Sequence[Row]) -> int:
    """Format 1 does not say. It keeps the best trained weights, even when the first ones were better."""
    if "best" in card:
        return card["best"]["step"]
    return min(reversed(validations[1:] or validations), key=lambda row: row["val_mad"])["step"]


def _shortfalls(card: Row, last_step: int) -> list[str]:
    """A run that is limited in minutes may end at any step."""
    if card.get("minutes") or last_step >= card.get("steps", 0):
        return []
    return [f"Unfinished: it stopped after {last_step:,} of {counted(card['steps'], 'step')}."]


def _paired_clips(first: Row, kept: Row) -> list[Record]:
    """Return each validation clip with its three scores."""
    before = {(clip["drive"], clip["start"]): clip["mad"] for clip in first.get("clips", ())}
    return [
        clip | {STALE: clip["stale_mad"], BEFORE: before[key], AFTER: clip["mad"]}
        for clip in kept.get("clips", ())
        if (key := (clip["drive"], clip["start"])) in before
    ]


def _scope(card: Row, kept: Row) -> str:
    clips = f"{counted(len(kept['clips']), 'clip')} of " if "clips" in kept else ""
    return f"Validated on {clips}{listed(card['validation_drives'])}, at {card['config']['resolution']}"


def _verdict(scores: Mapping[str, float], clips: Sequence[Row], best_step: int) -> tuple[str, str]:
    """Return the headline and its reasons."""
    if best_step == 0:
        return (
            "Training did not help.",
            "No step lowered the error, so the folder keeps the weights that it began with.",
        )
    gain = (
        f"The error is {relative(scores[AFTER], scores[BEFORE])} that of the first weights, "
        f"and {relative(scores[AFTER], scores[STALE])} the stale frame's."
    )
    if scores[AFTER] >= scores[BEFORE]:
        return "Training did not help.", f"{gain} This folder has the trained weights, so use the first ones instead."
    change = Clusters(clips).interval(values_of(clips, AFTER) - values_of(clips, BEFORE)) if clips else Interval(0)
    if change.is_negative is None:
        lack = requirement("clips") if clips else "This run kept no scores of single clips for an interval."
        return "Too little footage to tell whether training helped.", f"{gain} {lack}"
    interval = f"On the average drive, the change in MAD has a 95% interval of {change.low:+.2f} to {change.high:+.2f}."
    if not change.is_negative:
        return "Training did not clearly help.", f"{gain} {interval}"
    is_useful = scores[AFTER] < scores[STALE]
    return "Training helped." if is_useful else "Training helped, but not enough to use.", f"{gain} {interval}"


def _comparison(scores: Mapping[str, float], best_step: int, scope: str) -> Table:
    names = {AFTER: f"{AFTER} (step {best_step})"}
    rows = [
        {"name": names.get(name, name), "mad": mad, "vs_stale": mad / scores[STALE] if scores[STALE] else None}
        for name, mad in scores.items()
    ]
    return Table(COLUMNS, rows, f"Before and after training. {scope}.", "results")


def _worst_clip(run: RunFolder, card: Row, clips: Sequence[Record]) -> ShownClip | None:
    if not clips:
        return None
    row, config = max(clips, key=lambda clip: clip[AFTER]), card["config"]
    sample = Sample(clip_path(run.path / "samples", "trained", config["resolution"], row["drive"], row["start"]))
    return ShownClip(row | {"horizon": config["data"]["horizon"]}).add("after training", row[AFTER], sample)


def _drive_rows(clips: Sequence[Row]) -> list[Record]:
    drives = defaultdict(list)
    for clip in clips:
        drives[clip["drive"]].append(clip)
    return [
        {"drive": drive, "weights": name, "clips": len(own), "mad": float(np.mean(values_of(own, name)))}
        for drive, own in drives.items()
        for name in (STALE, BEFORE, AFTER)
    ]


def _curves(rows: Sequence[Row], best_step: int, styles: Mapping[str, Style]) -> list[Plot]:
    validation = Plot("Error on the validation clips.", "Step", "MAD", "validation")
    loss = Plot("What training minimises, on the training clips.", "Step", "Loss", "loss")
    for plot, key in ((validation, "val_mad"), (loss, "loss")):
        points = np.reshape([(row["step"], row[key]) for row in rows if row.get(key) is not None], (-1, 2))
        plot.axes.plot(*points.T, marker="." * (len(points) < MAX_MARKED_POINTS), color=styles[AFTER]["color"])
        plot.axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    kept = next(row for row in rows if row["step"] == best_step)
    validation.axes.axhline(kept["stale_mad"], **styles[STALE])
    validation.axes.plot(best_step, kept["val_mad"], "*", markersize=10, color=styles[AFTER]["color"], label="kept")
    return [validation, loss]
