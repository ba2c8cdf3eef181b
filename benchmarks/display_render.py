"""What `render` costs against a bare OpenCV resize of a map and `remap`, and what signals add to it."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

import genpd
from genpd.core.size import Size
from genpd.sources.video import VideoDrive

DELAY_S, SCREEN_S = 0.3, 1 / 60
FRAMES, WARM_UP_FRAMES = 60, 17  # timing starts once the context is full
MAP_SIZE = Size(64, 40)
SIGNAL_HZ, SIGNAL_SAMPLES = 200, 20_000


def bare_warp(image: np.ndarray) -> Callable[[], object]:
    """Return the least that any warp does: enlarge a coarse map, here a zoom of 5%, and remap with it."""
    height, width = image.shape[:2]
    columns, rows = np.meshgrid(*(np.linspace(0.025, 0.975, side, dtype=np.float32) for side in MAP_SIZE))
    coarse = np.dstack([columns * width, rows * height])
    return lambda: cv2.remap(
        image, cv2.resize(coarse, (width, height)), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    """Time one call."""
    started_s = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started_s)


def time_video(predictor: genpd.Predictor, path: Path, size: Size, count: int) -> list[dict[str, float]]:
    """Time two pictures after each frame, in turn with the bare warp, and with the video's signals if it has any."""
    drive, rows = VideoDrive(path, path.stem), []
    plain, steered = (genpd.PredictiveDisplay(predictor, drive.fps) for _ in range(2))
    displays = {"render": plain, "with signals": steered} if drive.signals else {"render": plain}
    pushed_s = -np.inf
    for index, time_s in enumerate(drive.times_s[:count].tolist()):
        frame = drive.pictures(index, [size])[0]
        for t_s, values in drive.signals.between(pushed_s, pushed_s := time_s + DELAY_S).samples():
            steered.push_signals(t_s, **values)
        for display in displays.values():
            display.push(frame, time_s)
            display.wait()
        for now in time_s + DELAY_S + np.array([0, SCREEN_S]) if index >= WARM_UP_FRAMES else ():
            row = {name: milliseconds(display.render, now) for name, display in displays.items()}
            if plain.render(now).state == "predicted":
                rows.append(row | {"bare": milliseconds(bare_warp(frame))})
    return rows


def push_signals_us() -> float:
    """Return the mean time of a sample of three signals, with the log full."""
    with genpd.PredictiveDisplay(None) as display:
        started_s = time.perf_counter()
        for index in range(SIGNAL_SAMPLES):
            display.push_signals(index / SIGNAL_HZ, speed_mps=8.2, yaw_rate_rps=0.1, steering=0.3)
        return 1e6 * (time.perf_counter() - started_s) / SIGNAL_SAMPLES


def main() -> None:
    """Print the medians for each video, and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--resolution", type=Size.parse, default="1920x1080")
    parser.add_argument("--frames", type=int, default=FRAMES, help="signals take some seconds to be trusted")
    args = parser.parse_args()
    predictor = genpd.load_predictor(args.model)
    print("| Video | Bare, ms | `render`, ms | Ratio | With signals over without |\n|---|---|---|---|---|")
    for path in args.videos:
        rows = time_video(predictor, path, args.resolution, args.frames)
        ms = {name: np.median([row[name] for row in rows]) for name in rows[0]}
        signals = f"{ms['with signals'] / ms['render']:.2f}" if "with signals" in ms else ""
        print(f"| {path.stem} | {ms['bare']:.2f} | {ms['render']:.2f} | {ms['render'] / ms['bare']:.2f} | {signals} |")
    print(f"push_signals: {push_signals_us():.1f} µs")


if __name__ == "__main__":
    main()
