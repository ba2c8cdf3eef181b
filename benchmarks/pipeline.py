"""What evaluation costs around the predictor, against bare decoding, and how it grows with the footage.

    python -m benchmarks.pipeline FOLDER

FOLDER gets generated inputs: 1080p videos of 20 s, 200 s and an hour, and a Cityscapes tree of 150,000 names.
It needs Linux.
"""

import argparse
import io
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from torchmetrics.functional.image import structural_similarity_index_measure

import genpd.jobs.evaluate  # noqa: F401  (start-up is paid before any clock starts)
from benchmarks.baseline import plain_dis
from genpd.cli import main
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.scenes import StreetScene
from genpd.size import Size
from genpd.sources.drive import fit
from genpd.sources.writer import write_video

SIZE, FULL_HD, FPS, LOOP_S = Size(512, 320), Size(1920, 1080), 30, 4
SNIPPETS, SNIPPET_FRAMES = 5000, 30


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


def make_cityscapes(folder: Path) -> Path:
    """Link 150,000 names to a few full-size pictures."""
    root = folder / "leftImg8bit_sequence"
    if not root.exists():
        pictures = [folder / f"{frame}.png" for frame in range(SNIPPET_FRAMES)]
        for frame, path in enumerate(pictures):
            cv2.imwrite(str(path), StreetScene(0).render(frame / 17, Size(2048, 1024))[..., ::-1])
        for snippet in range(SNIPPETS):
            city = root / "train" / f"city{snippet % 20}"
            city.mkdir(parents=True, exist_ok=True)
            for frame, path in enumerate(pictures):
                os.link(path, city / f"{city.name}_{snippet:06}_{frame:06}_leftImg8bit.png")
    return root


def decode_and_resize(path: Path) -> None:
    """The peer: the least that any evaluation of this video must do."""
    with av.open(str(path)) as video:
        video.streams.video[0].thread_type = "AUTO"
        for frame in islice(video.decode(video=0), 0, None, 2):
            fit(frame.to_ndarray(format="rgb24"), SIZE)


def evaluate(path: Path, *options: str) -> None:
    """Score `persistence` by MAD, from the arguments to the finished report."""
    with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as log:
        argv = ["evaluate", "--model", "persistence", "--metrics", "mad", "--data", str(path), "--out", out, *options]
        if main(argv):
            raise RuntimeError(log.getvalue())


def _measured(work: Callable, *arguments: object) -> tuple[float, float]:
    started = time.perf_counter()
    work(*arguments)
    seconds = time.perf_counter() - started
    # getrusage would report the parent's peak too.
    return seconds, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def report(label: str, work: Callable, *arguments: object) -> float:
    """Run `work` in a fresh process, and print its time and peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, peak_mib = pool.apply(_measured, (work, *arguments))
    print(f"{label:48} {seconds:7.2f} s {peak_mib:6.0f} MiB", flush=True)
    return seconds


def median_ms(work: Callable[[], object], repeats: int) -> float:
    """Return the median time of a call."""
    return 1000 * float(np.median([_measured(work)[0] for _ in range(repeats)]))


def time_metrics() -> None:
    """Compare the four default metrics with a textbook rollout, and SSIM with torchmetrics' own."""
    frames = [StreetScene(0).render(index / 15, SIZE) for index in range(17)]
    tensors = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).contiguous() / 255
    metrics = build_metrics(["mad", "psnr", "ssim", "sharpness"], MetricSettings(), torch.device("cpu"), [SIZE], 17)
    rollout_ms = median_ms(lambda: plain_dis(tensors[None, :9], 8), 15)
    each_ms = {name: median_ms(lambda m=m: m.of_clip(frames[1:9], frames[9:]), 15) for name, m in metrics.items()}
    stock_ms = median_ms(lambda: structural_similarity_index_measure(tensors[1:9], tensors[9:], data_range=1.0), 3)
    print(f"metrics of a clip, ms: {', '.join(f'{name} {ms:.1f}' for name, ms in each_ms.items())}")
    print(f"together {sum(each_ms.values()) / rollout_ms:.2f} plain_dis rollouts of {rollout_ms:.1f} ms")
    print(f"torchmetrics' SSIM {stock_ms:.0f} ms, {stock_ms / each_ms['ssim']:.1f} times ours")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    inputs = parser.parse_args().folder
    short, long, hour = (make_video(inputs, seconds) for seconds in (20, 200, 3600))
    cityscapes = make_cityscapes(inputs)
    time_metrics()
    short_s = report("evaluate 20 s of 1080p", evaluate, short)
    long_s = report("evaluate 200 s", evaluate, long)
    bare_s = report("decode and resize 200 s", decode_and_resize, long)
    print(f"ten times the footage: {long_s / short_s:.1f} times as long; {long_s / bare_s:.2f} of bare decoding")
    report("20 s, at 256x160 too", evaluate, short, "--resolution", "512x320", "256x160")
    report("--clips 20 of an hour", evaluate, hour, "--clips", "20")
    report("--clips 20 of 150,000 Cityscapes names", evaluate, cityscapes, "--clips", "20")
