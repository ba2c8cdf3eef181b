"""Keeping what a model was trained on apart from what it is scored on. A journey is never on both sides."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from genpd.core.errors import InputError
from genpd.datamodules.seen import VALIDATED, Seen, by_journey, entries_for
from genpd.datamodules.windows import Window, by_drive, spread
from genpd.sources import DataSettings, Drive, Skipped
from genpd.sources.synthetic import SceneDrive

SIDES = ("train", "val", "test")
VALIDATION_SHARE = 0.2
MAX_VALIDATION_JOURNEYS = 32
GAP_S = 2.0  # between the two parts of a lone journey


class Selection(NamedTuple):
    """The windows to score, how many there were to choose from, and what was left out."""

    windows: list[Window]
    available: int
    skipped: list[Skipped]


class Split(NamedTuple):
    """The windows to train and to validate on, and the entries that this adds to the weights' `trained_on`."""

    training: list[Window]
    validation: list[Window]
    record: frozenset[str]


def choose_unseen(windows: Sequence[Window], trained_on: Iterable[str], count: int | None = None) -> Selection:
    """Spread `count` windows, or take all, over the footage that none of the weights have seen."""
    seen = Seen(trained_on)
    chosen: list[Window] = []
    left_out: set[Window] = set()
    while True:
        left_out |= seen.among(windows, chosen)
        if chosen and left_out.isdisjoint(chosen):
            break
        if not (chosen := spread([window for window in windows if window not in left_out], count)):
            break
    reason = "left out for every model, because one was trained on that footage or on its journey."
    counts = Counter(window.drive for window in windows if window in left_out)
    skipped = [Skipped(drive.name, f"{clips} clip{'s' * (clips > 1)} {reason}") for drive, clips in counts.items()]
    return Selection(chosen, len(windows) - len(left_out), skipped)


def chose_checkpoint(windows: Sequence[Window], trained_on: Iterable[str]) -> set[Window]:
    """Return the windows from footage on which a model's weights were picked as the best."""
    return Seen.in_validation(trained_on).among(windows, windows)


def split(
    training: Sequence[Window],
    scored: Sequence[Window],
    trained_on: frozenset[str],
    validation_clips: int | None = None,
    training_clips: int | None = None,
) -> Split:
    """Split footage by journey, or a lone journey in time.

    The `val` and `test` parts are never trained on. Without a `val` part, a fifth of the journeys is held out, from
    real footage where there is enough of it. No copy of a training clip is validated on.

    Args:
        training: Every window that could be trained on.
        scored: Every window that could be validated on.
        trained_on: What the starting weights have seen, which is never validated on.
        validation_clips: How many windows to validate on; None for all.
        training_clips: How many of the training windows `spread` will choose; None for all.
    """
    sides = _sides(list(by_drive([*training, *scored])))
    training = [window for window in training if sides[window.drive] in (None, "train")]
    known = Seen(trained_on).among(scored, ())
    unseen = [window for window in scored if window not in known]
    held_out = [window for window in unseen if sides[window.drive] == "val"]
    candidates = remaining = [window for window in unseen if sides[window.drive] in (None, "train")]
    kept = training
    while training and (held_out or remaining):
        if not held_out:
            held_out = _hold_out(remaining)
            kept, remaining = _outside(training, held_out), _outside(remaining, held_out)
        if kept:
            trained = record_of(kept, (), training_clips)
            if validation := choose_unseen(held_out, trained_on | trained, validation_clips).windows:
                return Split(kept, validation, trained | record_of((), validation))
        held_out = []
    # There is one journey, or there are only copies of one.
    while training and candidates:
        journey, lone = max(by_journey(candidates).items(), key=lambda item: len(item[1]))
        kept, end = _divide_in_time(by_journey(training)[journey], lone)
        validation, _, copies = choose_unseen(end, trained_on, validation_clips)
        if not copies:
            return Split(kept, validation, record_of(kept, validation, training_clips))
        candidates = choose_unseen(candidates, trained_on).windows  # only now is every clip worth decoding
    raise InputError(
        "Training needs a drive outside `val` and `test` folders, and one that these weights have not seen, "
        "to validate on. Add footage, or choose other built-in scenes with `data.first_scene`."
    )


