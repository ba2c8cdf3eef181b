"""Serving drives a frame at a time, each at several places in each trace."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.datamodules.evaluation import share_of
from genpd.datamodules.splits import first_unseen_frames
from genpd.datamodules.windows import Window
from genpd.scenes import View
from genpd.simulation.senders import CONDITIONING_FRAMES, PAPER_FPS, SEGMENT_FRAMES
from genpd.simulation.traces import Trace
from genpd.simulation.traces.trace_sources import is_paper_gap
from genpd.sources import Drive, Skipped
from genpd.sources.drive import crop_to_aspect, fit
from genpd.sources.synthetic import SceneDrive
from genpd.sources.thinning import even_runs

MIN_CLIP_FRAMES = 8
MAX_SHARED_EPISODES = 6  # each holds a context of frames for every strategy


@dataclass(frozen=True, eq=False)
class Episode:
    """One clip, starting at one place in one trace."""

    window: Window
    trace: Trace
    offset_s: float

    @property
    def key(self) -> dict[str, Any]:
        """What identifies its rows."""
        window = self.window
        return {"trace": self.trace.name, "drive": window.drive.name, "start": window.start, "offset_s": self.offset_s}

    @property
    def duration_s(self) -> float:
        return len(self.window.indices) / self.window.fps

    def rates_mbps(self) -> list[float]:
        """Return the link's mean rate in each frame's interval."""
        edges_s = (self.offset_s + np.arange(len(self.window.indices) + 1) / self.window.fps).tolist()
        return [self.trace.mean_mbps(*span) for span in pairwise(edges_s)]


@dataclass(frozen=True, eq=False)
class Moment:
    """One frame of a clip, for all the episodes that share it.

    Attributes:
        episodes: Those episodes.
        index: Its number in the clip.
        image: uint8 RGB at the run's size.
        source: The same view at the source's resolution, which the trigger sees.
        view: The truth about a built-in scene.
    """

    episodes: Sequence[Episode]
    index: int
    image: np.ndarray
    source: np.ndarray
    view: View | None

    @property
    def window(self) -> Window:
        return self.episodes[0].window

    @property
    def time_s(self) -> float:
        return self.index / self.window.fps

    @property
    def is_last(self) -> bool:
        return self.index == len(self.window.indices) - 1

    def render_without(self, ids: Iterable[int]) -> np.ndarray:
        """Draw a built-in scene again, without some road users."""
        drive = self.window.drive
        assert isinstance(drive, SceneDrive)
        scene_s = float(drive.times_s[self.window.indices[self.index]])
        return drive.scene.render(scene_s, (self.image.shape[1], self.image.shape[0]), without=list(ids))


def cut_clips(
    drives: Iterable[Drive], target_fps: float | None, max_seconds: float, trained_on: Iterable[str]
) -> tuple[list[Window], list[Skipped]]:
    """Cut drives at their gaps, and into clips of at most `max_seconds`, leaving out what the weights have seen.

    Args:
        drives: The footage.
        target_fps: What to thin to. None replays every frame at the paper's rate, in whole segments of 20.
        max_seconds: The longest clip.
        trained_on: What the weights have seen.
    """
    first_unseen, unit = first_unseen_frames(trained_on), 1 if target_fps else SEGMENT_FRAMES
    shortest = max(MIN_CLIP_FRAMES, unit)
    clips, skipped = [], []
    for drive in drives:
        seen = short = 0
        for run, thinned_fps in even_runs(drive, target_fps or math.inf):
            fps = thinned_fps if target_fps else PAPER_FPS
            longest = max(shortest, round(max_seconds * fps))
            unseen = run[run >= first_unseen(drive)]
            seen += len(run) - len(unseen)
            for start in range(0, len(unseen), longest):
                indices = unseen[start : start + longest]
                kept = len(indices) // unit * unit if len(indices) >= shortest else 0
                clips += [Window(drive, indices[:kept], CONDITIONING_FRAMES, fps)] * bool(kept)
                short += 0 if kept else len(indices)
        if seen:
            skipped.append(Skipped(drive.name, f"{seen} frames left out, because a model was trained on them."))
        if short:
            skipped.append(Skipped(drive.name, f"{short} frames lie in stretches shorter than {shortest} frames."))
    return clips, skipped


def plan_episodes(windows: Sequence[Window], trace: Trace, offsets: int, seed: int) -> list[Episode]:
    """Give each clip one seeded offset in each of `offsets` equal parts of the trace. `paper_gap` has no others."""
    if is_paper_gap(trace):
        return [Episode(window, trace, 0.0) for window in windows]
    episodes = []
    for window in windows:
        random = np.random.default_rng([window.seed(seed), int(trace.identity, 16)])
        offsets_s = np.unique(((np.arange(offsets) + random.random(offsets)) / offsets * trace.duration_s).round(3))
        episodes += [Episode(window, trace, offset_s) for offset_s in offsets_s.tolist()]
    return episodes


class EpisodeDataModule(LightningDataModule):
    """Serves this process's episodes. Those of one clip run together, so that it is decoded and detected once.

    Args:
        episodes: The whole run's.
        size: The frames' size.
        stretch: Stretch frames instead of cropping them.
        is_wanted: False for an episode that is finished, and for all once a model has failed.
        on_skip: Told of each clip that cannot be decoded.
    """

    label = "frames"

    def __init__(
        self,
        episodes: Sequence[Episode],
        size: Size,
        stretch: bool,
        is_wanted: Callable[[Episode], bool],
        on_skip: Callable[[Skipped], None],
    ) -> None:
        super().__init__()
        order = {window: place for place, window in enumerate(dict.fromkeys(one.window for one in episodes))}
        self.episodes = sorted(episodes, key=lambda episode: order[episode.window])
        self.size = size
        self.stretch = stretch
        self.is_wanted = is_wanted
        self.on_skip = on_skip

    def test_dataloader(self) -> Iterator[Moment]:
        for group in self._groups():
            window = group[0].window
            with closing(window.drive):
                for index in range(len(window.indices)):
                    if not self.is_wanted(group[0]):
                        break
                    try:
                        moment = self._read(group, index)
                    except InputError as error:
                        self.on_skip(Skipped(f"{window.drive.name}, clip at frame {window.start}", str(error), True))
                        break
                    yield moment

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # frames cross the link as 8-bit arrays

    def remaining(self) -> int:
        """Count the frames that this process has yet to serve."""
        return sum(len(group[0].window.indices) for group in self._groups())

    def _groups(self) -> Iterator[list[Episode]]:
        assert self.trainer
        own = share_of(self.episodes, self.trainer.global_rank, self.trainer.world_size)
        for _, of_clip in groupby(filter(self.is_wanted, own), key=lambda episode: episode.window):
            episodes = list(of_clip)
            starts = range(0, len(episodes), MAX_SHARED_EPISODES)
            yield from (episodes[start : start + MAX_SHARED_EPISODES] for start in starts)

    def _read(self, group: Sequence[Episode], index: int) -> Moment:
        drive, number = group[0].window.drive, int(group[0].window.indices[index])
        if isinstance(drive, SceneDrive):
            view = drive.scene.view(float(drive.times_s[number]), self.size)
            return Moment(group, index, view.image, view.image, view)
        frame = drive.frame(number)
        source = frame if self.stretch else np.ascontiguousarray(crop_to_aspect(frame, self.size))
        return Moment(group, index, fit(frame, self.size, self.stretch), source, None)
