"""Hold a display at a size and rate, with a camera thread and a screen thread: its added delay, lag and memory."""

import argparse
import itertools
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import genpd
from genpd.core.size import Size
from genpd.sources.video import VideoDrive

DELAY_S = 0.3
CLIP_FRAMES = 60
WARM_UP_S = 2.0
PARTS = 10


class Picture(NamedTuple):
    """One call of `render`. Its added delay runs from when its newest frame was due to be pushed until it is drawn."""

    time_s: float
    is_predicted: bool
    evidence_s: float
    added_ms: float
    render_ms: float
    memory_mib: float


def hold(display: genpd.PredictiveDisplay, clip: list[np.ndarray], seconds: float, screen_hz: float) -> np.ndarray:
    """Push frames and render pictures, each on its own schedule. A picture whose turn has passed is left out."""
    process, started_s, pictures = psutil.Process(), time.monotonic(), []

    def camera() -> None:
        # Back and forth, because a jump to the start would be a cut, at which there is no motion to compute.
        due_s = started_s + np.arange(0, seconds, display.interval_s)
        for time_s, frame in zip(due_s, itertools.cycle(clip + clip[-2:0:-1])):
            time.sleep(max(0.0, time_s - time.monotonic()))
            display.push(frame, time_s - DELAY_S)

    threading.Thread(target=camera, daemon=True).start()
    for due_s in started_s + np.arange(WARM_UP_S, seconds, 1 / screen_hz):
        if (wait_s := due_s - time.monotonic()) > -1 / screen_hz:
            time.sleep(max(0.0, wait_s))
            shown = display.render(now := time.monotonic())
            render_s, evidence_s = time.monotonic() - now, round(now - shown.age_s - started_s, 4)
            times_ms = 1000 * (shown.age_s - DELAY_S + render_s), 1000 * render_s
            memory_mib = process.memory_info().rss / 2**20
            pictures.append(Picture(due_s - started_s, shown.state == "predicted", evidence_s, *times_ms, memory_mib))
    if display.last_error:
        raise display.last_error
    return np.array(pictures)


def row(label: str, pictures: np.ndarray, seconds: float) -> str:
    """Summarise the pictures of some seconds as a table row."""
    columns = Picture(*pictures.T)
    _, first_uses = np.unique(columns.evidence_s, return_index=True)
    cells = [
        len(pictures) / seconds,
        100 * columns.is_predicted.mean(),
        len(first_uses) / seconds,
        *np.percentile(columns.added_ms[first_uses], [50, 99]),
        *np.percentile(columns.render_ms, [50, 99]),
        np.median(columns.memory_mib),
    ]
    return f"| {label} | " + " | ".join(f"{cell:.1f}" for cell in cells) + " |"


def main() -> None:
    """Print a row for each tenth of the run, and one for the whole."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="its first frames are resized, and played from memory")
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--resolution", type=Size.parse, default="1920x1080")
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--screen-hz", type=float, default=60)
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    drive = VideoDrive(args.video, args.video.stem)
    clip = [drive.pictures(index, [args.resolution])[0] for index in range(min(CLIP_FRAMES, len(drive.times_s)))]
    with genpd.PredictiveDisplay(genpd.load_predictor(args.model), args.fps) as display:
        started_s, cpu_s = time.monotonic(), time.process_time()
        pictures = hold(display, clip, WARM_UP_S + args.seconds, args.screen_hz)
        cores = (time.process_time() - cpu_s) / (time.monotonic() - started_s)

    print(f"{args.model} at {args.resolution}, {args.fps:g} FPS in, {cores:.2f} cores busy")
    print("| Until | Pictures/s | % predicted | Frames used/s | Added p50, ms | p99 | `render` p50, ms | p99 | MiB |")
    print("|---" * 9 + "|")
    parts = (Picture(*pictures.T).time_s - WARM_UP_S + 1e-6) // (part_s := args.seconds / PARTS)
    for part in np.unique(parts):
        print(row(f"{(part + 1) * part_s:g} s", pictures[parts == part], part_s))
    print(row("all", pictures, args.seconds))


if __name__ == "__main__":
    main()
