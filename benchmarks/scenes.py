"""Time the street renderer, in CPU time on one thread, for the table in docs/scenes.md."""

import argparse
import time
from collections.abc import Callable

import cv2
import numpy as np

from genpd.scenes import StreetScene

SIZES = ((256, 160), (512, 320))
FPS = 15
CALLS: dict[str, Callable[[StreetScene, float, tuple[int, int]], object]] = {
    "`render`": StreetScene.render,
    "`view`": StreetScene.view,
    "`flow`": lambda scene, t_s, size: scene.flow(t_s, t_s + 1 / FPS, size),
    "`render`, first frame of a new scene": lambda scene, t_s, size: StreetScene(scene.seed).render(t_s, size),
}


def main() -> None:
    """Print the mean time per call over several seeds, and the slowest seed's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--frames", type=int, default=15, help="consecutive frames per seed")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    scenes = [StreetScene(seed) for seed in range(args.seeds)]
    for scene in scenes:
        scene.render(0.0, SIZES[0])

    print("| Call | " + " | ".join(f"{width}x{height}" for width, height in SIZES) + " |")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, call in CALLS.items():
        cells = []
        for size in SIZES:
            times_ms = []
            for scene in scenes:
                start_s = time.thread_time()
                for frame in range(args.frames):
                    call(scene, frame / FPS, size)
                times_ms.append(1000 * (time.thread_time() - start_s) / args.frames)
            cells.append(f"{np.mean(times_ms):.1f} ({max(times_ms):.1f})")
        print(f"| {name} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
