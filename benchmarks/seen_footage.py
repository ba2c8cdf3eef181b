"""How often copies of training footage are recognised, and how often other drives are taken for it.

Each recording in turn is the training footage. `--sparse` hashes it as thinly as a very large training set is.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from genpd.core.size import Size
from genpd.datamodules import seen
from genpd.datamodules.splits import choose_unseen, record_of
from genpd.datamodules.windows import Window, by_drive, cut_windows
from genpd.sources import DataSettings, find_footage
from genpd.sources.writer import write_video

COPY_SIZE, COPY_CRF, TRIMMED_FRAMES = Size(256, 160), 32, 5


def windows_in(*sources: str) -> list[Window]:
    """Cut footage into the benchmark's clips."""
    return cut_windows(find_footage(sources, DataSettings()).drives, DataSettings())[0]


def main() -> None:
    """Print the counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="recordings of different drives")
    parser.add_argument("--sparse", action="store_true")
    arguments = parser.parse_args()
    if arguments.sparse:
        seen.HASH_BUDGET = 1
    counts = Counter[str]()
    with TemporaryDirectory() as folder:
        records, copies = [], []
        for number, (drive, windows) in enumerate(by_drive(windows_in(*arguments.data)).items()):
            records.append(record_of(windows))
            kept = range(TRIMMED_FRAMES, len(drive.times_s))
            frames = (drive.pictures(index, [COPY_SIZE], stretch=True)[0] for index in kept)
            write_video(path := Path(folder, f"{number}.mp4"), frames, drive.fps, crf=COPY_CRF)
            copies.append(windows_in(str(path)))
        for record, copy in zip(records, copies, strict=True):
            others = frozenset().union(*(other for other in records if other is not record))
            counts["clips"] += len(copy)
            counts["recognised"] += len(copy) - choose_unseen(copy, record).available
            counts["taken for another drive"] += len(copy) - choose_unseen(copy, others).available
    print(f"{len(copies)} trimmed copies at {COPY_SIZE} and CRF {COPY_CRF}:", dict(counts))


if __name__ == "__main__":
    main()
