"""How long finding and indexing large footage takes, in CPU seconds. It also runs on earlier commits.

python benchmarks/opening.py FOLDER [--names 150000] [--seconds 3600]
"""

import argparse
import os
import time
from pathlib import Path

from large_inputs import make_cityscapes, make_video

from genpd.sources import DataSettings, find_footage

LINKS_PER_FILE = 30_000  # file systems limit them


def make_names(folder: Path, name: str, count: int) -> Path:
    """Link names that hold a counter, or a time in nanoseconds, to a few empty files."""
    root = folder / f"{count}_{name}"
    if not root.exists():
        root.mkdir()
        for index in range(count):
            path = root / (f"{index:06}.jpg" if name == "counters" else f"{16 * 10**17 + index * 66_666_667}.jpg")
            if index % LINKS_PER_FILE == 0:
                (first := path).touch()
            else:
                os.link(first, path)
    return root


def main() -> None:
    """Print the best of three openings of each input."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are made and kept")
    parser.add_argument("--names", type=int, default=150_000)
    parser.add_argument("--seconds", type=int, default=3600)
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    inputs = [make_cityscapes(folder, arguments.names), make_video(folder, arguments.seconds)]
    for path in inputs + [make_names(folder, name, arguments.names) for name in ("counters", "times")]:
        times_s = []
        for _ in range(3):
            started_s = time.process_time()
            drives = find_footage([str(path)], DataSettings(fps=15)).drives
            times_s.append(time.process_time() - started_s)
        print(f"{path.name}: {sum(len(drive.times_s) for drive in drives):,} frames in {min(times_s):.2f} s")


if __name__ == "__main__":
    main()
