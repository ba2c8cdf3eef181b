"""Serving drives a frame at a time, each at several places in each trace."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule

from genpd.core.errors import InputError
from genpd.core.signals import Series, Signals
from genpd.core.size import Size
from genpd.datamodules.splits import first_unseen_frames
from genpd.datamodules.windows import Clip, Window
from genpd.scenes import View
from genpd.scenes.scene import Uncover
from genpd.simulation.scenario import CONDITIONING_FRAMES, SEGMENT_FRAMES, Scenario
from genpd.simulation.traces import Trace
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
    scenario: Scenario
    offset_s: float

    @property
    def trace(self) -> Trace:
        return self.scenario.trace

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
class EpisodeFrame:
    """One frame of a clip, for all the episodes that share it.

    Attributes:
        episodes: Those episodes.
        index: Its number in the clip.
        image: uint8 RGB at the run's size.
        source: The same view at the source's resolution, which the trigger sees.
        view: The truth about a built-in scene.
        signals: Those since the last frame, on the clock of `time_s`.
        uncover: Shows what the road users of `view` hide.
    """

    episodes: Sequence[Episode]
    index: int
    image: np.ndarray
    source: np.ndarray
    view: View | None
    signals: Signals
    uncover: Uncover | None = None

    @property
    def window(self) -> Window:
        return self.episodes[0].window

    @property
    def time_s(self) -> float:
        return self.index / self.window.fps

    @property
    def is_last(self) -> bool:
        return self.index == len(self.window.indices) - 1


def cut_clips(
    drives: Iterable[Drive], fps: float, is_replayed: bool, max_seconds: float, trained_on: Iterable[str]
) -> tuple[list[Window], list[Skipped]]:
    """Cut drives at their gaps, and into clips of at most `max_seconds`, leaving out what the weights have seen.

    Args:
        drives: The footage.
        fps: What to thin to.
        is_replayed: Play every frame at that rate instead, in whole segments of 20.
        max_seconds: The longest clip.
        trained_on: What the weights have seen.
    """
    first_unseen, unit = first_unseen_frames(trained_on), SEGMENT_FRAMES if is_replayed else 1
    shortest = max(MIN_CLIP_FRAMES, unit)
    clips, skipped = [], []
    for drive in drives:
        seen = short = 0
        for run, thinned_fps in even_runs(drive, math.inf if is_replayed else fps):
            clip_fps = fps if is_replayed else thinned_fps
            longest = max(shortest, round(max_seconds * clip_fps))
            unseen = run[run >= first_unseen(drive)]
            seen += len(run) - len(unseen)
            for start in range(0, len(unseen), longest):
                indices = unseen[start : start + longest]
                kept = len(indices) // unit * unit if len(indices) >= shortest else 0
                clips += [Window(drive, indices[:kept], CONDITIONING_FRAMES, clip_fps)] * bool(kept)
                short += 0 if kept else len(indices)
        if seen:
            skipped.append(Skipped(drive.name, f"{seen} frames left out, because a model was trained on them."))
        if short:
            skipped.append(Skipped(drive.name, f"{short} frames lie in stretches shorter than {shortest} frames."))
    return clips, skipped


def plan_episodes(windows: Sequence[Window], scenario: Scenario, offsets: int, seed: int) -> list[Episode]:
    """Give each clip one seeded offset in each of `offsets` equal parts of the trace, if its place matters."""
    if not scenario.has_offsets:
        return [Episode(window, scenario, 0.0) for window in windows]
    trace, episodes = scenario.trace, []
    for window in windows:
        random = np.random.default_rng([window.seed(seed), int(trace.identity, 16)])
        offsets_s = np.unique(((np.arange(offsets) + random.random(offsets)) / offsets * trace.duration_s).round(3))
        episodes += [Episode(window, scenario, offset_s) for offset_s in offsets_s.tolist()]
    return episodes


def by_clip(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes with those of each clip together."""
    order = {window: place for place, window in enumerate(dict.fromkeys(one.window for one in episodes))}
    return sorted(episodes, key=lambda episode: order[episode.window])


def group_episodes(episodes: Sequence[Episode]) -> list[Sequence[Episode]]:
    """Return the groups that run together, each of one clip, so that it is decoded and detected once."""
    clips = (list(of_clip) for _, of_clip in groupby(by_clip(episodes), key=lambda episode: episode.window))
    return [clip[at : at + MAX_SHARED_EPISODES] for clip in clips for at in range(0, len(clip), MAX_SHARED_EPISODES)]


def count_frames(groups: Iterable[Sequence[Episode]]) -> int:
    """Count the frames that are served for these groups."""
    return sum(len(group[0].window.indices) for group in groups)


