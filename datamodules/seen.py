"""The record of what a model's weights have seen, and recognising that footage again.

The record is a set of text entries, `trained_on`:

- `scene:SEED` is a built-in scene, and `files:...` a drive whose files are unchanged. With `@N` an entry stands for
  the frames before N. Format 1 wrote `Drive.identity` here, which is still honoured.
- `pictures:SECONDS:HASHES` holds perceptual hashes of the frames used, at most that far apart, to recognise a copy.
- `validated:` before any of these marks footage that chose the checkpoint and was not trained on.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Self

import numpy as np

from genpd.core.cache import read_cache, write_cache
from genpd.core.digests import file_digest, fingerprint
from genpd.core.errors import InputError
from genpd.core.progress import progress_bar
from genpd.datamodules import picture_hash
from genpd.datamodules.picture_hash import HashIndex, Similarity
from genpd.datamodules.windows import Window, by_drive, spread
from genpd.sources import Drive
from genpd.sources.synthetic import SceneDrive

UP_TO, FILES, PICTURES, VALIDATED = "@", "files:", "pictures:", "validated:"
HASHED_WHOLE_S = 180  # of more footage than this, only the clips that are used are hashed
HASH_BUDGET = 400  # frames, unless they would lie further apart than this:
MAX_HASH_SPACING_S = 0.5
PROBE_SPACING_S = 1.5  # within a clip, whose two ends are always probed
PROBED_SIBLINGS = 8
PLACES = 1000  # parts of a drive, by which the cameras of a journey are lined up


def entries_for(spans: Mapping[Drive, range], used: Iterable[Window], margin_s: float = 0.0) -> frozenset[str]:
    """Record each drive up to the end of its span, decoding no more of long footage than its use does.

    Args:
        spans: For each drive, the frames that may be hashed.
        used: The clips that are fitted to or validated on.
        margin_s: Where a drive goes on, how much before the end is not hashed, because what follows looks like it.
    """
    entries, hashed = set(), {}
    for drive, span in spans.items():
        is_whole = span.stop >= len(drive.times_s)
        entries.add(_exact_name(drive) + ("" if is_whole else f"{UP_TO}{span.stop}"))
        if not isinstance(drive, SceneDrive):
            hashed[drive] = np.arange(span.start, span.stop - (0 if is_whole else round(margin_s * drive.fps)))
    seconds = sum(len(frames) / drive.fps for drive, frames in hashed.items())
    if is_long := seconds > HASHED_WHOLE_S:
        hashed = {drive: _covered(windows) for drive, windows in by_drive(used).items() if drive in hashed}
    spacing_s = min(MAX_HASH_SPACING_S, seconds / HASH_BUDGET)
    with progress_bar("Hashing pictures", len(hashed), is_long) as bar:
        for drive, frames in hashed.items():
            entries.add(_pictures_entry(drive, frames, max(1, int(spacing_s * drive.fps))))
            bar.update()
    return frozenset(entries)


def _covered(windows: Sequence[Window]) -> np.ndarray:
    """Return the frames that one drive's windows span, with those that thinning passes over."""
    is_covered = np.zeros(len(windows[0].drive.times_s), bool)
    for window in windows:
        is_covered[window.start : window.indices[-1] + 1] = True
    return np.flatnonzero(is_covered)


