"""The driving study's `report.html`, and its summary in the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from genpd.reporting.driving import ERROR_FACTOR, DrivingResults, Tolerance
from genpd.reporting.driving_film import film_path
from genpd.reporting.intervals import MIN_ROWS
from genpd.reporting.measures import interval_column
from genpd.reporting.page import Answer, write_page
from genpd.reporting.plots import LIMIT_COLOUR, Bar, Plot, Style, styles_of
from genpd.reporting.tables import Column, Row, Table
from genpd.reporting.wording import counted
from genpd.simulation.driving.car import DEPARTURE_M
from genpd.simulation.driving.driver import REACTION_S
from genpd.simulation.driving.study import FPS, HOLD

MAX_FILMS, MAX_PLOTTED_STREETS = 8, 6
LINE_COLOUR = "#d028c0"
DISPLAY_TERMS = {
    "hold": "the newest frame that has arrived, as a plain video link shows it",
    "predict": "the present, predicted from the pictures alone",
    "signals": "the present, predicted with the steering and with the car's speed and yaw rate, as late as the video",
}


NAMES = [Column("Display", "{display}", is_number=False), Column("Delay (ms)", "{delay_ms}", is_number=False)]
RESULT_COLUMNS = [
    *NAMES,
    Column(
        "Tolerated",
        lambda row: "yes" if row["is_tolerated"] else "no",
        is_number=False,
        tone=lambda row: "good" if row["is_tolerated"] else "bad",
    ),
    interval_column(
        "Lane error (m)", "lane_rms_m", ".2f", "RMS distance from the line: the streets' mean and its 95% interval"
    ),
    interval_column("Less hold's (m)", "vs_hold_m", "+.2f", "the difference in lane error, street by street"),
    Column("Worst (m)", "{lane_max_m:.2f}"),
    Column(
        "Departures",
        "{departures} of {episodes}",
        meaning=f"drives that ended {DEPARTURE_M} m from the line. Their other figures stop there, which flatters them",
    ),
    interval_column(
        "Reversals a minute", "reversals_per_min", ".0f", "turns of the steering by over half a degree at the tyres"
    ),
]
DRIVER_COLUMNS = [
    *NAMES,
    Column("Far gain", "{k_far:.3f}", meaning="tyre angle for each radian to the far point; the others likewise"),
    Column("Near gain", "{k_near:.3f}"),
    Column("Integral gain", "{k_integral:.4f}"),
    Column("Far point (m)", "{far_m:g}"),
    Column("Age (ms)", "{age_ms:.0f}", meaning="of the newest real frame behind the picture, on average"),
    Column("Predicted", "{predicted_share:.0%}", meaning="pictures that were predictions. The others were real frames"),
]


def print_summary(results: DrivingResults) -> None:
    """Print the main figures, the answer, and what is unfinished."""
    _results_table(results).print()
    if results.undelayed and results.summary:
        print(_answer(results, styles_of(results.displays, HOLD)))
    for sentence in _warnings(results):
        print(sentence)


def write_report(results: DrivingResults, path: Path) -> None:
    """Write the page, and beside it the `paper` folder."""
    styles, is_ready = styles_of(results.displays, HOLD), bool(results.undelayed and results.summary)
    delay_ms = max((row["delay_ms"] for row in results.summary), default=0)
    streets = range(min(results.config["streets"], MAX_PLOTTED_STREETS) * is_ready)
    write_page(
        path,
        "drive.html.jinja",
        results=results,
        warnings=_warnings(results),
        answer=is_ready and _answer(results, styles),
        terms=[term for term in DISPLAY_TERMS.items() if any(name.startswith(term[0]) for name in results.displays)],
        table=_results_table(results),
        drivers=Table(DRIVER_COLUMNS, results.summary, "The driver as tuned, and what it was shown.", "drivers"),
        curves=_curves(results, styles) if is_ready else [],
        paths=[_paths(results, delay_ms, number, styles) for number in streets],
        films=films_of(results)[:MAX_FILMS],
        facts={"fps": FPS, "reaction_ms": round(1000 * REACTION_S)},
    )


def films_of(results: DrivingResults) -> list[tuple[int, Path]]:
    """Return each delay's side-by-side videos, the longest delay first."""
    delays_ms = sorted({row["delay_ms"] for row in results.summary}, reverse=True)
    paths = ((delay_ms, film_path(run.path, delay_ms)) for delay_ms in delays_ms for run in results.runs)
    return [(delay_ms, path) for delay_ms, path in paths if path.exists()]


def _warnings(results: DrivingResults) -> list[str]:
    """Return what is unfinished, and where a predictor's figures are mostly those of held frames."""
    late = [
        row for row in results.summary if row["display"] != HOLD and row["delay_ms"] and row["predicted_share"] < 0.5
    ]
    return results.shortfalls + [
        f"{name} mostly showed real frames, because the model was too slow or had no forecast. "
        "To judge its pictures alone, add `--compute free`."
        for name in dict.fromkeys(row["display"] for row in late)
    ]


