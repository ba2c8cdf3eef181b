"""Videos of the driving study: each display's screen on the fastest street, and those of one delay side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from genpd.display.shown import Shown
from genpd.reporting.labels import STATE_COLOURS, TEXT_COLOUR, TRUTH_COLOUR, labelled, mark_unseen
from genpd.simulation.driving.car import DEPARTURE_M
from genpd.simulation.driving.study import FPS, Condition
from genpd.simulation.driving.trip import OnSample, TripSample
from genpd.sources.writer import read_video, video_writer, write_video

TILE_WIDTH, GAUGE_HEIGHT, FONT_SCALE = 384, 26, 0.45
GAUGE_SPAN_M, CAR_WIDTH_M = 3.0, 1.8  # the span is to each side
LINE_COLOUR = (235, 40, 215)
PART_CRF, VIDEO_CRF = 14, 25


def film_path(run_path: Path, delay_ms: int, display: str = "side_by_side") -> Path:
    """Return where a video of one delay goes."""
    return run_path / "samples" / f"{delay_ms}_ms" / f"{display}.mp4"


def tile(display: str, sample: TripSample, shown: Shown, width: int = TILE_WIDTH) -> np.ndarray:
    """Return the operator's screen, labelled, above a gauge of where the car truly is in its lane."""
    assert shown.image is not None
    height = 2 * round(shown.image.shape[0] * width / shown.image.shape[1] / 2)
    image = cv2.resize(shown.image, (width, height), interpolation=cv2.INTER_LINEAR)
    if shown.is_prediction and shown.unseen is not None:
        mark_unseen(image, cv2.resize(shown.unseen.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST))
    labelled(image, f"{display}: {shown.label}", STATE_COLOURS[shown.state], FONT_SCALE)
    return np.vstack([image, _gauge(sample.offset_m, width)])


def _gauge(offset_m: float, width: int) -> np.ndarray:
    def column(left_m: float) -> int:
        return round(width / 2 * (1 - left_m / GAUGE_SPAN_M))

    has_left = abs(offset_m) > DEPARTURE_M
    colour = STATE_COLOURS["stale"] if has_left else TRUTH_COLOUR
    gauge = np.full((GAUGE_HEIGHT, width, 3), colour, np.uint8)
    left, right = column(offset_m + CAR_WIDTH_M / 2), column(offset_m - CAR_WIDTH_M / 2)
    cv2.rectangle(gauge, (left, 4), (right, GAUGE_HEIGHT - 5), STATE_COLOURS["predicted"], cv2.FILLED)
    for left_m, ink in ((DEPARTURE_M, TEXT_COLOUR), (0, LINE_COLOUR), (-DEPARTURE_M, TEXT_COLOUR)):
        cv2.line(gauge, (column(left_m), 0), (column(left_m), GAUGE_HEIGHT), ink, 2)
    return labelled(gauge, "out" if has_left else f"{abs(offset_m):.2f} m", colour, FONT_SCALE)


@contextmanager
def filming(run_path: Path, condition: Condition) -> Iterator[OnSample]:
    """Film a trip, from its first picture."""
    tiles: list[np.ndarray] = []
    yield lambda sample, shown: None if shown.image is None else tiles.append(tile(condition.display, sample, shown))
    if tiles:
        write_video(film_path(run_path, condition.delay_ms, _part_name(condition)), tiles, FPS, PART_CRF)


def join_films(run_path: Path, conditions: Sequence[Condition]) -> None:
    """Put each delay's displays side by side. A drive that ended early stays on its last picture."""
    filmed = [one for one in conditions if one.delay_ms or one.trace]
    for delay_ms in {one.delay_ms for one in filmed}:
        paths = [film_path(run_path, delay_ms, one.display) for one in filmed if one.delay_ms == delay_ms]
        if parts := [read_video(path) for path in paths if path.exists()]:
            with video_writer(film_path(run_path, delay_ms), FPS, VIDEO_CRF) as append:
                for index in range(max(map(len, parts))):
                    append(np.hstack([frames[min(index, len(frames) - 1)] for frames in parts]))


def _part_name(condition: Condition) -> str:
    return condition.display if condition.delay_ms or condition.trace else "undelayed"
