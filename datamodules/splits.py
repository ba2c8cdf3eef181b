"""Keeping what a model was trained on apart from what it is scored on."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath

from genpd.core.errors import InputError
from genpd.datamodules.windows import Window, by_drive
from genpd.sources import Drive, Skipped
from genpd.sources.synthetic import SceneDrive

VALIDATION_SHARE = 0.2
MAX_VALIDATION_DRIVES = 32
GAP_S = 2.0  # between the two parts of a lone drive
UP_TO = "@"  # in `trained_on`, "identity@N" is the part of a drive before frame N


def first_unseen_frames(trained_on: Iterable[str]) -> Callable[[Drive], float]:
    """Return a function that gives a drive's first frame that none of the weights have seen."""
    first_unseen: dict[str, float] = {}
    for entry in trained_on:
        identity, _, end = entry.partition(UP_TO)
        first_unseen[identity] = max(first_unseen.get(identity, 0), int(end) if end else math.inf)
    kinds = {identity.partition(":")[0] for identity in first_unseen}  # spares reading a data set's many files
    return lambda drive: first_unseen.get(drive.identity, 0) if drive.kind in kinds else 0


def leave_out_trained(windows: Sequence[Window], trained_on: Iterable[str]) -> tuple[list[Window], list[Skipped]]:
    """Drop the windows that any of the weights have seen."""
    first_unseen = first_unseen_frames(trained_on)
    kept, skipped = [], []
    for drive, group in by_drive(windows).items():
        unseen = [window for window in group if window.start >= first_unseen(drive)]
        kept += unseen
        if len(unseen) < len(group):
            reason = f"{len(group) - len(unseen)} clips left out for every model, because one was trained on them."
            skipped.append(Skipped(drive.name, reason))
    return kept, skipped


def split(
    training: Sequence[Window], scored: Sequence[Window], trained_on: frozenset[str]
) -> tuple[list[Window], list[Window], set[str]]:
    """Split footage by drive, or a lone drive in time.

    Folders named `val` and `test` are honoured: neither is trained on. Otherwise a fifth of the drives is held out,
    from real footage where there is enough of it.

    Args:
        training: Every window that could be trained on.
        scored: Every window that could be validated on.
        trained_on: What the starting weights have seen, which is never validated on.

    Returns:
        The training windows, the validation windows, and the identities of what is trained on.
    """
    set_aside = {drive for drive in by_drive(training) if _folders(drive) & {"val", "test"}}
    training = [window for window in training if window.drive not in set_aside]
    unseen = by_drive(leave_out_trained(scored, trained_on)[0])
    candidates = [drive for drive in unseen if "test" not in _folders(drive)]
    if not training or not candidates:
        raise InputError(
            "Training needs a drive outside `val` and `test` folders, and one that these weights have not seen, "
            "to validate on. Add footage, or choose other built-in scenes with --data.first_scene."
        )
    held_out = [drive for drive in candidates if "val" in _folders(drive)] or _choose_held_out(candidates)
    identities = {drive.identity for drive in held_out}
    kept = [window for window in training if window.drive.identity not in identities]
    if not kept:
        return _split_in_time(training, unseen[held_out[0]])
    return kept, [window for drive in held_out for window in unseen[drive]], {window.drive.identity for window in kept}


def _folders(drive: Drive) -> set[str]:
    return {part.lower() for part in PurePosixPath(drive.name).parent.parts}


def _choose_held_out(candidates: list[Drive]) -> list[Drive]:
    real = [drive for drive in candidates if not isinstance(drive, SceneDrive)]
    pool = real if len(real) > 1 else [drive for drive in candidates if drive not in real] or real
    count = min(max(1, round(len(pool) * VALIDATION_SHARE)), MAX_VALIDATION_DRIVES)
    return [pool[int((index + 0.5) * len(pool) / count)] for index in range(count)]


def _split_in_time(training: Sequence[Window], scored: Sequence[Window]) -> tuple[list[Window], list[Window], set[str]]:
    validation = list(scored[-max(1, round(len(scored) * VALIDATION_SHARE)) :])
    drive, boundary = validation[0].drive, validation[0].start
    kept = [
        window for window in training if window.drive.times_s[window.indices[-1]] <= drive.times_s[boundary] - GAP_S
    ]
    if not kept:
        raise InputError(
            f"{drive.name} is too short to split into a training and a validation part, {GAP_S:g} s apart. "
            "Use a longer drive, or several."
        )
    return kept, validation, {f"{drive.identity}{UP_TO}{boundary}"}
