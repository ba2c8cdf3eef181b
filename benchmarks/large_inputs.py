"""Footage of a real size, made cheaply. What is already in the folder is kept."""

import os
from fractions import Fraction
from pathlib import Path

import av
import cv2

from genpd.core.size import Size
from genpd.scenes import StreetScene
from genpd.sources.writer import write_video

FULL_HD, FPS, LOOP_S = Size(1920, 1080), 30, 4
SNIPPET_FRAMES = 30
PICTURES = 71  # their pairs are enough to give 5,000 snippets different ends, by which drives are told apart


def make_video(folder: Path, seconds: int) -> Path:
    """Repeat the packets of one short scene, since encoding an hour would take hours."""
    loop, path = folder / "loop.mp4", folder / f"{seconds}s.mp4"
    if not loop.exists():
        scene = StreetScene(0)
        write_video(loop, (scene.render(index / FPS, FULL_HD) for index in range(LOOP_S * FPS)), FPS, crf=26)
    if not path.exists():
        with av.open(str(path), "w") as output:
            for repeat in range(seconds // LOOP_S):
                with av.open(str(loop)) as source:
                    if repeat == 0:
                        stream = output.add_stream_from_template(source.streams.video[0])
                    for packet in (packet for packet in source.demux() if packet.size):
                        shift = int(Fraction(repeat * LOOP_S) / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        output.mux(packet)
    return path


def make_cityscapes(folder: Path, names: int) -> Path:
    """Link many names to a few full-size pictures."""
    root = folder / f"{names}_names" / "leftImg8bit_sequence"
    if root.exists():
        return root
    scene, pictures = StreetScene(0), [folder / f"{index}.png" for index in range(PICTURES)]
    for index, path in enumerate(pictures):
        if not path.exists():
            cv2.imwrite(str(path), scene.render(index / 17, Size(2048, 1024))[..., ::-1])
    for snippet in range(names // SNIPPET_FRAMES):
        city = root / "train" / f"city{snippet % 20}"
        city.mkdir(parents=True, exist_ok=True)
        first, last = divmod(snippet, PICTURES)
        for frame, index in enumerate([first, *range(1, SNIPPET_FRAMES - 1), last]):
            os.link(pictures[index], city / f"{city.name}_{snippet:06}_{frame:06}_leftImg8bit.png")
    return root