def _exact_name(drive: Drive) -> str:
    inner = [len(drive.times_s) * eighth // 8 for eighth in (1, 3, 5, 7)]  # many drives begin and end in black
    files = drive.files(inner)
    return f"{_family(drive)}:{fingerprint(files)}" if files else drive.identity


def _family(drive: Drive) -> str:
    """What can be said of a drive without reading a file."""
    return f"{FILES}{drive.kind}-{len(drive.times_s)}"


def _pictures_entry(drive: Drive, frames: np.ndarray, step: int) -> str:
    """Hash every `step`th frame of each run among `frames`, and its last."""
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    indices = [index for run in runs for index in np.union1d(run[::step], run[-1:]).tolist()]
    key = [drive.identity, [file_digest(path) for path in drive.files(indices)], indices, step]
    if not (entry := read_cache("pictures", key)):
        with closing(drive):
            hashes = [picture_hash.hash_frame(drive, index) for index in indices]
        entry = f"{PICTURES}{(step - 1) / drive.fps:.3f}:{picture_hash.encode(hashes)}"
        write_cache("pictures", key, entry)
    return entry


class Seen:
    """Tells which footage a record covers.

    Args:
        trained_on: The record's entries, of one model or of several.
    """

    def __init__(self, trained_on: Iterable[str]) -> None:
        self._ends: dict[str, float] = {}
        self._spacing_s = 0.0
        hashes = []
        try:
            for entry in trained_on:
                if entry.startswith(PICTURES):
                    _, spacing_s, text = entry.split(":")
                    self._spacing_s = max(self._spacing_s, float(spacing_s))
                    hashes.append(picture_hash.decode(text))
                elif not entry.startswith(VALIDATED):
                    name, _, end = entry.partition(UP_TO)
                    self._ends[name] = max(self._ends.get(name, 0), int(end) if end else math.inf)
        except (AttributeError, ValueError, zlib.error) as error:
            raise InputError(f"A model's `trained_on` is damaged ({error}). Restore its model.json.") from error
        self._pictures = HashIndex(np.concatenate(hashes)) if hashes else None
        # These spare reading the many files of a data set.
        self._kinds = {name.partition(":")[0] for name in self._ends}
        self._families = {name.rpartition(":")[0] for name in self._ends}
        self._first_unseen: dict[Drive, float] = {}
        self._probed: dict[tuple[Drive, int], Similarity] = {}

    @classmethod
    def in_validation(cls, trained_on: Iterable[str]) -> Self:
        """Return the footage that chose a checkpoint."""
        return cls(entry.removeprefix(VALIDATED) for entry in trained_on if entry.startswith(VALIDATED))

    def first_unseen(self, drive: Drive) -> float:
        """Return the first frame that is not recorded, going by a drive's files alone. Nothing is decoded."""
        if drive not in self._first_unseen:
            ends: list[float] = [0]
            with suppress(OSError):  # reading the clip will report it
                if drive.kind in self._kinds:  # a part's own frame numbers say nothing of the whole
                    known = self._ends.keys() & drive.identities
                    ends += [self._ends[name] if name == drive.identity else math.inf for name in known]
                if _family(drive) in self._families:
                    ends.append(self._ends.get(_exact_name(drive), 0))
            self._first_unseen[drive] = max(ends)
        return self._first_unseen[drive]

    def among(self, windows: Sequence[Window], suspects: Iterable[Window]) -> set[Window]:
        """Return the `windows` that are recorded, or were filmed beside such ones by another camera.

        Pictures are decoded only for the `suspects`, and for all of a journey in which one of them is found.
        """
        probed = defaultdict(list)
        for window in suspects if self._pictures else ():
            probed[window.drive.journey].append(window)
        found: set[Window] = set()
        for journey, parts in by_journey(windows).items() if self._ends or self._pictures else ():
            drives = by_drive(parts)
            seen = [window for window in parts if window.start < self.first_unseen(window.drive)]
            unknown = [group for drive, group in drives.items() if self.first_unseen(drive) < math.inf]
            if journey in probed and self._finds_any([*probed[journey], *_middles(unknown)]):
                seen = [window for group in drives.values() for window in self._search(group)]
            found.update(_with_other_cameras(seen, parts) if seen and len(drives) > 1 else seen)
        return found

    def _finds_any(self, windows: Sequence[Window]) -> bool:
        for drive, group in by_drive(windows).items():
            with closing(drive):
                if any(self._verdict(window) for window in group):
                    return True
        return False

    def _search(self, windows: Sequence[Window]) -> list[Window]:
        """Return the recorded windows of one drive, with blank ones next to them and single misses between them."""
        with closing(windows[0].drive):
            verdicts = [self._verdict(window) for window in windows]
        for order in (range(1, len(windows)), range(len(windows) - 2, -1, -1)):
            for index in order:
                if verdicts[index] is None and verdicts[index - order.step]:
                    verdicts[index] = True
        around = [False, *verdicts, False]
        return [window for at, window in enumerate(windows) if around[at + 1] or (around[at] and around[at + 2])]

    def _verdict(self, window: Window) -> bool | None:
        """Whether a window is recorded; None if it is blank."""
        drive = window.drive
        if window.start < self.first_unseen(drive):
            return True
        if not self._pictures or isinstance(drive, SceneDrive):
            return False
        best, frames = Similarity.BLANK, range(window.start, int(window.indices[-1]) + 1)
        for probe in self._probes(frames, drive.fps):
            best = max(best, similarity := self._similarity(drive, probe, self._pictures))
            for index in (probe - 1, probe + 1) if similarity is Similarity.CLOSE else ():
                if index in frames:
                    best = max(best, self._similarity(drive, index, self._pictures))
            if best is Similarity.SAME:
                return True
        return None if best is Similarity.BLANK else False

    def _similarity(self, drive: Drive, index: int, pictures: HashIndex) -> Similarity:
        if (drive, index) not in self._probed:
            self._probed[drive, index] = pictures.similarity(picture_hash.hash_frame(drive, index))
        return self._probed[drive, index]

    def _probes(self, frames: range, fps: float) -> list[int]:
        """Return every third frame of some runs along a clip, each run long enough to pass a hashed frame."""
        run = min(math.ceil(self._spacing_s * fps - 0.05), len(frames) - 1)
        starts = np.linspace(frames[0], frames[-1] - run, 1 + math.ceil(len(frames) / fps / PROBE_SPACING_S))
        return sorted({int(start) + min(step, run) for start in starts for step in range(1, run + 2, 3)})


def by_journey(windows: Iterable[Window]) -> dict[str, list[Window]]:
    """Group windows by their journey, keeping the order."""
    groups = defaultdict(list)
    for window in windows:
        groups[window.drive.journey].append(window)
    return groups


def _middles(drives: Sequence[Sequence[Window]]) -> list[Window]:
    """Return a window from each of some drives of a journey that has several."""
    return spread([group[len(group) // 2] for group in drives], PROBED_SIBLINGS) if len(drives) > 1 else []


def _with_other_cameras(seen: Sequence[Window], journey: Sequence[Window]) -> list[Window]:
    def places(window: Window) -> slice:
        first, last = window.indices[[0, -1]] * PLACES // len(window.drive.times_s)
        return slice(first, last + 1)

    covered = np.zeros(PLACES, bool)
    for window in seen:
        covered[places(window)] = True
    recorded = {window.drive for window in seen}
    return [*seen, *(one for one in journey if one.drive not in recorded and covered[places(one)].any())]
