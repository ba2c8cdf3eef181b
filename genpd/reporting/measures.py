"""How tables head, format and explain a measure. One that is not known here is shown under its own name."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from genpd.reporting.tables import Column, Row, Table

MAX_DRIVES_SHOWN = 40
MAD_MEANING = "mean absolute difference from the true picture, in grey levels from 0 to 255. Lower is better"
KNOWN = {
    "mad": ("MAD", "{:.2f}", MAD_MEANING),
    "psnr": ("PSNR", "{:.2f}", "peak signal-to-noise ratio in dB. Higher is better"),
    "ssim": ("SSIM", "{:.3f}", "structural similarity, which is 1 for the true picture"),
    "sharpness": ("Sharpness", "{:.2f}", "image gradient over the truth's. Blur lowers MAD, and shows here"),
    "displacement_px": ("Misplaced", "{:.2f} px", "how far content is from where it should be"),
    "lpips": ("LPIPS", "{:.4f}", "perceptual distance, by a neural network. Lower is better"),
    "floor_mad": (
        "Autoencoder floor",
        "{:.2f}",
        "MAD of the true future after the model's own encoding and decoding. "
        "If it is far above a few grey levels, suspect the weights or the settings",
    ),
    "context_mad": ("Returned context", "{:.2f}", "MAD of the real frames as the model gives them back"),
    "road_users_erased": ("Road users erased", "{}", ""),
    "mad_young": ("MAD, young", "{:.2f}", "MAD while the newest real frame is recent enough to predict from"),
    "mse": ("MSE", "{:.1f}", "mean squared error, in grey levels squared"),
    "object_mad": ("MAD inside", "{:.1f}", "MAD inside objects in their first second in view"),
    "objects_missing": ("Not yet shown", "{:.2f}", "new objects in view that the screen lacks, in an average picture"),
    "jump_mad": ("Jump", "{:.1f}", "MAD between two pictures when real frames return after a gap"),
    "compute_ms": ("Compute", "{:.1f} ms", "time charged at the operator's end, for each picture"),
}
FVD = Column(
    "FVD",
    "{fvd:.0f} ({fvd_clips} clips)",
    meaning="Fréchet Video Distance. Lower is better; it is too high on few clips, so compare only equal counts",
)


def is_measured(value: Any) -> bool:
    """Whether a journal's value is a number that can be averaged."""
    return type(value) is int or (type(value) is float and not math.isnan(value))


def measure_column(name: str) -> Column:
    """Return the column for the measure that rows hold as `name`."""
    heading, number, meaning = KNOWN.get(name, (name, "{:.4g}", ""))
    return Column(heading, lambda row: number.format(row[name]), meaning=meaning)


def interval_column(heading: str, name: str, spec: str, meaning: str) -> Column:
    """Return the column for an interval that rows hold as `name`, `name_low` and `name_high`, formatted by `spec`."""

    def text(row: Row) -> str:
        limits = f" ({row[f'{name}_low']:{spec}} to {row[f'{name}_high']:{spec}})" if f"{name}_low" in row else ""
        return f"{row[name]:{spec}}{limits}"

    return Column(heading, text, meaning=meaning)


def change_column(heading: str, name: str, meaning: str = "") -> Column:
    """Return the column for a paired difference."""
    meaning += ". Each drive counts once, however long. In brackets, with enough footage: the paired 95% interval"
    return interval_column(heading, name, "+.2f", meaning)


def by_drive(rows: Iterable[Row], rival: str, count: str, measure: str, scope: str, name: str = "") -> Table:
    """Return one measure with a row for each drive and a column for each rival, the highest values first.

    Args:
        rows: One for each drive and rival.
        rival: The key that names the rival, such as `model`.
        count: The key that counts the drive's footage, such as `clips`.
        measure: The key to show.
        scope: What the rivals were compared on, for the caption.
        name: The stem of its LaTeX file.
    """
    drives: dict[str, dict[str, Any]] = {}
    for row in rows:
        drive = drives.setdefault(row["drive"], {"drive": row["drive"], "count": row[count], "rivals": {}})
        if row.get(measure) is not None:
            drive["rivals"][row[rival]] = row
    column = measure_column(measure)
    ranked = sorted(drives.values(), key=lambda drive: -sum(row[measure] for row in drive["rivals"].values()))
    caption = f"{column.heading} by drive, highest first. {scope}."
    if len(ranked) > MAX_DRIVES_SHOWN:
        caption += f" These are {MAX_DRIVES_SHOWN} of {len(ranked):,}; drives.csv has them all."

    def column_of(who: str) -> Column:
        return Column(who, lambda drive: column.cell(drive["rivals"][who]))

    rivals = dict.fromkeys(who for drive in drives.values() for who in drive["rivals"])
    first, last = Column("Drive", "{drive}", is_number=False), Column(count.capitalize(), "{count}")
    return Table([first, *map(column_of, rivals), last], ranked[:MAX_DRIVES_SHOWN], caption, name)


def measures_in(rows: Sequence[Row], others: Collection[str]) -> list[str]:
    """Return the keys that hold a number in some row, less `others`."""
    found = dict.fromkeys(key for row in rows for key, value in row.items() if is_measured(value))
    return [key for key in found if key not in others]
