"""How much of a figure that is pasted into real footage each predictor keeps, and whether it puts it in its place.

A figure is 24 to 90 pixels tall at 512x320, and moves 1 to 20 pixels a frame. It is green, so that its pixels can be
counted; one counts while it has half of that colour. It is lost with under half of its area left and damaged with under
three quarters, and placed if it overlaps the true one by half of their union.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import genpd
from benchmarks.motion import read_clips
from genpd.core.size import Size
from genpd.predictors import History

SIZE, FPS, STEPS = Size(512, 320), 15, (5, 8)
CLIPS_PER_VIDEO, FIGURES_PER_CLIP = 2, 5
GREEN_LEVELS = 100
ASPECTS = (0.3, 0.9, 2.3)  # of a walker, a rider and a car


def with_figure(frames: Sequence[np.ndarray], now: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the frames with a textured oval that crosses them, may come nearer, and stays in view."""
    height, speed = np.exp(rng.uniform(np.log([24, 1]), np.log([90, 20])))
    size = Size(round(height * rng.choice(ASPECTS)), round(height))
    texture = cv2.resize(rng.normal(rng.uniform(30, 125), 25, (5, 1 + size.width // 12)), size).clip(0, 155)
    cover = cv2.ellipse(np.zeros(size[::-1]), (np.divide(size, 2), size, 0), 1, cv2.FILLED)
    sprite = np.dstack([texture, texture + GREEN_LEVELS, texture, np.ones_like(cover)]) * cover[..., None]
    velocity, growth = np.array([rng.choice([-1, 1]) * speed, 0]), rng.choice([0, 0.02])
    room = max(0, SIZE.width / 2 - size.width - max(STEPS) * speed)
    centre = np.array([SIZE.width / 2 + rng.uniform(-room, room), rng.uniform(0.5, 0.7) * SIZE.height])
    pasted = []
    for step, frame in enumerate(frames, -now):
        scale = 1 + growth * step
        placement = np.column_stack([scale * np.eye(2), centre + step * velocity - scale * np.divide(size, 2)])
        layer = cv2.warpAffine(sprite.astype(np.float32), placement, SIZE)
        pasted.append(cv2.convertScaleAbs(frame * (1 - layer[..., 3:]) + layer[..., :3]))
    return pasted


def is_figure(picture: np.ndarray) -> np.ndarray:
    """Return where a picture has half of the figure's colour."""
    red, green, blue = cv2.split(picture)
    return cv2.subtract(green, cv2.max(red, blue)) > GREEN_LEVELS / 2


def trials(paths: Sequence[Path], rng: np.random.Generator) -> Iterator[tuple[list[np.ndarray], list[np.ndarray]]]:
    """Yield the past and the future of clips that have no such green of their own, with a figure."""
    for path in paths:
        for clip in islice(read_clips(path, SIZE, max(STEPS)), CLIPS_PER_VIDEO):
            frames, count = [*clip.past, *clip.future], len(clip.past)
            for _ in range(FIGURES_PER_CLIP if max(is_figure(frame).sum() for frame in frames) < 20 else 0):
                pasted = with_figure(frames, count - 1, rng)
                yield pasted[:count], pasted[count:]


def main() -> None:
    """Print a row for each model and step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, help="that the models were not trained on")
    parser.add_argument("--model", nargs="+", default=["persistence", "flow", "warpnet"])
    args = parser.parse_args()
    predictors, rows = {name: genpd.load_predictor(name) for name in args.model}, defaultdict(list)
    for past, future in trials(args.videos, np.random.default_rng(0)):
        history = History.evenly_spaced(past, FPS, len(future))
        for name, predictor in predictors.items():
            forecast = predictor.forecast(history)
            for step in STEPS:
                pictures = past[-1], future[step - 1], forecast.at(history.future_times_s[step - 1]).pixels
                seen, true, shown = map(is_figure, pictures)
                left, overlap = shown.sum() / min(seen.sum(), true.sum()), (shown & true).sum() / (shown | true).sum()
                rows[name, step].append((left < 0.5, left < 0.75, overlap >= 0.5))
    print("| Model | Frames ahead | Figures | Lost | Damaged | Placed |\n" + "|---" * 6 + "|")
    for (name, step), results in rows.items():
        print(f"| `{name}` | {step} | {len(results)} |", *(f"{share:.3f} |" for share in np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
