import io
import json
import shutil
import signal
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from genpd import InputError, load_predictor
from genpd.cli import main
from genpd.jobs.request import Request
from genpd.jobs.train import Training
from tests import models
from tests.cli.test_runs import in_subprocess, on_two_slurm_nodes, srun_variables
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


def files(folder):
    return {path: path.read_bytes() for pattern in ("*.safetensors", "*.csv") for path in Path(folder).glob(pattern)}


def test_a_folder_without_its_resume_state_keeps_its_weights_and_steps(genpd, drives):
    genpd(*FILTER, *drives, "--steps", 8, "--out", "out")
    shutil.rmtree("out/resume")
    before = files("out")
    assert genpd(*FILTER, *drives, "--steps", 8, "--out", "out").status == 0
    result = genpd(*FILTER, *drives, "--steps", 12, "--out", "out")
    assert (result.status, "--model out" in result.err) == (2, True)
    assert files("out") == before


@pytest.mark.parametrize("rank", [0, 2])
def test_training_that_does_harm_leaves_the_first_weights(genpd, drives, rank):
    result = genpd(*FILTER, *drives, "--train.lr", 5, "--train.lora_rank", rank, "--steps", 4, "--out", "out")
    assert "did not lower" in result.err
    assert torch.equal(load_predictor("out").layers[0].weight, load_predictor("tests.models.Filter").layers[0].weight)


@pytest.mark.parametrize("model", ["Forgetful", "Overwriting"])
def test_trained_weights_load_whatever_the_class_does(genpd, drives, model):
    genpd(*FILTER, *drives, "--model", f"tests.models.{model}", "--steps", 8, "--out", "out")
    (saved,) = load_file("out/weights.safetensors").values()
    assert not torch.equal(saved, load_predictor("tests.models.Filter").layers[0].weight)
    assert torch.equal(load_predictor("out").layers[0].weight, saved)


def test_warpnet_trains_on_other_scenes_than_its_own_by_default():
    training = Training(Request(["warpnet"]))
    seen = training.module.trained_on
    assert seen.isdisjoint(window.drive.identity for windows in training.split[:2] for window in windows)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files")
@pytest.mark.parametrize("limit", [20_000, 100_000], ids=["examples", "checkpoint"])
def test_a_full_disk_is_a_message_and_the_run_continues(genpd, drives, limit):
    import resource

    command = [*FILTER, *drives, "--model", "tests.models.Padded", "--steps", 8]
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    with redirect_stderr(io.StringIO()) as err:  # pytest captures into a file
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        try:
            status = main([*map(str, command), "--out", "out"])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert (status, "disk is full" in err.getvalue()) == (1, True)
    assert genpd(*command, "--out", "out").status == 0


@pytest.mark.parametrize("method", ["encode", "regress"])
def test_sigterm_stops_training_at_once(genpd, drives, monkeypatch, method):
    calls = []
    monkeypatch.setattr(models.Filter, method, lambda *_: calls.append(1) or signal.raise_signal(signal.SIGTERM))
    assert (genpd(*FILTER, *drives, "--steps", 4).status, len(calls)) == (130, 1)


def test_a_stray_slurm_checkpoint_is_not_loaded(genpd, drives, monkeypatch):
    for name, value in srun_variables(1, 1).items():
        monkeypatch.setenv(name, value)
    Path("hpc_ckpt_1.ckpt").write_text("of another job")
    assert genpd(*FILTER, *drives, "--steps", 1).status == 0


def test_an_unfinished_format_1_folder_continues_to_the_same_weights(genpd, drives):
    """The folder is what format 1 left when this command was interrupted at its sixth step."""
    footage = shutil.copytree(drives[1], Path("drives").resolve())
    # The folder knows its drive by the bytes of these two files, which each version of Pillow writes differently.
    shutil.copytree(Path(__file__).with_name("format_1_frames"), footage / "east", dirs_exist_ok=True)
    command = [*FILTER, "--data", footage, *drives[2:], "--steps", 12]
    command += ["--train.schedule", "cosine", "--train.ema_decay", 0.9]
    shutil.copytree(Path(__file__).with_name("format_1_training"), "old")
    card = json.loads(Path("old/run.json").read_text())
    card["config"]["sources"] = [str(footage)]
    Path("old/run.json").write_text(json.dumps(card))
    assert "different run" in genpd(*command, "--train.lr", 0.02, "--out", "old").err
    assert "Resuming at step 4" in genpd(*command, "--out", "old").err
    genpd(*command, "--out", "new")
    torch.testing.assert_close(latest("old"), latest("new"), rtol=0, atol=2e-3)  # the first step's average differs
    torch.testing.assert_close(latest("old")[1:], latest("new")[1:])
