"""Measure what fewer sampling steps cost MCVD in error and sharpness, on built-in scenes that it has not seen.

    python -m benchmarks.mcvd_steps FOLDER [--picture FILE.png]

FOLDER is one that train.py wrote. Each scene gives one clip of eight predicted frames.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
from einops import rearrange
from PIL import Image

from genpd import load_predictor
from genpd.datamodules.windows import Clip, WindowReader, cut_windows
from genpd.metrics.clip import Sharpness, StepMean
from genpd.metrics.pixels import mad
from genpd.modules.rollouts import roll_out
from genpd.predictors import Predictor
from genpd.sources import DataSettings
from genpd.sources.synthetic import SceneDrive

SCENES = 40
SCENE_SECONDS = 1.2
PICTURED_CLIPS = 6
PICTURE_ZOOM = 4
SETTINGS: list[dict[str, Any]] = [
    {"sampler": "ddpm", "steps": 100},  # the others are compared with the first
    {"sampler": "ddpm", "steps": 100, "final_denoise": True},
    *({"sampler": "dpmpp_sde", "steps": steps} for steps in (20, 10, 8, 6, 5, 3)),
    *({"sampler": sampler, "steps": 10} for sampler in ("dpmpp", "ddpm", "ddim")),
]


def score(predictor: Predictor, clips: Sequence[Clip]) -> dict[str, float]:
    """Return the MAD and sharpness over all `clips`."""
    error, sharpness = StepMean("mad", mad), Sharpness()
    for clip in clips:
        _, frames = roll_out(predictor, clip, seed=0)
        error.update(frames, clip.future)
        sharpness.update(frames, clip.future)
    return error.compute() | sharpness.compute()


def draw(predictor: Predictor, clips: Sequence[Clip]) -> Image.Image:
    """Draw each clip's context and true future, above the same context and the prediction."""
    rows = [[*clip.past[-2:], *future] for clip in clips for future in (clip.future, roll_out(predictor, clip, 0)[1])]
    sheet = rearrange(np.array(rows), "row frame h w c -> (row h) (frame w) c")
    return Image.fromarray(sheet.repeat(PICTURE_ZOOM, axis=0).repeat(PICTURE_ZOOM, axis=1))


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--picture", help="also draw rollouts of the default sampler into this file")
    options = parser.parse_args()
    predictor, settings = load_predictor(options.folder), DataSettings()
    windows, _ = cut_windows((SceneDrive(seed, SCENE_SECONDS, settings.target_fps) for seed in range(SCENES)), settings)
    if any(window.drive.identity in predictor.trained_on for window in windows):
        parser.error(f"The model was trained on some of scenes 0 to {SCENES - 1}.")
    reader = WindowReader([predictor.native_size], stretch=False)
    clips = [reader.read(window)[0] for window in windows]
    if options.picture:
        draw(predictor, clips[:PICTURED_CLIPS]).save(options.picture)

    held = score(load_predictor("persistence"), clips)
    print("| Sampler | Steps | MAD | Sharpness |\n|---|---|---|---|")
    print(f"| `persistence` | | {held['mad']:.2f} | {held['sharpness']:.3f} |")
    reference = None
    for setting in SETTINGS:
        found = score(load_predictor(options.folder, **setting), clips)
        reference = reference or found
        change = {name: found[name] / reference[name] - 1 for name in found}
        name = f"`{setting['sampler']}`" + (" with `final_denoise`" if "final_denoise" in setting else "")
        cells = f"{found['mad']:.2f} ({change['mad']:+.1%}) | {found['sharpness']:.3f} ({change['sharpness']:+.1%})"
        print(f"| {name} | {setting['steps']} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