class EpisodeDataModule(LightningDataModule):
    """Serves one process's episodes, a frame at a time.

    Args:
        groups: From `group_episodes`.
        size: The frames' size.
        stretch: Stretch frames instead of cropping them.
        signals: Read the drives' signals.
        is_stopped: Tells whether to serve no more, as when a model has failed.
        on_skip: Told of each clip that cannot be decoded.
    """

    label = "frames"

    def __init__(
        self,
        groups: Iterable[Sequence[Episode]],
        size: Size,
        stretch: bool,
        signals: bool,
        is_stopped: Callable[[], bool],
        on_skip: Callable[[Skipped], None],
    ) -> None:
        super().__init__()
        self.groups = groups
        self.size = size
        self.stretch = stretch
        self.signals = signals
        self.is_stopped = is_stopped
        self.on_skip = on_skip

    def test_dataloader(self) -> Iterator[EpisodeFrame]:
        for group in takewhile(lambda _: not self.is_stopped(), self.groups):
            window = group[0].window
            frames = frames_of(group, self.size, self.stretch, self._signals_of(window))
            try:
                with closing(frames):
                    yield from takewhile(lambda _: not self.is_stopped(), frames)
            except InputError as error:
                self.on_skip(Skipped(f"{window.drive.name}, clip at frame {window.start}", str(error), True))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # frames cross the link as 8-bit arrays

    def remaining(self) -> int:
        """Count the frames to serve, if `groups` is a list."""
        return count_frames(self.groups)

    def _signals_of(self, window: Window) -> Signals:
        """A log that cannot be read leaves the pictures to be simulated without it."""
        try:
            return (
                window.drive.signals_between(*window.drive.times_s[window.indices[[0, -1]]])
                if self.signals
                else Signals()
            )
        except InputError as error:
            self.on_skip(Skipped(f"The signals of {window.drive.name}", str(error)))
            return Signals()


def frames_of(
    episodes: Sequence[Episode], size: Size, stretch: bool, signals: Signals
) -> Generator[EpisodeFrame, None, None]:
    """Yield the frames of the clip that `episodes` share. They are replayed evenly, and `signals` with them."""
    window, drive = episodes[0].window, episodes[0].window.drive
    recorded_s, replayed_s = drive.times_s[window.indices], np.arange(-1, len(window.indices)) / window.fps
    signals = Signals(
        {
            name: Series(np.interp(times_s, recorded_s, replayed_s[1:]), values)
            for name, (times_s, values) in signals.between(recorded_s[0], recorded_s[-1]).items()
        }
    )
    with closing(drive):
        for index, number in enumerate(window.indices.tolist()):
            recent = signals.between(replayed_s[index], replayed_s[index + 1])
            if isinstance(drive, SceneDrive):
                view, uncover = drive.scene.layered_view(float(drive.times_s[number]), size)
                yield EpisodeFrame(episodes, index, view.image, view.image, view, recent, uncover)
            else:
                frame = drive.frame(number)
                source = frame if stretch else np.ascontiguousarray(crop_to_aspect(frame, size))
                yield EpisodeFrame(episodes, index, fit(frame, size, stretch), source, None, recent)


def frames_of_clip(clip: Clip, scenarios: Iterable[Scenario], offsets: int, seed: int) -> Iterator[EpisodeFrame]:
    """Yield a batch's clip, context and future alike, in each scenario. A built-in scene is drawn with its truth."""
    count = len(clip.past) + len(clip.future)
    if count <= CONDITIONING_FRAMES:
        raise InputError(f"A clip must have more than {CONDITIONING_FRAMES} frames, since those are not scored.")
    window = clip.window
    if not (window and isinstance(window.drive, SceneDrive)):
        window = Window(_DecodedClip(clip, count), np.arange(count), CONDITIONING_FRAMES, clip.fps)
    for scenario in scenarios:
        episodes = plan_episodes([replace(window, fps=scenario.replay_fps or clip.fps)], scenario, offsets, seed)
        for group in group_episodes(episodes):
            yield from frames_of(group, clip.size, False, clip.signals)


class _DecodedClip(Drive):
    """A batch's frames, as a drive of their own."""

    kind = "clip"

    def __init__(self, clip: Clip, count: int) -> None:
        super().__init__(f"{clip.drive} {clip.start}", clip.times_s[:count], clip.fps)
        self._clip = clip

    def content_id(self) -> str:
        return f"{self._clip.drive_id}/{self._clip.start}"

    def frame(self, index: int) -> np.ndarray:
        return [*self._clip.past, *self._clip.future][index]
