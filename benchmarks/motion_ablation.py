"""What each part of warpnet contributes: the shipped weights with one part switched off, and not retrained."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import genpd
from benchmarks.motion import Predict, score_videos
from genpd.core.size import Size
from genpd.predictors.motion.network import PAINTER_OUTPUTS, PLANNER_OUTPUTS, MotionNetwork
from genpd.predictors.motion.shake import Shake

OFF = -30.0  # before a sigmoid


def with_hook(module: str, change: Callable) -> Predict:
    """Return warpnet with the output of one of its modules changed."""
    predictor = genpd.load_predictor("warpnet")
    predictor.network.get_submodule(module).register_forward_hook(lambda _module, _inputs, output: change(output))
    return predictor.predict


def with_outputs(module: str, **values: float) -> Predict:
    """Return warpnet with some outputs of its planner or its painter held constant."""
    channels = PLANNER_OUTPUTS if module == "planner" else PAINTER_OUTPUTS

    def change(output: Tensor) -> Tensor:
        parts = dict(zip(channels, output.split(list(channels.values()), 1), strict=True))
        for name, value in values.items():
            parts[name].fill_(value)
        return output

    return with_hook(module, change)


def main() -> None:
    """Print a row for each variant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, help="that warpnet was not trained on")
    parser.add_argument("--resolution", type=Size.parse, default="512x320")
    args = parser.parse_args()
    whole, untrained = genpd.load_predictor("warpnet"), genpd.load_predictor("warpnet")
    torch.manual_seed(0)
    untrained.network.load_state_dict(MotionNetwork().state_dict())
    variants = {
        "Everything": whole.predict,
        "No training": untrained.predict,
        "Two context frames, not nine": lambda context, horizon: whole.predict(context[:, -2:], horizon),
        "No learned mix of flows": with_outputs("planner", mixes=0, nudges=0),
        "No shake filter": with_hook("shake", lambda shake: Shake(0 * shake.drift, 0 * shake.path, shake.doubt)),
        "No correction of the flow by the painter": with_outputs("painter", gain=0, nudge=0),
        "No fading of uncertain detail": with_outputs("painter", fade=OFF, haze=OFF, settles=OFF),
        "No fixed lighting or exposure drift": with_outputs("painter", light_stays=OFF, drifts=OFF),
    }
    scores = score_videos(args.videos, variants, args.resolution)
    print("| Variant | Error | Sharpness |\n|---|---|---|")
    for name, videos in scores.items():
        error, sharpness = np.mean([(video.error, video.sharpness) for video in videos], axis=0)
        print(f"| {name} | {error:.3f} | {sharpness:.3f} |")


if __name__ == "__main__":
    main()
