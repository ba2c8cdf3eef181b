"""Pictures of a simulation: strategies side by side above the link's rate, and a strip around a new object."""

import math
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from genpd.core.files import replacing
from genpd.datamodules.simulation import Episode
from genpd.metrics.recovery import RECOVERED_S
from genpd.reporting.labels import LABEL_FONT, STATE_COLOURS, TEXT_COLOUR, TRUTH_COLOUR, labelled
from genpd.reporting.samples import file_name
from genpd.simulation.episode import Screen
from genpd.simulation.traces.trace import OUTAGE_MBPS
from genpd.sources.writer import video_writer

TILE_SIDE = 384
MAX_TILES_ACROSS = 4
FONT_SCALE = 0.45
VIDEO_CRF = 26
SAMPLE_SECONDS = 20  # the report embeds its videos, so they stay short
MAX_SAMPLES = 3
GRAPH_HEIGHT, GRAPH_SPAN_S = 110, 10.0
GRAPH_DECADES = (0.01, 0.1, 1, 10, 100)  # Mbps
GRAPH_COLOUR, GRID_COLOUR, MISSING_COLOUR = (120, 190, 255), (85, 92, 100), (255, 210, 0)
STRIP_FRAMES, STRIP_STEP, STRIP_SCALE = 11, 2, 0.625


def film_folder(run_path: Path, kind: str, key: Mapping[str, Any]) -> Path:
    """Return where an episode's pictures go, under `samples` or `rollouts`."""
    return run_path / kind / file_name(key["trace"]) / f"{file_name(key['drive'])}_{key['start']}_{key['offset_s']:.3f}"


