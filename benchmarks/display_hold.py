"""Hold a display at a size and rate, with a camera thread and a screen thread: its added delay, lag and memory."""

import argparse
import itertools
import threading
import time
from pathlib import Path

import numpy as np
import psutil

import genpd
from genpd.core.size import Size
from genpd.sources.video import VideoDrive

DELAY_S = 0.3
CLIP_FRAMES = 60
WARM_UP_S = 2.0
PARTS = 10


def hold(display: genpd.PredictiveDisplay, clip: list[np.ndarray], count: int) -> dict[str, np.ndarray]:
    """Push `count` frames on schedule, and render after each. Returns measures for each frame.

    A frame's added delay runs from when it was due to be pushed until a predicted picture that uses it, or a newer
    frame, has been drawn. So a camera thread that falls behind, and a frame that is passed over, both count.
    """
    interval_s, process = display.interval_s, psutil.Process()
    due_s = time.monotonic() + interval_s * (1 + np.arange(count))
    shown_s, render_s, memory_bytes = np.full((3, count), np.nan)
    pushed = threading.Event()

    def camera() -> None:
        # Back and forth, because a jump to the start would be a cut, at which there is no motion to compute.
        for time_s, frame in zip(due_s, itertools.cycle(clip + clip[-2:0:-1])):
            time.sleep(max(0.0, time_s - time.monotonic()))
            display.push(frame, time_s - DELAY_S)
            pushed.set()

    threading.Thread(target=camera, daemon=True).start()
    unseen = 0
    while unseen < count and time.monotonic() < due_s[-1] + WARM_UP_S:
        pushed.wait(interval_s)
        pushed.clear()
        display.wait(interval_s)
        now = time.monotonic()
        shown = display.render(now)
        if shown.fault:
            raise SystemExit(shown.fault)
        if (
            shown.state == "predicted"
            and (used := round((now - shown.age_s + DELAY_S - due_s[0]) / interval_s)) >= unseen
        ):
            shown_s[unseen : used + 1] = time.monotonic()
            render_s[used], memory_bytes[used] = shown_s[used] - now, process.memory_info().rss
            unseen = used + 1
    return {"added_ms": 1000 * (shown_s - due_s), "render_ms": 1000 * render_s, "memory_mib": memory_bytes / 2**20}


def row(label: str, measures: dict[str, np.ndarray], part: np.ndarray, fps: float) -> str:
    """Summarise some frames as a table row."""
    added_ms, render_ms, memory_mib = (values[part] for values in measures.values())
    cells = [
        fps * np.isfinite(render_ms).mean(),
        *np.percentile(added_ms, [50, 99, 100]),
        *np.nanpercentile(render_ms, [50, 99]),
        np.nanmedian(memory_mib),
    ]
    return f"| {label} | " + " | ".join(f"{cell:.1f}" for cell in cells) + " |"


def main() -> None:
    """Print a row for each tenth of the run, and one for the whole."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="its first frames are resized, and played from memory")
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--resolution", type=Size.parse, default="1280x720")
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    drive = VideoDrive(args.video, args.video.stem)
    clip = [drive.pictures(index, [args.resolution])[0] for index in range(min(CLIP_FRAMES, len(drive.times_s)))]
    skipped, count = round(WARM_UP_S * args.fps), round(args.seconds * args.fps)
    with genpd.PredictiveDisplay(genpd.load_predictor(args.model), args.fps) as display:
        started_s, cpu_s = time.monotonic(), time.process_time()
        measures = hold(display, clip, skipped + count)
        cores = (time.process_time() - cpu_s) / (time.monotonic() - started_s)

    print(f"{args.model} at {args.resolution}, {args.fps:g} FPS in, {cores:.2f} cores busy")
    print("| Until | Frames used a second | Added p50, ms | p99 | max | `render` p50, ms | p99 | Memory, MiB |")
    print("|---" * 8 + "|")
    frames = skipped + np.arange(count)
    for index, part in enumerate(np.array_split(frames, PARTS), 1):
        print(row(f"{args.seconds * index / PARTS:g} s", measures, part, args.fps))
    print(row("all", measures, frames, args.fps))


if __name__ == "__main__":
    main()
