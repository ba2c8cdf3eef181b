"""How well "road users erased" tells hidden from misplaced, on true frames of built-in scenes altered in known ways."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable

import cv2
import numpy as np

from genpd.agents.detection import detections_from_masks
from genpd.metrics.road_users import RoadUsers
from genpd.scenes import View
from genpd.sources.synthetic import SceneDrive

FPS, INDICES = 15, range(8, 17)


def squashed(view: View, empty: np.ndarray, times: int) -> np.ndarray:
    """Draw each road user `times` narrower on the empty street."""
    image = empty.copy()
    for one in detections_from_masks(view.instances, view.classes):
        pixels, mask = view.image[one.region][:, ::times], one.mask[:, ::times]
        image[one.region][:, : mask.shape[1]][mask] = pixels[mask]
    return image


def sheared(view: View, empty: np.ndarray) -> np.ndarray:
    """Draw each road user leaning by 27 degrees on the empty street."""
    image = empty.copy()
    for one in detections_from_masks(view.instances, view.classes):
        rows, columns = np.nonzero(view.instances == one.id)
        leaning = (columns + (rows - rows.mean()) / 2).round().astype(int).clip(0, image.shape[1] - 1)
        image[rows, leaning] = view.image[rows, columns]
    return image


#: Each draws a step from the last real view, the true view, and the true street without road users.
ALTERATIONS: dict[str, Callable[[View, View, np.ndarray], np.ndarray]] = {
    "true": lambda last, view, empty: view.image,
    "held": lambda last, view, empty: last.image,
    "shifted and blurred": lambda last, view, empty: cv2.blur(np.roll(view.image, (2, 5), (0, 1)), (2, 2)),
    "sheared": lambda last, view, empty: sheared(view, empty),
    "faded to 80%": lambda last, view, empty: cv2.addWeighted(view.image, 0.8, empty, 0.2, 0),
    "faded to 50%": lambda last, view, empty: cv2.addWeighted(view.image, 0.5, empty, 0.5, 0),
    "faded to 30%": lambda last, view, empty: cv2.addWeighted(view.image, 0.3, empty, 0.7, 0),
    "half as wide": lambda last, view, empty: squashed(view, empty, 2),
    "a quarter as wide": lambda last, view, empty: squashed(view, empty, 4),
    "gone": lambda last, view, empty: empty,
}


def count(seeds: range, size: tuple[int, int]) -> dict[str, Counter[str]]:
    """Return the measure's counts under each alteration, over one clip of each scene."""
    meter, totals = RoadUsers(), defaultdict[str, Counter[str]](Counter)
    for seed in seeds:
        drive = SceneDrive(seed, 2, FPS)
        last, *views = (drive.scene.view(index / FPS, size) for index in INDICES)
        steps = [
            (view, drive.scene.render(i / FPS, size, view.classes)) for i, view in zip(INDICES[1:], views, strict=True)
        ]
        for name, draw in ALTERATIONS.items():
            predicted, truth = [draw(last, *step) for step in steps], [view.image for view in views]
            row = meter.of_clip(predicted, truth, [last.image], drive=drive, indices=INDICES)
            totals[name].update({key: value for key, value in row.items() if key.startswith("road_users")})
    return totals


def main() -> None:
    """Print the shares counted as erased and as placed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=40)
    for name, total in count(range(100, 100 + parser.parse_args().scenes), (512, 320)).items():
        erased, placed = (total[f"road_users_{kind}"] / total["road_users"] for kind in ("erased", "placed"))
        print(f"{name:20} erased {erased:4.0%}, placed {placed:4.0%} of {total['road_users']}")


if __name__ == "__main__":
    main()