def worst_stretch(episode: Episode) -> tuple[tuple[float, float], int]:
    """Return how bad an episode's worst `SAMPLE_SECONDS` are, and their first frame.

    The worst have the most frames in an outage, and of those the lowest rate.
    """
    rates_mbps = np.round(episode.rates_mbps(), 6)
    count = min(len(rates_mbps), round(SAMPLE_SECONDS * episode.window.fps))
    columns = rates_mbps <= OUTAGE_MBPS, rates_mbps, np.minimum(rates_mbps, OUTAGE_MBPS)
    in_outage, total_mbps, depth = (np.convolve(column, np.ones(count), "valid").round(3) for column in columns)
    ties = np.flatnonzero(in_outage == in_outage.max())
    ties = ties[depth[ties] == depth[ties].min()]
    first = int(ties[len(ties) // 2]) if in_outage.max() else 0  # which puts a short outage in the middle
    return (in_outage[first] / episode.window.fps, -total_mbps[first] / count), first


def choose_samples(episodes: Sequence[Episode]) -> list[Episode]:
    """Choose the episode with the worst outage in each trace, for the few traces in which it is worst."""
    badness = {episode: worst_stretch(episode)[0] for episode in episodes}
    worst = {episode.trace: episode for episode in sorted(episodes, key=badness.__getitem__)}
    return sorted(worst.values(), key=badness.__getitem__, reverse=True)[:MAX_SAMPLES]


@dataclass(frozen=True)
class Filming:
    """Films the worst outage of the report's `samples` and, if `keeps_all`, the whole of every episode."""

    run_path: Path
    samples: Collection[Episode]
    keeps_all: bool

    def start(self, episode: Episode) -> "Film | None":
        sample = film_folder(self.run_path, "samples", episode.key) if episode in self.samples else None
        whole = film_folder(self.run_path, "rollouts", episode.key) if self.keeps_all else None
        return Film(episode, sample, whole) if sample or whole else None


class Film:
    """Writes an episode's `video.mp4` into each folder as its frames come, and a sample's `strip.jpg` at the end."""

    def __init__(self, episode: Episode, sample: Path | None, whole: Path | None) -> None:
        self.sample = sample
        self.fps = episode.window.fps
        self.rates_mbps = episode.rates_mbps()
        self.from_s = worst_stretch(episode)[1] / self.fps if sample else 0.0
        self._files = ExitStack()
        self._videos = [
            (self._files.enter_context(video_writer(folder / "video.mp4", self.fps, VIDEO_CRF)), span_s)
            for folder, span_s in ((sample, (self.from_s, self.from_s + SAMPLE_SECONDS)), (whole, (0, math.inf)))
            if folder
        ]
        self._index = -1
        self._recent = deque[tuple[float, np.ndarray]](maxlen=STRIP_FRAMES)
        self._strip: tuple[float, list[np.ndarray]] = (-1, [])

    def add(self, truth: np.ndarray, screens: Mapping[str, Screen], missing: Mapping[str, np.ndarray]) -> None:
        """Take the next frame. `missing` has a mask of the new objects that each screen does not show yet."""
        self._index += 1
        t_s = self._index / self.fps
        videos = [append for append, (from_s, until_s) in self._videos if from_s <= t_s < until_s]
        if not videos:
            return
        tiles = [labelled(_tile(truth, None), f"truth: {t_s:.2f} s", TRUTH_COLOUR, FONT_SCALE)]
        for name, screen in screens.items():
            text, colour = f"{name}: {1000 * screen.shown.age_s:.0f} ms", STATE_COLOURS[screen.shown.state]
            tiles.append(labelled(_tile(screen.image, missing.get(name)), text, colour, FONT_SCALE))
        mosaic = _mosaic(tiles)
        frame = np.vstack([mosaic, self._graph(mosaic.shape[1])])
        for append in videos:
            append(frame)
        areas = [int(np.count_nonzero(missing.get(name, 0))) for name in screens]
        age_s = max(screen.shown.age_s for screen in screens.values())
        self._note_for_strip(tiles, (max(areas) - min(areas)) * (age_s > RECOVERED_S) + age_s)

    def finish(self) -> None:
        self._files.close()
        if self.sample:
            strip = cv2.resize(np.hstack(self._strip[1]), None, None, STRIP_SCALE, STRIP_SCALE, cv2.INTER_AREA)
            with replacing(self.sample / "strip.jpg") as scratch:
                Image.fromarray(strip).save(scratch, quality=88)

    def abandon(self) -> None:
        self._files.__exit__(GeneratorExit, GeneratorExit(), None)

    def _note_for_strip(self, tiles: list[np.ndarray], interest: float) -> None:
        """Keep the part of an outage in which the screens disagree most about new objects, or else its oldest part."""
        self._recent.append((interest, np.vstack(tiles)))
        score = sum(interest for interest, _ in self._recent)
        if score > self._strip[0] or len(self._strip[1]) < len(self._recent) / STRIP_STEP:
            self._strip = score, [column for _, column in self._recent][::STRIP_STEP]

    def _graph(self, width: int) -> np.ndarray:
        """Draw the link's rate around now, on a logarithmic scale."""
        graph = np.full((GRAPH_HEIGHT, width, 3), TRUTH_COLOUR, np.uint8)
        count = min(len(self.rates_mbps), round(GRAPH_SPAN_S * self.fps))
        first = min(max(0, self._index - count // 2), len(self.rates_mbps) - count)
        low, high = np.log10(GRAPH_DECADES[0]), np.log10(2 * GRAPH_DECADES[-1])

        def rows(rates_mbps: Sequence[float]) -> np.ndarray:
            return np.interp(np.log10(np.maximum(rates_mbps, 10**low)), (low, high), (GRAPH_HEIGHT - 5, 8)).astype(int)

        for rate_mbps, y in zip(GRAPH_DECADES, rows(GRAPH_DECADES).tolist(), strict=True):
            cv2.line(graph, (0, y), (width, y), GRID_COLOUR)
            cv2.putText(graph, f"{rate_mbps:g}", (width - 32, y - 2), LABEL_FONT, 0.38, TEXT_COLOUR, 1, cv2.LINE_AA)
        columns = np.linspace(0, width - 40, count).astype(int)
        points = np.column_stack([columns, rows(self.rates_mbps[first : first + count])])
        cv2.polylines(graph, [points], False, GRAPH_COLOUR, 2, cv2.LINE_AA)
        now = int(columns[self._index - first])
        cv2.line(graph, (now, 0), (now, GRAPH_HEIGHT), TEXT_COLOUR)
        return labelled(graph, f"uplink: {self.rates_mbps[self._index]:.2f} Mbps", GRID_COLOUR, FONT_SCALE)


def _tile(image: np.ndarray, outlined: np.ndarray | None) -> np.ndarray:
    height, width = image.shape[:2]
    size = [max(2, 2 * round(side * TILE_SIDE / max(width, height) / 2)) for side in (width, height)]
    tile = cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < width / 2 else cv2.INTER_LINEAR)
    if outlined is not None:
        mask = cv2.resize(outlined.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(tile, contours, -1, MISSING_COLOUR, 1, cv2.LINE_AA)
    return tile


def _mosaic(tiles: list[np.ndarray]) -> np.ndarray:
    across = 2 if len(tiles) == 4 else math.ceil(len(tiles) / math.ceil(len(tiles) / MAX_TILES_ACROSS))
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % across)
    return np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])
