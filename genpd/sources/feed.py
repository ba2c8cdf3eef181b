"""Frames as they are captured, and recordings played at their own pace."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from genpd.core.size import Size
from genpd.sources.drive import Drive


@dataclass(frozen=True)
class FeedFrame:
    """A frame of a feed.

    Attributes:
        pixels: uint8 RGB (H, W, 3).
        time_s: When it was captured, on the clock of `time.monotonic`.
        fps: The feed's usual rate.
        is_delay_known: False if `time_s` is only the latest that it can be.
    """

    pixels: np.ndarray
    time_s: float
    fps: float
    is_delay_known: bool = True


class Feed(ABC):
    """An endless source of frames in real time.

    Attributes:
        name: What to call it; safe to show, so never with a password.
        size: What frames are cropped and resized to; None keeps the source's size.
        trouble: Why no frames are coming, while they are not.
        notes: What a viewer should know about the frames that do.
    """

    def __init__(self, name: str, size: Size | None) -> None:
        self.name = name
        self.size = size
        self.trouble: str | None = None
        self.notes: Sequence[str] = ()

    @abstractmethod
    def frames(self, stop: threading.Event) -> Iterator[FeedFrame]:
        """Yield each frame as soon as it exists, until `stop` is set.

        Raises:
            InputError: If the source cannot be read, and trying again would not help.
        """


class DriveFeed(Feed):
    """Plays a recording in a loop. On a machine that cannot keep up it skips frames, and does not fall behind."""

    def __init__(self, drive: Drive, size: Size | None = None) -> None:
        super().__init__(drive.name, size)
        self.drive = drive

    def frames(self, stop: threading.Event) -> Iterator[FeedFrame]:
        drive = self.drive
        offsets_s = drive.times_s - drive.times_s[0]
        lap_s = offsets_s[-1] + 1 / drive.fps
        started_s, position = time.monotonic(), 0
        try:
            while True:
                lap, index = divmod(position, len(offsets_s))
                pixels = drive.pictures(index, [self.size])[0] if self.size else drive.frame(index)
                time_s = float(started_s + lap * lap_s + offsets_s[index])
                if stop.wait(max(0.0, time_s - time.monotonic())):
                    return
                yield FeedFrame(pixels, time_s, drive.fps)
                laps, into_lap_s = divmod(time.monotonic() - started_s, lap_s)
                current = int(laps) * len(offsets_s) + int(np.searchsorted(offsets_s, into_lap_s, "right")) - 1
                position = max(position + 1, current)
        finally:
            drive.close()
