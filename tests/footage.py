"""Tiny footage in the layouts that users bring."""

import csv
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image


def moving_frames(count, size=(64, 48), px_per_frame=1, seed=0):
    """Return a smooth colour texture that slides left."""
    width, height = size
    length = width + count * px_per_frame
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, length // 8 + 1, 3), np.uint8)
    texture = cv2.resize(coarse, (length, height), interpolation=cv2.INTER_CUBIC)
    return [texture[:, index * px_per_frame :][:, :width].copy() for index in range(count)]


def save_frames(folder, frames, pattern="{:04}.png", numbers=None):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers or range(len(frames)), frames, strict=True):
        Image.fromarray(frame).save(folder / pattern.format(number))
    return folder


def save_video(path, frames, fps=15, codec="libx264", pix_fmt="yuv420p", ticks=None, options=None, prepare=None):
    """Encode frames. `ticks` are their times in frames, and `prepare(stream)` may return reformatting options."""
    path.parent.mkdir(parents=True, exist_ok=True)
    faststart = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=faststart) as container:
        stream = container.add_stream(codec, fps, options=options or {"crf": "8", "g": "12"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        reformatting = (prepare(stream) if prepare else None) or {}
        for tick, image in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24").reformat(format=pix_fmt, **reformatting)
            frame.pts, frame.time_base = tick, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def distance(first, second):
    return float(np.abs(np.asarray(first, float) - np.asarray(second, float)).mean())
