"""From `push` to the first predicted picture that uses the frame, against one textbook rollout of 8 frames."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

import genpd
from benchmarks.baseline import plain_dis
from genpd.core.size import Size
from genpd.sources.thinning import stride_for
from genpd.sources.video import VideoDrive

FPS, DELAY_S, HORIZON = 15, 0.3, 8
FRAMES, WARM_UP_FRAMES = 40, 17  # timing starts once the context is full


def time_video(predictor: genpd.Predictor, path: Path, size: Size) -> list[tuple[float, float]]:
    """Return the seconds that the display and the baseline take for each frame, measured in turn."""
    drive = VideoDrive(path, path.stem)
    indices = range(0, len(drive.times_s), stride_for(drive.fps, FPS))[:FRAMES]
    frames = [genpd.Frame(drive.pictures(index, [size])[0], float(drive.times_s[index])) for index in indices]
    times_s = []
    with genpd.PredictiveDisplay(predictor, FPS) as display:
        for count, frame in enumerate(frames):
            started_s = time.perf_counter()
            display.push(frame.pixels, frame.time_s)
            display.wait()
            shown = display.render(frame.time_s + DELAY_S)
            display_s = time.perf_counter() - started_s
            if count >= WARM_UP_FRAMES:
                if shown.state != "predicted" or not np.isclose(shown.age_s, DELAY_S):
                    raise SystemExit(f"The picture does not use the newest frame: {shown.state}, {shown.fault}")
                context = torch.stack([frames[count - 1].tensor, frame.tensor])[None]
                started_s = time.perf_counter()
                plain_dis(context, HORIZON)
                times_s.append((display_s, time.perf_counter() - started_s))
    return times_s


def main() -> None:
    """Print both times, and the ratio of their medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--resolution", type=Size.parse, default="512x320")
    args = parser.parse_args()
    predictor = genpd.load_predictor(args.model)
    times_ms = 1000 * np.array([pair for path in args.videos for pair in time_video(predictor, path, args.resolution)])
    (display_ms, baseline_ms), (display_p99_ms, _) = np.percentile(times_ms, [50, 99], axis=0)
    print(f"{args.model} at {args.resolution}, {len(times_ms)} frames: {display_ms:.1f} ms (p99 {display_p99_ms:.1f})")
    print(f"plain_dis: {baseline_ms:.1f} ms. Ratio: {display_ms / baseline_ms:.2f}")


if __name__ == "__main__":
    main()
