"""Draws the failure in docs/safety.md: the newest frame, `warpnet`'s picture a third of a second on, and the truth."""

import argparse
from pathlib import Path

import cv2
import numpy as np

import genpd
from genpd.predictors import History
from genpd.scenes import StreetScene

SCENE, NOW_S, FPS, STEPS, SIZE = 8, 11 + 8 / 15, 15, 5, (512, 320)
CROP = np.s_[110:290, 90:370]


def main() -> None:
    """Write the three pictures side by side."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    scene = StreetScene(SCENE)
    past = [scene.render(NOW_S + step / FPS, SIZE) for step in range(-8, 1)]
    history = History.evenly_spaced(past, FPS, STEPS)
    predicted = genpd.load_predictor("warpnet").forecast(history).at(history.future_times_s[-1]).pixels
    pictures = past[-1], predicted, scene.render(NOW_S + STEPS / FPS, SIZE)
    panels = [np.pad(picture[CROP], ((0, 0), (2, 2), (0, 0)), constant_values=255) for picture in pictures]
    cv2.imwrite(str(parser.parse_args().out), np.hstack(panels)[..., ::-1])


if __name__ == "__main__":
    main()
