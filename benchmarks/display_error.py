"""The error on screen over that of the delayed feed, on videos that the model was not trained on."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import genpd
from genpd.datamodules.seen import Seen
from genpd.display.display import MAX_AGE_MS
from genpd.jobs.predict import Replay
from genpd.predictors import Frame
from genpd.simulation.compute import FREE
from genpd.sources.video import VideoDrive


def main() -> None:
    """Replay each video at its own size and rate. Every picture counts, from the first frame's arrival."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--model", default="warpnet")
    parser.add_argument("--delay-ms", type=float, default=300)
    parser.add_argument("--free", action="store_true", help="charge no time for predicting, as `genpd predict` does")
    args = parser.parse_args()
    predictor = genpd.load_predictor(args.model)

    ratios = []
    print("| Video | Delayed | Predicted | Ratio |\n|---|---|---|---|")
    for path in args.videos:
        drive = VideoDrive(path, path.stem)
        if Seen(predictor.trained_on).first_unseen(drive) > 0:
            print(f"| {drive.name} | trained on | | |")
            continue
        replay = Replay(drive, Frame(drive.frame(0), 0).size, args.delay_ms / 1000, MAX_AGE_MS)
        views = replay.views(predictor, FREE if args.free else replace(FREE, predict_ms=None))
        delayed, predicted = np.mean([errors for pair, truth in views if (errors := pair.errors(truth))], axis=0)
        ratios.append(predicted / delayed)
        print(f"| {drive.name} | {delayed:.2f} | {predicted:.2f} | {ratios[-1]:.3f} |")
    print(f"{len(ratios)} videos: mean ratio {np.mean(ratios):.3f}, from {min(ratios):.3f} to {max(ratios):.3f}")


if __name__ == "__main__":
    main()
