"""The results of training: `steps.csv`, `report.html`, and before against after."""

from collections import defaultdict

from genpd.reporting.page import BASELINE_COLOUR, Plot, write_page
from genpd.reporting.tables import Column, Table, write_csv
from genpd.runs.problems import Problems
from genpd.runs.run_folder import Record, RunFolder

COLUMNS = (
    Column("Weights", "{name}", is_number=False),
    Column("Validation MAD", "{mad:.3f}"),
    Column("vs stale", lambda row: f"{row['mad'] / row['stale']:.3f}" if row["stale"] else ""),
)


def report_training(run: RunFolder, best_step: int) -> bool:
    """Write the files and print the comparison. Returns whether training lowered the validation error."""
    steps: dict[int, Record] = defaultdict(dict)
    for record in run.records("step"):  # a resumed run repeats some; its own stand
        steps[record["step"]] |= record
    rows = [steps[step] for step in sorted(steps)]
    write_csv(run.path / "steps.csv", ["step", "loss", "lr", "val_mad", "stale_mad"], rows)

    stale, before, after = steps[0]["stale_mad"], steps[0]["val_mad"], steps[best_step]["val_mad"]
    scores = {"stale frame": stale, "before": before, f"after (step {best_step})": after}
    table = Table(COLUMNS, [{"name": name, "mad": mad, "stale": stale} for name, mad in scores.items()])
    table.print()

    curves = {"Training loss": "loss", "Validation MAD": "val_mad"}
    plot = Plot(curves, "Step", "")
    for title, key in curves.items():
        points = [(row["step"], row[key]) for row in rows if key in row]
        plot.panels[title].plot(*zip(*points, strict=True), ".-" if len(points) < 50 else "-")
    plot.panels["Validation MAD"].axhline(stale, color=BASELINE_COLOUR, linestyle="--", label="stale frame")
    content = {"card": run.read_card(), "comparison": table, "plot": plot, "problems": Problems.read(run)}
    write_page(run.path / "report.html", "training.html.jinja", **content)
    return after < before
