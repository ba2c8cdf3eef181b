"""Describing footage without scoring it. Nothing here imports torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from genpd.core.errors import InputError, spell_options
from genpd.core.progress import duration
from genpd.reporting.wording import counted
from genpd.sources import DataSettings, Drive, Footage, Skipped, choose_split
from genpd.sources.discover import survey
from genpd.sources.thinning import even_runs

MAX_LINES, MAX_NEEDS = 40, 3
HEADINGS = ("journey", "camera", "split", "frames", "FPS", "length", "gaps", "clips", "signals")
NUMERIC = range(3, 8)
UNKNOWN = "?"


def inspect(sources: Sequence[str], settings: DataSettings, lists_all: bool = False) -> int:
    """Print each journey's cameras, then what is left out. Returns 2 if any of that is damage, else 0."""
    footage = survey(sources, replace(settings, topic=settings.topic or "all"))
    journeys = defaultdict(list)
    for drive in footage.drives:
        journeys[drive.journey].append(drive)
    limit = None if lists_all else MAX_LINES
    needs = [spell_options(drive.refusal) for drive in footage.drives if drive.refusal]
    needs += _topics_to_choose(footage, settings)
    left_out = choose_split(footage, settings.split if footage.drives else None).skipped
    counts = {drive: _count_clips(drive, settings, left_out) for drive in footage.drives}

    if listed := [drive for drives in list(journeys.values())[:limit] for drive in drives]:
        rows = [(*_described(drive), *counts[drive], _signal_names(drive, left_out)) for drive in listed]
        _print_table([HEADINGS, *rows])
        _print_rest(len(journeys), limit)
        print(f"\n{counted(len(journeys), 'journey')}, {_total(footage.drives)}.")
    left_out = sorted(left_out, key=lambda skip: not skip.is_damage)
    _print_list("Left out", [f"{'(damage) ' * skip.is_damage}{skip.name}: {skip.reason}" for skip in left_out], limit)
    _print_list("Needed before a run", needs, limit and MAX_NEEDS)
    if empty := sorted(set(footage.refusals) - {drive.refusal for drive in footage.drives}):  # a path with no drive
        raise InputError(empty[0])
    return 2 * any(skip.is_damage for skip in left_out)


def _topics_to_choose(footage: Footage, settings: DataSettings) -> list[str]:
    topics = defaultdict(list)
    for drive in footage.drives:
        if drive.kind == "bag" and settings.topic is None:
            topics[drive.path].append(drive.camera)
    return [
        f"{path} has several cameras. Choose one, or all, with --data.topic."
        for path, found in topics.items()
        if found[1:]
    ]


def _count_clips(drive: Drive, settings: DataSettings, left_out: list[Skipped]) -> tuple[str, str]:
    """Return the number of gaps and of clips, and list the frames that are in no clip's reach."""
    length = settings.context + settings.horizon
    runs = [len(run.indices) for run in even_runs(drive, settings.target_fps)]
    clips = sum(len(range(0, run - length + 1, settings.hop or length)) for run in runs)
    if (short := sum(run for run in runs if run < length)) and drive.is_rate_known:
        reason = f"{short} thinned frames are in stretches shorter than a clip, which takes {length}."
        left_out.append(Skipped(drive.name, reason))
    return str(max(len(runs) - 1, 0)), str(clips) if drive.is_rate_known else UNKNOWN


def _described(drive: Drive) -> tuple[str, ...]:
    camera = drive.camera if drive.kind == "bag" else drive.name.removeprefix(f"{drive.journey}/")
    timing = (f"{drive.fps:.4g}", duration(_length_s(drive))) if drive.is_rate_known else (UNKNOWN, UNKNOWN)
    return (
        drive.journey,
        "-" if camera == drive.journey else camera,
        drive.split or "-",
        str(len(drive.times_s)),
        *timing,
    )


def _signal_names(drive: Drive, left_out: list[Skipped]) -> str:
    try:
        return " ".join(sorted(drive.signals if drive.path else drive.signals_between(0, 1))) or "-"
    except InputError as error:
        left_out.append(Skipped(drive.name, f"Its signals cannot be read. {error}", is_damage=True))
        return UNKNOWN


def _length_s(drive: Drive) -> float:
    return len(drive.times_s) / drive.fps


def _total(drives: Sequence[Drive]) -> str:
    frames = f"{counted(len(drives), 'drive')}, {sum(len(drive.times_s) for drive in drives):,} frames"
    return (
        f"{frames} in {duration(sum(map(_length_s, drives)))}" if all(one.is_rate_known for one in drives) else frames
    )


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for place, (journey, *others) in enumerate(rows):
        cells = enumerate(["" if place > 1 and journey == rows[place - 1][0] else journey, *others])
        print("  ".join(f"{cell:{'>' if at in NUMERIC else '<'}{widths[at]}}" for at, cell in cells).rstrip())


def _print_list(title: str, lines: Sequence[str], limit: int | None) -> None:
    if lines:
        print(f"\n{title}:", *lines[:limit], sep="\n  ")
        _print_rest(len(lines), limit)


def _print_rest(count: int, limit: int | None) -> None:
    if limit and count > limit:
        print(f"  ... and {count - limit:,} more, which --all lists.")
