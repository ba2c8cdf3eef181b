"""How often a freeze is noticed within three frames, and how often sound footage is taken for one."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

import genpd
from genpd.core.size import Size
from genpd.display.display import FROZEN
from genpd.link.codecs import H264
from genpd.sources.video import VideoDrive

MAX_FRAMES, LEAD_FRAMES, COPIES, FREEZES = 300, 12, 3, 4
BITS_PER_PIXEL = 0.15

Frames = Sequence[np.ndarray]


def under_a_clock(frames: Frames, fps: float) -> Iterable[np.ndarray]:
    """Stamp each frame with a time whose last digits always change."""
    for index, frame in enumerate(frames):
        scale = frame.shape[1] / 640
        yield cv2.putText(frame.copy(), f"12:00:{index / fps:06.3f}", (8, round(40 * scale)), 0, scale, (255,) * 3, 2)


def behind_h264(frames: Frames, fps: float) -> Iterable[np.ndarray]:
    """Pass frames through the link's codec."""
    size = Size(*frames[0].shape[1::-1])
    encode, decode = H264().encoder(size, fps), H264().decoder(size)
    return (decode(encode(frame, BITS_PER_PIXEL * size.width * size.height / 8))() for frame in frames)


DISGUISES: dict[str, Callable[[Frames, float], Iterable[np.ndarray]]] = {
    "bit for bit": lambda frames, fps: frames,
    "under a clock": under_a_clock,
    "behind H.264": behind_h264,
}


def frozen(frames: Iterable[np.ndarray], fps: float) -> list[bool]:
    """Return whether a display reports a freeze after each frame."""
    with genpd.PredictiveDisplay(None, fps) as display:
        reports = []
        for index, frame in enumerate(frames):
            display.push(frame, index / fps)
            reports.append(display.render(index / fps).fault == FROZEN)
    return reports


def main() -> None:
    """Play each video as it is, and frozen at a few evenly spread places."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    paths, noticed, mistaken = parser.parse_args().videos, Counter[str](), Counter[str]()
    for path in paths:
        drive = VideoDrive(path, path.stem)
        frames = [drive.frame(index) for index in range(min(MAX_FRAMES, len(drive.times_s)))]
        for name, disguise in DISGUISES.items():
            if any(frozen(disguise(frames, drive.fps), drive.fps)):
                mistaken[name] += 1
                print(f"{drive.name}, {name}: a false alarm")
            for end in np.linspace(LEAD_FRAMES, len(frames), FREEZES).astype(int):
                clip = [*frames[max(0, end - 3 * LEAD_FRAMES) : end], *[frames[end - 1]] * COPIES]
                noticed[name] += frozen(disguise(clip, drive.fps), drive.fps)[-1]
    for name in DISGUISES:
        print(f"{name}: {noticed[name]} of {FREEZES * len(paths)} noticed; false alarms in {mistaken[name]} videos")


if __name__ == "__main__":
    main()
