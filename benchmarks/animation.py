"""Make the README's animation: the study's driver with `hold` and with `signals`, each tuned as in `genpd drive`.

python -m benchmarks.animation docs/demo.webp
"""

import sys

import numpy as np
from PIL import Image

from genpd import load_predictor
from genpd.cli.drive import DEFAULT_COMMAND_MS
from genpd.core.size import Size
from genpd.reporting.driving_film import tile
from genpd.simulation.compute import Compute
from genpd.simulation.driving.study import FPS, HOLD, SIGNALS, Condition, Study, StudySettings

DELAY_MS, SECONDS, STREETS, SIZE = 800, 6, 5, Size(384, 240)
COMPUTE = Compute(0, 0, predict_ms=20, draw_ms=2)  # stated, so that it comes out the same on any machine
GAP_PX = 6


def film(study, display):
    """Return a display's labelled pictures on the fastest street."""
    tiles, condition = [], Condition(display, DELAY_MS)
    gains, _ = study.tune(condition)
    trip = study.drive(condition, study.streets[0], gains, on_sample=lambda *seen: tiles.append(tile(display, *seen)))
    print(f"{display}: lane error {trip.cost**0.5:.2f} m")
    return tiles + tiles[-1:] * (SECONDS * FPS - len(tiles))


if __name__ == "__main__":
    settings = StudySettings([HOLD, SIGNALS], [DELAY_MS], DEFAULT_COMMAND_MS, STREETS, 1, SECONDS, SIZE, COMPUTE)
    films = [film(Study(settings, load_predictor("warpnet")), display) for display in settings.displays]
    gap = np.full((len(films[0][0]), GAP_PX, 3), 255, np.uint8)
    first, *rest = (Image.fromarray(np.hstack([left, gap, right])) for left, right in zip(*films, strict=True))
    first.save(sys.argv[1], save_all=True, append_images=rest, duration=round(1000 / FPS), quality=30, method=6)