def record_of(
    training: Sequence[Window], validation: Sequence[Window] = (), training_clips: int | None = None
) -> frozenset[str]:
    """Return the entries for `trained_on` of weights that were fitted to and chosen on these windows' drives."""
    sides = {(window.drive.journey, window.drive.split) for window in validation}
    trained, validated = {}, {}
    for drive, windows in by_drive(training).items():
        end = len(drive.times_s)
        if (drive.journey, drive.split) in sides:  # divided in time
            last_s = drive.times_s[max(window.indices[-1] for window in windows)]
            end = int(drive.times_s.searchsorted(last_s + GAP_S - 1e-6))
        trained[drive] = range(end)
    for drive, windows in by_drive(validation).items():
        start = min(window.start for window in windows) if drive in trained else 0
        validated[drive] = range(start, len(drive.times_s))
    entries = entries_for(trained, spread(training, training_clips), GAP_S / 2)
    return entries | {VALIDATED + entry for entry in entries_for(validated, validation)}


def unseen_scenes(settings: DataSettings, trained_on: Iterable[str]) -> DataSettings:
    """Move the built-in scenes past those that the weights have seen, if they have seen any of them."""
    names = (entry.removeprefix(VALIDATED).partition("@")[0].partition(":") for entry in trained_on)
    seeds = [int(seed) for kind, _, seed in names if kind == SceneDrive.kind and seed.isdecimal()]
    if any(0 <= seed - settings.first_scene < settings.scenes for seed in seeds):
        return replace(settings, first_scene=max(seeds) + 1)
    return settings


def first_unseen_frames(trained_on: Iterable[str]) -> Callable[[Drive], float]:
    """Return a function that gives the first frame of a drive whose own files none of the weights have seen."""
    return Seen(trained_on).first_unseen


def _sides(drives: Sequence[Drive]) -> dict[Drive, str | None]:
    """Give a drive that is in no part the part of its journey, the most reserved if there are several."""
    of_journey = {drive.journey: side for side in SIDES for drive in drives if drive.split == side}
    return {drive: drive.split or of_journey.get(drive.journey) for drive in drives}


def _outside(windows: Sequence[Window], others: Sequence[Window]) -> list[Window]:
    journeys = by_journey(others)
    return [window for window in windows if window.drive.journey not in journeys]


def _hold_out(windows: Sequence[Window]) -> list[Window]:
    journeys = list(by_journey(windows).values())
    real = [journey for journey in journeys if not isinstance(journey[0].drive, SceneDrive)]
    scenes = [journey for journey in journeys if isinstance(journey[0].drive, SceneDrive)]
    pool = real if len(real) > 1 else scenes or real
    count = min(max(1, round(len(pool) * VALIDATION_SHARE)), MAX_VALIDATION_JOURNEYS)
    return [window for index in range(count) for window in pool[int((index + 0.5) * len(pool) / count)]]


def _divide_in_time(training: Sequence[Window], scored: Sequence[Window]) -> tuple[list[Window], list[Window]]:
    """Validate on the end of each of a journey's drives, and train on what lies `GAP_S` before it."""
    groups = by_drive(scored)
    ends = {drive: group[-max(1, round(len(group) * VALIDATION_SHARE)) :] for drive, group in groups.items()}
    last_s = {drive: drive.times_s[end[0].start] - GAP_S for drive, end in ends.items()}
    if kept := [one for one in training if one.drive.times_s[one.indices[-1]] <= last_s.get(one.drive, -math.inf)]:
        return kept, [window for end in ends.values() for window in end]
    raise InputError(
        f"{next(iter(groups)).name} is too short to split into a training and a validation part, {GAP_S:g} s apart. "
        "Use a longer drive, or several."
    )