def _scope(results: DrivingResults) -> str:
    config = results.config
    link = f", with the delay added to the trace {config['trace']['name']}" if config["trace"] else ""
    return f"A model driver on {counted(config['streets'], 'synthetic street')} of {config['seconds']:g} s{link}"


def _results_table(results: DrivingResults) -> Table:
    few = f" An interval takes {MIN_ROWS} streets." * (results.config["streets"] < MIN_ROWS)
    return Table(RESULT_COLUMNS, results.summary, f"{_scope(results)}.{few}", "driving")


def _answer(results: DrivingResults, styles: Mapping[str, Style]) -> Answer:
    assert results.undelayed_rms_m is not None
    tolerances = sorted(map(results.tolerance, results.displays), key=lambda one: -(one.tolerated_ms or 0))
    first, *others = tolerances
    headline = ", ".join(
        [f"{first.display} tolerates {_amount(first)}", *(f"{one.display} {_amount(one)}" for one in others)]
    )
    failures = ", ".join(f"{one.display} at {one.failed_ms} ms" for one in tolerances if one.failed_ms is not None)
    reasons = (
        f"A delay is tolerated if no car leaves its lane and the lane error stays within {ERROR_FACTOR:g} times the "
        f"undelayed {results.undelayed_rms_m:.2f} m. {f'First failures: {failures}.' if failures else 'None failed.'}"
    )
    bars = [Bar(one.display, one.tolerated_ms or 0, _amount(one), styles[one.display]["color"]) for one in tolerances]
    measure = "The longest video delay tolerated, of those tried. The true limit lies between it and the first failure."
    return Answer(_scope(results), f"{headline}.", reasons, measure, bars)


def _amount(tolerance: Tolerance) -> str:
    if tolerance.tolerated_ms is None:
        return "none of the delays tried"
    return f"{'at least ' * (tolerance.failed_ms is None)}{tolerance.tolerated_ms} ms"


def _curves(results: DrivingResults, styles: Mapping[str, Style]) -> list[Plot]:
    def plot(caption: str, label: str, name: str, columns: Sequence[str], scale: float = 1.0) -> Plot:
        drawn = Plot(caption, "Video delay (ms)", label, name)
        for display in results.displays:
            delays_ms, mean, low, high = np.array(
                [[row[column] for column in ("delay_ms", *columns)] for row in results.rows_of(display)], float
            ).T
            drawn.axes.plot(delays_ms, scale * mean, **{"marker": "x", **styles[display]})
            drawn.axes.fill_between(delays_ms, low, high, color=styles[display]["color"], alpha=0.15, linewidth=0)
        drawn.axes.set_ylim(bottom=0)
        return drawn

    def banded(name: str) -> tuple[str, ...]:
        return name, f"{name}_low", f"{name}_high"

    error = plot(
        "Lane error. Bands are 95% intervals over streets.", "RMS offset (m)", "lane_error", banded("lane_rms_m")
    )
    limit_m = ERROR_FACTOR * (results.undelayed_rms_m or 0)
    error.axes.axhline(limit_m, color=LIMIT_COLOUR, linestyle=":", label="twice the undelayed error")
    shares = "departures", "departure_share_low", "departure_share_high"
    departures = plot(
        "Drives that left the lane.", "Share of drives", "departures", shares, 1 / results.config["streets"]
    )
    departures.axes.set_ylim(-0.03, 1.03)
    return [
        error,
        departures,
        plot("Steering reversals.", "Reversals a minute", "reversals", banded("reversals_per_min")),
    ]


def _paths(results: DrivingResults, delay_ms: int, number: int, styles: Mapping[str, Style]) -> Plot:
    """Draw one street from above, turned to run from left to right."""
    caption = f"Street {number + 1} at {delay_ms} ms. Its width is drawn larger than its length."
    plot, reference = (
        Plot(caption, "Along (m)", "To the left (m)", f"path_{number + 1}"),
        results.undelayed[number]["path"],
    )
    line = _points(reference, "line_x_m", "line_y_m")
    turn = np.exp(-1j * np.angle(line[-1] - line[0]))
    along = (line - line[0]) * turn
    plot.axes.fill_between(
        along.real, along.imag - DEPARTURE_M, along.imag + DEPARTURE_M, color="grey", alpha=0.15, lw=0
    )
    plot.axes.plot(along.real, along.imag, color=LINE_COLOUR, linewidth=0.8, label="the line, in its lane")
    for display in results.displays:
        if episodes := results.episodes.get((display, delay_ms)):
            path = (_points(episodes[number]["path"], "x_m", "y_m") - line[0]) * turn
            plot.axes.plot(path.real, path.imag, markevery=FPS, **styles[display])
            if episodes[number]["departures"]:
                plot.axes.plot(path.real[-1], path.imag[-1], "*", color=LIMIT_COLOUR, markersize=9, label="departure")
    return plot


def _points(path: Row, x_name: str, y_name: str) -> np.ndarray:
    return np.array(path[x_name]) + 1j * np.array(path[y_name])
