"""How `predict`, `report`, training and `Predictor.predict` grow with their input.

    python -m benchmarks.commands FOLDER [--only predict report train steps python]

FOLDER gets the same generated inputs as in benchmarks.pipeline, and run folders. The model is `persistence`
wherever one runs, so the figures are those of all that surrounds a model.
"""

import argparse
import json
import os
import shutil
import tempfile
from itertools import islice
from pathlib import Path

import torch

import genpd.jobs.report  # start-up is paid before any clock starts
from benchmarks.large_inputs import make_cityscapes, make_video
from benchmarks.measuring import report, run_command
from genpd.core.size import Size
from genpd.jobs.predict import Replay
from genpd.jobs.request import Request
from genpd.jobs.train import Training
from genpd.scenes import StreetScene
from genpd.sources import DataSettings
from genpd.sources.opening import open_drive
from genpd.sources.writer import write_video

SIZE = Size(512, 320)
SMALL_RUNS = {
    "evaluate": "--model flow --data.scenes 1 --data.scene_seconds 12 --metrics mad psnr ssim sharpness",
    "simulate": "--model persistence --data.scenes 1 --data.scene_seconds 6.8 --offsets 2",
}


def predict(video: Path, *options: str) -> None:
    """Write the three panels."""
    with tempfile.TemporaryDirectory() as out:
        run_command("predict", video, "--model", "persistence", "--out", Path(out, "out.mp4"), *options)


def replay_start(video: Path) -> None:
    """Open a video as `predict` does, and replay its first second."""
    replay = Replay(open_drive(str(video), DataSettings()), SIZE, 0.3, 1000)
    list(islice(replay.views(genpd.load_predictor("persistence")), 30))


def time_predict(folder: Path) -> None:
    """Time whole short videos, and the start of a long one."""
    report("predict 4 s of 1080p", predict, make_video(folder, 4))
    for seconds in (4, 40):
        report(f"predict {seconds} s at {SIZE}", predict, make_video(folder, seconds), "--resolution", str(SIZE))
    report("predict: opening an hour, and its first second", replay_start, make_video(folder, 3600))


def make_run(folder: Path, command: str, copies: int) -> Path:
    """Repeat the journal of a small run, as if each copy were another drive. The first copy keeps the pictures."""
    small, run = folder / command, folder / f"{command}_{copies}"
    if not small.exists():
        run_command(command, *SMALL_RUNS[command].split(), "--resolution", "128x80", "--out", small)
    if not run.exists():
        shutil.copytree(small, run)
        records = [json.loads(line) for path in small.glob("journal/*") for line in path.read_text().splitlines()]
        with (run / "journal" / "copies.jsonl").open("w") as journal:
            for copy in range(1, copies):
                for record in records:
                    if names := {key: f"{record[key]} {copy}" for key in record.keys() & {"drive", "drive_id", "take"}}:
                        print(json.dumps(record | names), file=journal)
    return run


def merge(run: Path) -> None:
    """Write a run's tables and page again."""
    with tempfile.TemporaryDirectory() as out:
        run_command("report", run, "--out", out)


def time_report(folder: Path) -> None:
    """Time runs of each kind, at two lengths."""
    for command, rows_each, counts in (("evaluate", 20, (500, 5000)), ("simulate", 1000, (25, 250))):
        for copies in counts:
            report(f"report on {rows_each * copies:,} rows of {command}", merge, make_run(folder, command, copies))


def start_training(steps: int, *footage: Path) -> None:
    """Find, cut, split and hash the footage, as `train.py --model warpnet` does before it encodes a clip."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GENPD_CACHE"] = cache  # or a second run would find the hashes there
        Training(Request(["warpnet"], list(map(str, footage)), options={"train": {"steps": steps}}))


def time_train(folder: Path) -> None:
    """Time the preset's run, which uses all of a drive, and a short one on drives of two lengths and a data set."""
    for seconds, steps in ((360, 2000), (360, 10), (3600, 10)):
        report(f"start {steps} steps on {seconds} s of 1080p", start_training, steps, make_video(folder, seconds))
    held_out, scene = folder / "val" / "street.mp4", StreetScene(1)  # the generated snippets are copies of each other
    write_video(held_out, (scene.render(index / 15, SIZE) for index in range(34)), 15)
    report("start 10 steps on 150,000 Cityscapes names", start_training, 10, make_cityscapes(folder, 150_000), held_out)


def train(steps: int) -> None:
    """Train a small MCVD on two clips, with weight averaging and one validation at each end."""
    few = ["--data.scenes", "2", "--data.scene_seconds", "2", "--train.max_clips", "2", "--train.validation_clips", "1"]
    with tempfile.TemporaryDirectory() as out:
        run_command("train", "--model", "mcvd_small", *few, "--steps", steps, "--out", out)


def time_steps(folder: Path) -> None:
    """Time a training step, as the difference between two runs."""
    short_s, long_s = (report(f"train {steps} steps", train, steps) for steps in (10, 110))
    print(f"a step: {10 * (long_s - short_s):.1f} ms")


def predict_tensors(batch: int, horizon: int) -> None:
    """Load the predictor and call it once. Every clip is a view of one, so that the input adds no memory."""
    context = torch.rand(1, 9, 3, SIZE.height, SIZE.width).expand(batch, -1, -1, -1, -1)
    genpd.load_predictor("persistence").predict(context, horizon)


def time_python(folder: Path) -> None:
    """Time large batches and a long horizon."""
    for batch, horizon in ((8, 8), (80, 8), (1, 640)):
        result_mib = batch * horizon * 12 * SIZE.width * SIZE.height / 2**20
        report(f"predict() of {batch} x {horizon} frames, {result_mib:.0f} MiB", predict_tensors, batch, horizon)


if __name__ == "__main__":
    parts = {"predict": time_predict, "report": time_report, "train": time_train, "steps": time_steps}
    parts["python"] = time_python
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.folder)
