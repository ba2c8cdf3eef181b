"""The recent frames and announcements of a stream, whatever order they came in."""

from bisect import bisect

import numpy as np

from genpd.core.frame import checked_image, checked_time
from genpd.core.objects import AnnouncedObject
from genpd.predictors import Frame

SAME_TIME_S = 1e-4
MAX_OBJECTS = 256


class Inbox:
    """Keeps the newest `capacity` frames of one size, in order of capture, and the announcements about later times."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.frames: tuple[Frame, ...] = ()
        self.objects: tuple[AnnouncedObject, ...] = ()

    def add_frame(self, frame: Frame) -> bool:
        """Take a frame in. Returns False for one that changes nothing: a duplicate, or one too late to matter."""
        frames = list(self.frames)
        if any(abs(frame.time_s - known.time_s) < SAME_TIME_S for known in frames):
            return False
        if frames and frame.size != frames[-1].size:
            if frame.time_s < frames[-1].time_s:
                return False
            frames.clear()
        frames.insert(bisect(frames, frame.time_s, key=lambda known: known.time_s), frame)
        self.frames = tuple(frames[-self.capacity :])
        return frame in self.frames

    def add_object(self, announced: AnnouncedObject) -> bool:
        """Take an announcement in, in place of an older one of its object. Returns whether it is news."""
        if any(known.id == announced.id and known.time_s >= announced.time_s for known in self.objects):
            return False
        others = (known for known in self.objects if known.id != announced.id)
        self.objects = tuple(sorted([*others, announced], key=lambda known: known.time_s))[-MAX_OBJECTS:]
        return True

    def objects_after(self, t_s: float) -> list[AnnouncedObject]:
        """Return the announcements that a frame captured at `t_s` does not yet contain."""
        return [announced for announced in self.objects if announced.time_s > t_s + SAME_TIME_S]

    def forget_after(self, t_s: float) -> None:
        """Drop all that is dated after `t_s`."""
        self.frames = tuple(frame for frame in self.frames if frame.time_s <= t_s)
        self.objects = tuple(announced for announced in self.objects if announced.time_s <= t_s)


def checked_frame(image: np.ndarray, captured_at: float) -> Frame:
    """Validate a pushed picture, and copy it: cameras reuse their buffers."""
    return Frame(np.array(checked_image(image), order="C"), checked_time(captured_at))
