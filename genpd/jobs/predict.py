"""`genpd predict`: a recording as an operator would have seen it, with and without prediction."""

import math
import os
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from genpd.core.errors import InputError, PredictionError
from genpd.core.files import check_output
from genpd.core.progress import progress_bar
from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.core.threads import opencv_threads
from genpd.display.shown import Shown
from genpd.link.codecs import Unchanged
from genpd.link.rate import FixedRate
from genpd.live.comparison import Comparison, Errors, padded
from genpd.predictors import Predictor
from genpd.reporting.labels import LABEL_FULL_SIZE, STATE_COLOURS, TRUTH_COLOUR, Colour, labelled, mark_unseen
from genpd.simulation.clocks import VirtualClock
from genpd.simulation.compute import FREE, Compute
from genpd.simulation.episode import Observation, System, run_episode
from genpd.simulation.network import Network
from genpd.simulation.scenario import CONNECT_S
from genpd.sources.drive import Drive, usual_step
from genpd.sources.writer import write_video

T = TypeVar("T")

MAX_H264_SIDE = 16384
PANELS = 3
PREFETCHED_FRAMES = 3
LABEL_WIDTH = 560  # the longest label, at the font's own size
LEGIBLE_SCALE = 0.5


@dataclass(frozen=True)
class Replay:
    """A recording sent over a link with a fixed delay, in virtual time.

    Attributes:
        drive: The recording.
        size: What every frame is cropped and resized to.
        delay_s: From capture to arrival.
        max_age_ms: As for `PredictiveDisplay`.
        with_signals: Whether the recording's signals are used. Measurements are delayed too; commands are not.
    """

    drive: Drive
    size: Size
    delay_s: float
    max_age_ms: float
    with_signals: bool = True

    def views(
        self, predictor: Predictor, compute: Compute = FREE
    ) -> Generator[tuple[Comparison, np.ndarray], None, None]:
        """Yield what is shown at each frame's time, and that frame. By default predicting takes no time."""
        clock = VirtualClock(-2 * self.delay_s - CONNECT_S)
        system = System(predictor, Unchanged(), FixedRate(), max_age_ms=self.max_age_ms, compute=compute)
        with closing(self.drive), closing(_prefetched(self._observations(predictor))) as observations:
            world = _Recording(observations, self.drive.fps, predictor.size_multiple)
            screens = run_episode(world, Network(clock, None, self.delay_s), clock, system, self._time_s)
            try:
                for screen in screens:
                    yield Comparison.of(screen.shown, self.size), world.truth
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                place = f"At {clock.now_s():.2f} s of {self.drive.name}"
                raise PredictionError(f"{place}: The predictor failed: {type(error).__name__}: {error}") from error

    def _time_s(self, index: int) -> float:
        times_s = self.drive.times_s
        return float(times_s[index] - times_s[0]) if index < len(times_s) else math.inf

    def _observations(self, predictor: Predictor) -> Generator[Observation, None, None]:
        drive, first_s = self.drive, float(self.drive.times_s[0])
        earlier_s = first_s - 1 / drive.fps
        for index, time_s in enumerate(drive.times_s.tolist()):
            is_used = self.with_signals and predictor.uses_signals
            signals = drive.signals_between(earlier_s, time_s).shifted(-first_s) if is_used else Signals()
            yield Observation(drive.pictures(index, [self.size])[0], signals)
            earlier_s = time_s


class _Recording:
    """A `World` that nothing steers. `truth` is its last frame, as recorded."""

    truth: np.ndarray

    def __init__(self, observations: Iterator[Observation], fps: float, size_multiple: int) -> None:
        self.fps = fps
        self._observations = observations
        self._size_multiple = size_multiple

    def observe(self, t_s: float) -> Observation | None:
        if (observation := next(self._observations, None)) is None:
            return None
        self.truth = observation.image
        return Observation(padded(observation.image, self._size_multiple), observation.signals)

    def react(self, t_s: float, shown: Shown) -> Mapping[str, float]:
        return {}


