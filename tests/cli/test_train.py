import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from genpd import InputError, load_predictor
from tests.cli.test_runs import in_subprocess, on_two_slurm_nodes
from tests.footage import moving_frames, read_csv, save_video

FILTER = ["train", "--model", "tests.models.Filter", "--train.lr", "0.01", "--train.validate_every", "4"]


def latest(folder):
    """Return the weights and the optimiser's moments from which a run would resume."""
    checkpoint = torch.load(Path(folder, "resume/last.ckpt"), weights_only=True)
    weights = [checkpoint[key] for key in ("state_dict", "current_model_state") if key in checkpoint]
    return [*weights, checkpoint["optimizer_states"][0]["state"]]


def test_a_trained_folder_is_a_model_that_is_scored_on_unseen_drives_only(genpd, drives):
    result = genpd(*FILTER, *drives, "--steps", 30, "--out", "tuned")
    assert (result.status, "before" in result.out, "after" in result.out) == (0, True, True)
    validations = [float(row["val_mad"]) for row in read_csv(Path("tuned/steps.csv")) if row["val_mad"]]
    assert len(validations) == 9
    assert min(validations) < validations[0]
    assert not Path("tuned/resume/examples").exists()

    Path("tuned").rename("moved")
    result = genpd("evaluate", "--model", "moved", "tests.models.Filter", *drives, "--out", "out")
    assert "trained on" in result.err
    assert {row["drive"] for row in read_csv(Path("out/clips.csv"))} == {"west"}
    _, tuned, start = (float(row["mad"]) for row in read_csv(Path("out/summary.csv")))
    assert (tuned, start) == pytest.approx((min(validations), validations[0]), rel=1e-5)


@pytest.mark.parametrize("options", ["--train.ema_decay 0.9 --train.accumulate 2", "--train.lora_rank 2 --train.flip"])
def test_a_resumed_run_equals_an_unbroken_one(genpd, drives, monkeypatch, options):
    command = [*FILTER, *drives, "--steps", 14, "--train.schedule", "cosine", *options.split()]
    genpd(*command, "--out", "unbroken")
    with monkeypatch.context() as patch:
        patch.setenv("INTERRUPT_AT_CALL", "11")
        assert genpd(*command, "--out", "out").status == 130
    assert "Resuming at step" in genpd(*command, "--out", "out").err
    torch.testing.assert_close(latest("out"), latest("unbroken"), rtol=0, atol=0)
    assert read_csv(Path("out/steps.csv")) == read_csv(Path("unbroken/steps.csv"))


def test_a_finished_run_can_be_lengthened_but_not_changed(genpd, drives):
    genpd(*FILTER, *drives, "--steps", 2, "--out", "out")
    assert genpd(*FILTER, *drives, "--steps", 2, "--out", "out").status == 0
    assert "Resuming at step 2" in genpd(*FILTER, *drives, "--steps", 5, "--out", "out").err
    assert read_csv(Path("out/steps.csv"))[-1]["step"] == "5"
    assert "train.lr" in genpd(*FILTER, *drives, "--train.lr", 1, "--out", "out").err


def test_training_stops_at_its_time_limit_and_says_when_it_did_not_help(genpd, drives):
    result = genpd(*FILTER, *drives, "--steps", 10**6, "--train.minutes", 1e-6, "--train.lr", 5)
    (out,) = Path("checkpoints").glob("train-*")
    assert (result.status, read_csv(out / "steps.csv")[-1]["step"], "did not lower" in result.err) == (0, "1", True)


def test_two_processes_train_one_model_and_two_slurm_nodes_the_same(genpd, drives):
    assert in_subprocess(*FILTER, *drives, "--steps", "12", "--devices", "2", "--out", "out") == 0
    rows = read_csv(Path("out/steps.csv"))
    assert float(rows[-1]["val_mad"]) < float(rows[0]["val_mad"])
    assert not torch.equal(
        load_predictor("out").layers[0].weight, load_predictor("tests.models.Filter").layers[0].weight
    )
    assert on_two_slurm_nodes(*FILTER, *drives, "--steps", "12", "--out", "nodes") == [0, 0]
    torch.testing.assert_close(load_predictor("nodes").layers[0].weight, load_predictor("out").layers[0].weight)


def test_clips_encoded_by_several_processes_train_the_same_weights(genpd, monkeypatch):
    command = "train --model warpnet_scratch --resolution 96x64 --data.scenes 2 --train.context 3 --train.horizon 2"
    command += " --train.variants 2 --train.batch_size 4 --steps 3 --train.validation_clips 1"
    monkeypatch.setattr("genpd.datamodules.examples.CLIPS_PER_TASK", 2)
    for processes in (1, 2):
        monkeypatch.setattr("genpd.datamodules.examples.forkable_processes", lambda processes=processes: processes)
        assert "6 clips" in genpd(*command.split(), "--out", f"by_{processes}").err
    first, second = (load_file(f"by_{processes}/weights.safetensors") for processes in (1, 2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_a_mistake_in_an_encoding_process_is_a_plain_message(genpd, monkeypatch):
    def refuse(*_):
        raise InputError("This clip is unusable.")

    monkeypatch.setattr("genpd.predictors.motion.warpnet.WarpNet.encode", refuse)
    monkeypatch.setattr("genpd.datamodules.examples.forkable_processes", lambda: 2)
    result = genpd(
        "train", "--model", "warpnet", "--data.first_scene", 9000, "--steps", 5, "--train.validation_clips", 1
    )
    assert (result.status, "unusable" in result.err, "Traceback" in result.err) == (2, True, False)


def test_warpnet_fine_tunes_on_a_lone_video_and_remembers_all_that_it_saw(genpd, tmp_path):
    video = save_video(tmp_path / "drive.mp4", moving_frames(120, (128, 80)))
    small = ["--resolution", "128x80", "--train.batch_size", 2]
    assert genpd("train", "--model", "warpnet", "--data", video, "--steps", 2, *small, "--out", "out").status == 0
    shipped, tuned = load_predictor("warpnet"), load_predictor("out")
    assert tuned.trained_on > shipped.trained_on
    assert json.loads(Path("out/model.json").read_text())["format_version"] == 2
    assert any(not torch.equal(*pair) for pair in zip(shipped.parameters(), tuned.parameters(), strict=True))


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--model flow", "nothing to train"), ("--model warpnet --train.lr -1", "positive"), ("--steps 2", "--model")],
)
def test_a_mistake_gets_its_cause(genpd, options, cause):
    result = genpd("train", *options.split())
    assert (result.status, cause in result.err) == (2, True)
