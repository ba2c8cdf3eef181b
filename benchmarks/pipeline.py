"""What evaluation costs around the predictor, against bare decoding, and how it grows with the footage.

    python -m benchmarks.pipeline FOLDER

FOLDER gets generated inputs: 1080p videos of 20 s, 200 s and an hour, and a Cityscapes tree of 150,000 names.
It needs Linux.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from torchmetrics.functional.image import structural_similarity_index_measure

import genpd.jobs.evaluate  # noqa: F401  (start-up is paid before any clock starts)
from benchmarks.baseline import plain_dis
from benchmarks.large_inputs import make_cityscapes, make_video
from benchmarks.measuring import report, run_command
from genpd.core.size import Size
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.scenes import StreetScene
from genpd.sources.drive import fit

SIZE = Size(512, 320)


def decode_and_resize(path: Path) -> None:
    """The peer: the least that any evaluation of this video must do."""
    with av.open(str(path)) as video:
        video.streams.video[0].thread_type = "AUTO"
        for frame in islice(video.decode(video=0), 0, None, 2):
            fit(frame.to_ndarray(format="rgb24"), SIZE)


def evaluate(path: Path, *options: str) -> None:
    """Score `persistence` by MAD, from the arguments to the finished report."""
    with tempfile.TemporaryDirectory() as out:
        run_command("evaluate", "--model", "persistence", "--metrics", "mad", "--data", path, "--out", out, *options)


def median_ms(work: Callable[[], object], repeats: int) -> float:
    """Return the median time of a call."""
    return 1000 * float(np.median(timeit.repeat(work, number=1, repeat=repeats)))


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
    cityscapes = make_cityscapes(inputs, 150_000)
    time_metrics()
    short_s = report("evaluate 20 s of 1080p", evaluate, short)
    long_s = report("evaluate 200 s", evaluate, long)
    bare_s = report("decode and resize 200 s", decode_and_resize, long)
    print(f"ten times the footage: {long_s / short_s:.1f} times as long; {long_s / bare_s:.2f} of bare decoding")
    report("20 s, at 256x160 too", evaluate, short, "--resolution", "512x320", "256x160")
    report("--clips 20 of an hour", evaluate, hour, "--clips", "20")
    report("--clips 20 of 150,000 Cityscapes names", evaluate, cityscapes, "--clips", "20")
