"""Error, sharpness and time of the motion predictors, over those of the stale frame, the truth and `plain_dis`.

Each figure is worked out per video and then averaged, so that every video counts the same.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import genpd
from benchmarks.baseline import plain_dis
from genpd.core.size import Size
from genpd.datamodules.windows import Clip, WindowReader, cut_windows
from genpd.metrics.pixels import gradient, mad
from genpd.sources import DataSettings
from genpd.sources.video import VideoDrive

HOP, CLIPS_PER_VIDEO = 8, 10
Predict = Callable[[Tensor, int], Tensor]


class Score(NamedTuple):
    """One predictor on one video. `step_errors` has an entry for each future frame."""

    error: float
    step_errors: np.ndarray
    sharpness: float
    seconds: float


def read_clips(path: Path, size: Size, horizon: int) -> Iterator[Clip]:
    """Yield a video's first clips."""
    windows, _ = cut_windows([VideoDrive(path, path.stem)], DataSettings(horizon=horizon, hop=HOP))
    with closing(WindowReader([size], stretch=False)) as reader:
        for window in windows[:CLIPS_PER_VIDEO]:
            yield reader.read(window)[0]


def score_video(clips: Sequence[Clip], predictors: dict[str, Predict]) -> dict[str, Score]:
    """Score every predictor on the clips of one video. They take turns, so that a busy machine slows all alike."""
    stale = np.sum([[mad(clip.past[-1], truth) for truth in clip.future] for clip in clips], axis=0)
    detail = sum(gradient(truth) for clip in clips for truth in clip.future)
    rows: dict[str, list] = {name: [] for name in predictors}
    for clip in clips:
        context = clip.tensors(torch.device("cpu"))[0][None]
        for name, predict in predictors.items():
            started_s = time.perf_counter()
            future = predict(context, len(clip.future))[0]
            seconds = time.perf_counter() - started_s
            frames = [genpd.Frame(image, 0).pixels for image in future]
            rows[name].append((list(map(mad, frames, clip.future)), sum(map(gradient, frames)), seconds))
    scores = {}
    for name, results in rows.items():
        errors, details, times_s = (np.array(column) for column in zip(*results, strict=True))
        scores[name] = Score(
            errors.sum() / stale.sum(), errors.sum(0) / stale, details.sum() / detail, np.median(times_s)
        )
    return scores


def score_videos(
    paths: Sequence[Path], predictors: dict[str, Predict], size: Size, horizon: int = 8
) -> dict[str, list[Score]]:
    """Return each predictor's score on each video that is long enough."""
    videos = [score_video(clips, predictors) for path in paths if (clips := list(read_clips(path, size, horizon)))]
    print(f"{len(videos)} videos at {size}")
    return {name: [video[name] for video in videos] for name in predictors}


def main() -> None:
    """Print a row for each model, and its error at each step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, help="that the models were not trained on")
    parser.add_argument("--model", nargs="+", default=["flow", "warpnet"])
    parser.add_argument("--resolution", type=Size.parse, default="512x320")
    parser.add_argument("--horizon", type=int, default=8)
    args = parser.parse_args()
    predictors = {"plain_dis": plain_dis} | {name: genpd.load_predictor(name).predict for name in args.model}
    scores = score_videos(args.videos, predictors, args.resolution, args.horizon)

    columns = {name: Score(*map(np.array, zip(*videos, strict=True))) for name, videos in scores.items()}
    baseline = columns["plain_dis"]
    print("| Model | Error | Over plain_dis | Worst video | Sharpness | ms | Over plain_dis |\n" + "|---" * 7 + "|")
    for name, score in columns.items():
        errors = f"{np.mean(score.error):.3f} | {np.mean(score.error) / np.mean(baseline.error):.3f}"
        times = f"{1000 * np.median(score.seconds):.0f} | {np.median(score.seconds / baseline.seconds):.2f}"
        print(f"| `{name}` | {errors} | {np.max(score.error):.3f} | {np.mean(score.sharpness):.3f} | {times} |")
    for name, score in columns.items():
        print(f"{name}, mean by step: ", *(f"{error:.2f}" for error in score.step_errors.mean(0)))
        print(f"{name}, worst by step:", *(f"{error:.2f}" for error in score.step_errors.max(0)))


if __name__ == "__main__":
    main()
