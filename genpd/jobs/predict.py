"""`genpd predict`: a recording as an operator would have seen it, with and without prediction."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError, PredictionError
from genpd.core.progress import progress_bar
from genpd.core.size import Size
from genpd.display.display import Shown
from genpd.display.executors import Outcome, VirtualExecutor
from genpd.display.inbox import SAME_TIME_S
from genpd.live.comparison import Comparison, Errors, Pair
from genpd.predictors import Predictor
from genpd.reporting.labels import LABEL_FULL_SIZE, STATE_COLOURS, TRUTH_COLOUR, Colour, labelled
from genpd.sources.drive import Drive, usual_step
from genpd.sources.writer import write_video

MAX_H264_SIDE = 16384
PANELS = 3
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
    """

    drive: Drive
    size: Size
    delay_s: float
    max_age_ms: float

    def views(
        self, predictor: Predictor, cost_s: Callable[[Outcome, float], float] = lambda *_: 0.0
    ) -> Iterator[tuple[Pair, np.ndarray]]:
        """Yield what is shown at each frame's time, and that frame. By default predicting takes no time."""
        times_s = self.drive.times_s.tolist()
        clock = VirtualExecutor(cost_s, times_s[0])
        on_the_way = deque[tuple[np.ndarray, float]]()
        with closing(self.drive), closing(Comparison(predictor, self.drive.fps, self.max_age_ms, clock)) as displays:
            for index, now in enumerate(times_s):
                truth = self.drive.pictures(index, [self.size])[0]
                on_the_way.append((truth, now))
                while on_the_way and on_the_way[0][1] + self.delay_s <= now + SAME_TIME_S:
                    frame, captured_at = on_the_way.popleft()
                    clock.advance(min(captured_at + self.delay_s, now))
                    displays.push(frame, captured_at)
                clock.advance(now)
                pair = displays.render(now)
                if pair.predicted.fault:
                    raise PredictionError(f"At {now - times_s[0]:.2f} s of {self.drive.name}: {pair.predicted.fault}")
                yield pair, truth


class Prediction:
    """Writes a replay to a video. Constructing it checks the request, before any model is loaded.

    Args:
        replay: What to show.
        source: The path that it is read from.
        out: The MP4 file to write.
        is_alone: Write the prediction alone, instead of delayed, predicted and true side by side.
    """

    def __init__(self, replay: Replay, source: Path, out: Path, is_alone: bool) -> None:
        length_s = replay.drive.times_s[-1] - replay.drive.times_s[0]
        if replay.delay_s > length_s:
            raise InputError(f"{source} lasts {1000 * length_s:.0f} ms, so no frame would arrive. Lower --delay-ms.")
        if not is_alone and PANELS * replay.size.width > MAX_H264_SIDE:
            raise InputError(f"Three panels of {replay.size} are too wide for H.264. Use --alone or --resolution.")
        _check_output(out, source)
        self.replay = replay
        self.out = out
        self.is_alone = is_alone
        self._states = Counter[str]()
        self._error_sums = np.zeros(len(Errors._fields))

    def run(self, predictor: Predictor) -> int:
        """Write the video, and print the errors. Returns the exit status."""
        drive = self.replay.drive
        write_video(self.out, self._pictures(predictor), 1 / usual_step(drive.times_s))  # drive.fps is rounded
        delayed, predicted = self._error_sums / self._states.total()
        states = ", ".join(f"{count} {state}" for state, count in self._states.most_common())
        print(f"Wrote {self.out}: {len(drive.times_s)} frames at {drive.fps:g} FPS, panels of {self.replay.size}.")
        print(f"Shown once the first frame had arrived: {states}.")
        ratio = f" ({predicted / delayed:.2f} of delayed)" if delayed else ""
        print(f"Error (MAD, 0 to 255): delayed {delayed:.2f}, predicted {predicted:.2f}{ratio}")
        if self.replay.delay_s + 1 / drive.fps > self.replay.max_age_ms / 1000:
            print(f"Predictions stop at {self.replay.max_age_ms:g} ms. Raise --max-age-ms to cover this delay.")
        return 0

    def _pictures(self, predictor: Predictor) -> Iterator[np.ndarray]:
        with progress_bar("Predicting", len(self.replay.drive.times_s)) as bar:
            for pair, truth in self.replay.views(predictor):
                if errors := pair.errors(truth):
                    self._error_sums += errors
                    self._states[pair.predicted.state] += 1
                predicted = _panel("genpd", pair.predicted, truth)
                if self.is_alone:
                    yield predicted
                else:
                    delayed = _panel("delayed", pair.delayed, truth)
                    yield np.hstack([delayed, predicted, _labelled(truth.copy(), "true", TRUTH_COLOUR)])
                bar.update()


def _check_output(out: Path, source: Path) -> None:
    if out.suffix.lower() != ".mp4" or out.is_dir():
        raise InputError(f"--out must name a file that ends in .mp4, not {out}.")
    target = out.resolve()
    if source.exists() and target.exists() and target.samefile(source):
        raise InputError(f"--out {out} is the input itself. Choose another name.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {out}: {folder} is not a folder that you may write to. Choose another --out.")


def _panel(name: str, shown: Shown, truth: np.ndarray) -> np.ndarray:
    if shown.image is None:
        return _labelled(np.zeros_like(truth), f"{name}: NO VIDEO", STATE_COLOURS["stale"])
    text = f"{name}: {shown.state.upper()} {1000 * shown.age_s:.0f} ms"
    return _labelled(shown.image, text, STATE_COLOURS[shown.state])


def _labelled(image: np.ndarray, text: str, colour: Colour) -> np.ndarray:
    height, width = image.shape[:2]
    return labelled(image, text, colour, min(width / LABEL_WIDTH, max(LEGIBLE_SCALE, height / LABEL_FULL_SIZE.height)))
