"""From the command line: no old score is reported as new, and no seen footage as unseen."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from tests.footage import moving_frames, read_csv, save_frames, save_video

SMALL = ["--data.fps", 15, "--resolution", "64x32"]
TRAIN = ["train", "--model", "tests.models.Filter", "--steps", 1, "--train.batch_size", 1, *SMALL]
SIMULATE = ["simulate", "--model", "persistence", "--trace", "paper_gap", "--compute", "free", "--strategy", "hold"]


def drive(folder, seed, count=34):
    return save_frames(Path(folder), moving_frames(count, (64, 32), px_per_frame=2, seed=seed))


def scored(genpd, *argv, out="scores"):
    result = genpd("evaluate", *SMALL, *argv, "--out", out)
    assert result.status == 0, result.err
    return read_csv(Path(out, "clips.csv"))


def drives_of(rows):
    return {row["drive"] for row in rows}


@pytest.mark.parametrize("command", [["evaluate", "--model", "persistence"], SIMULATE], ids=["evaluate", "simulate"])
def test_a_replaced_frame_is_scored_afresh_or_refused(genpd, command):
    argv = [*command, "--data", drive("east", seed=1), *SMALL]
    assert genpd(*argv).status == genpd(*argv).status == 0
    (first,) = Path("runs").iterdir()
    save_frames(Path("east"), moving_frames(1, (64, 32), seed=2), numbers=[10])
    assert "the footage east has changed" in genpd(*argv, "--out", first).err
    assert genpd(*argv).status == 0
    assert len(list(Path("runs").iterdir())) == 2


@pytest.mark.parametrize("command", [["evaluate"], SIMULATE], ids=["evaluate", "simulate"])
def test_other_code_is_refused(genpd, monkeypatch, command):
    argv = [*command, "--model", "persistence", "--data", drive("east", seed=1), *SMALL, "--out", "out"]
    assert genpd(*argv).status == 0
    monkeypatch.setattr("genpd.runs.code.file_digest", lambda path: "edited")
    result = genpd(*argv)
    assert (result.status, "genpd's code" in result.err) == (2, True), result.err


def test_a_replaced_detector_file_is_refused(genpd, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("blind.py").write_text("class Blind:\n def __init__(self, weights: str): ...\n def detect(self, _): return []")
    argv = [*SIMULATE, "agents", "--data", drive("east", seed=1), *SMALL, "--out", "out"]
    results = []
    for value in (0.0, 1.0):
        save_file({"weight": torch.tensor(value)}, "blind.safetensors")
        results.append(genpd(*argv, "--detector", "blind.Blind", "--detector.weights", "blind.safetensors"))
    assert results[0].status == 0, results[0].err
    assert "blind.safetensors has changed" in results[1].err


def test_training_leaves_val_and_test_alone_and_scoring_takes_test(genpd):
    folders = [drive(f"ds/{side}", seed) for seed, side in enumerate(("train", "val", "test"))]
    assert genpd(*TRAIN, "--data", *folders, "--out", "tuned").status == 0
    assert drives_of(scored(genpd, "--model", "tuned", "--data", "ds")) == {"test"}
    rows = scored(genpd, "--model", "tuned", "--data", "ds", "ds/val", "--data.split", "all", out="all")
    marks = [(row["drive"], row["chose_checkpoint"]) for row in rows if row["model"] == "tuned"]
    assert sorted(marks) == [("test", "False")] * 2 + [("val", "True")] * 2


def test_a_copy_of_training_footage_is_not_scored(genpd):
    for seed, name in enumerate(("east", "west")):
        drive(f"ds/{name}", seed)
    assert genpd(*TRAIN, "--data", "ds", "--out", "tuned").status == 0
    assert json.loads(Path("tuned/run.json").read_text())["validation_drives"] == ["west"]
    shutil.copytree("ds/east", "new/trimmed")
    Path("new/trimmed/0033.png").unlink()
    save_video(Path("new/encoded.mp4"), moving_frames(34, (64, 32), px_per_frame=2, seed=0), options={"crf": "28"})
    drive("new/other", seed=5)
    assert drives_of(scored(genpd, "--model", "tuned", "--data", "new")) == {"other"}
    assert genpd(*SIMULATE, "predict", "--model", "tuned", "--data", "new", *SMALL, "--out", "out").status == 0
    assert drives_of(read_csv(Path("out/frames.csv"))) == {"other"}


def test_warpnet_finds_unseen_scenes_by_itself(genpd):
    quick = "--steps 1 --train.batch_size 1 --train.validation_clips 1 --data.scenes 2 --data.scene_seconds 1.2"
    result = genpd("train", "--model", "warpnet", *quick.split(), "--resolution", "128x80")
    assert result.status == 0, result.err


def test_a_metric_by_import_path_reaches_the_tables_and_the_report(genpd):
    metric = ["--metrics", "torchmetrics.MeanAbsoluteError"]
    rows = scored(genpd, "--model", "tests.models.Linear", "--data", drive("east", seed=1), *metric)
    for table in (rows, *(read_csv(Path("scores", name)) for name in ("summary.csv", "drives.csv"))):
        errors = [(255 * float(row["mean_absolute_error"]), float(row["mad"])) for row in table]
        assert all(ours == pytest.approx(theirs, rel=1e-3) for ours, theirs in errors)
    assert "mean_absolute_error" in Path("scores/report.html").read_text()
