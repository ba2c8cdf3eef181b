"""Make the README's animation from a built-in scene that warpnet was not trained on.

python -m benchmarks.animation docs/demo.webp
"""

import sys
import tempfile
from pathlib import Path

import av

from genpd.cli import main

FPS, LEAD_IN_FRAMES = 15, 15  # the first second is spent waiting for delayed frames

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        video = str(Path(folder, "demo.mp4"))
        scene = ["--data.first_scene", "2", "--data.scene_seconds", "6", "--resolution", "320x200"]
        if status := main(["predict", "synthetic", *scene, "--delay-ms", "300", "--out", video]):
            raise SystemExit(status)
        with av.open(video) as container:
            first, *rest = [frame.to_image() for frame in container.decode(video=0)][LEAD_IN_FRAMES:]
    first.save(sys.argv[1], save_all=True, append_images=rest, duration=round(1000 / FPS), quality=55)