class PredictionVideo:
    """Writes a replay to a video. Constructing it checks the request, before any model is loaded.

    Args:
        replay: What to show.
        out: The MP4 file to write.
        is_alone: Write the prediction alone, instead of delayed, predicted and true side by side.
        overwrite: Whether `out` may replace a file. It never replaces the recording.
    """

    def __init__(self, replay: Replay, out: Path, is_alone: bool, overwrite: bool = False) -> None:
        drive = replay.drive
        length_s = drive.times_s[-1] - drive.times_s[0]
        if replay.delay_s > length_s:
            raise InputError(
                f"{drive.name} lasts {1000 * length_s:.0f} ms, so no frame would arrive. Lower --delay-ms."
            )
        if not is_alone and PANELS * replay.size.width > MAX_H264_SIDE:
            raise InputError(f"Three panels of {replay.size} are too wide for H.264. Use --alone or --resolution.")
        if out.suffix.lower() != ".mp4":
            raise InputError(f"--out must name a file that ends in .mp4, not {out}.")
        self.out = Path(os.path.realpath(out.parent), out.name)  # a folder that is yet to be made hides no file
        check_output(self.out, drive.files([0]), overwrite)
        self.replay = replay
        self.is_alone = is_alone
        self._states = Counter[str]()
        self._faults = dict[str, None]()
        self._error_sums = np.zeros(len(Errors._fields))

    def run(self, predictor: Predictor) -> int:
        """Write the video, and print the errors. Returns the exit status."""
        replay, drive = self.replay, self.replay.drive
        # Decoding and encoding fill half of the cores, and OpenCV's idle helpers would spin on them.
        with opencv_threads(cv2.getNumThreads() // 2), closing(self._pictures(predictor)) as pictures:
            write_video(self.out, pictures, 1 / usual_step(drive.times_s))  # drive.fps is rounded
        delayed, predicted = self._error_sums / self._states.total()
        states = ", ".join(f"{count} {state}" for state, count in self._states.most_common())
        print(f"Wrote {self.out}: {len(drive.times_s)} frames at {drive.fps:g} FPS, panels of {replay.size}.")
        print(f"Shown once the first frame had arrived: {states}.", *self._faults)
        if replay.with_signals and predictor.uses_signals:
            first_s = float(drive.times_s[0])
            if names := list(drive.signals_between(first_s - 1, min(first_s + 5, drive.times_s[-1]))):
                print(f"The predictor was also given {', '.join(names)}. --no-signals leaves them out.")
        ratio = f" ({predicted / delayed:.2f} of delayed)" if delayed else ""
        print(f"Error (MAD, 0 to 255): delayed {delayed:.2f}, predicted {predicted:.2f}{ratio}")
        if replay.delay_s + 1 / drive.fps > replay.max_age_ms / 1000:
            print(f"Predictions stop at {replay.max_age_ms:g} ms. Raise --max-age-ms to cover this delay.")
        return 0

    def _pictures(self, predictor: Predictor) -> Generator[np.ndarray, None, None]:
        """Yield each frame of the video, always in the same array."""
        width, height = self.replay.size
        picture = np.empty((height, width * (1 if self.is_alone else PANELS), 3), np.uint8)
        panels = np.hsplit(picture, picture.shape[1] // width)
        views = _prefetched(self.replay.views(predictor))
        with closing(views), progress_bar("Predicting", len(self.replay.drive.times_s)) as bar:
            for pair, truth in views:
                self._score(pair, truth)
                _draw(panels[len(panels) // 2], "genpd", pair.predicted)
                if not self.is_alone:
                    _draw(panels[0], "delayed", pair.delayed)
                    panels[2][:] = truth
                    _label(panels[2], "true", TRUTH_COLOUR)
                yield picture
                bar.update()

    def _score(self, pair: Comparison, truth: np.ndarray) -> None:
        if errors := pair.errors(truth):
            self._error_sums += errors
            self._states[pair.predicted.state] += 1
        if pair.predicted.fault:
            self._faults[pair.predicted.fault] = None


def _prefetched(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Make a few items ahead on another thread, while the last one is being used."""
    with closing(items), ThreadPoolExecutor(1) as worker:
        coming = deque(worker.submit(next, items, None) for _ in range(PREFETCHED_FRAMES))
        while (item := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, items, None))
            yield item


def _draw(panel: np.ndarray, name: str, shown: Shown) -> None:
    if shown.image is None:
        panel[:] = 0
        _label(panel, f"{name}: NO VIDEO", STATE_COLOURS["stale"])
        return
    panel[:] = shown.image
    if shown.is_prediction:
        mark_unseen(panel, shown.unseen)
    _label(panel, f"{name}: {shown.state.upper()} {1000 * shown.age_s:.0f} ms", STATE_COLOURS[shown.state])


def _label(panel: np.ndarray, text: str, colour: Colour) -> None:
    height, width = panel.shape[:2]
    labelled(panel, text, colour, min(width / LABEL_WIDTH, max(LEGIBLE_SCALE, height / LABEL_FULL_SIZE.height)))
