"""Resuming, several processes, and merging."""

import errno
import io
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from genpd.jobs.launch import device_name, make_trainer
from genpd.runs.run_folder import RunFolder
from tests.footage import read_csv

ROOT = Path(__file__).parents[2]
NOISY = ["evaluate", "--model", "tests.models.Noisy"]


def scores(folder):
    return [(row["model"], row["drive"], row["start"], row["mad"]) for row in read_csv(Path(folder, "clips.csv"))]


def journal(folder):
    return list(RunFolder(Path(folder)).records("clip"))


def in_subprocess(*argv, launcher=(), **environment):
    command = [sys.executable, *launcher, "-m", "genpd", *argv]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)} | environment, timeout=300).returncode


@pytest.fixture
def unbroken(genpd, drives):
    assert genpd(*NOISY, *drives, "--out", "unbroken").status == 0
    return scores("unbroken")


def test_a_killed_run_resumes_on_two_processes_with_the_same_scores(drives, unbroken):
    assert in_subprocess(*NOISY, *drives, "--out", "out", DIE_AT_CALL="3") == -signal.SIGKILL
    assert len(journal("out")) == 3
    with next(Path("out/journal").iterdir()).open("a") as torn:
        torn.write('{"kind": "clip", "model": "Noi')
    assert in_subprocess(*NOISY, *drives, "--out", "out", "--devices", "2") == 0
    assert (scores("out"), len(journal("out")), len(list(Path("out/journal").iterdir()))) == (unbroken, 10, 3)


def test_torchrun_gives_the_same_scores(drives, unbroken):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    assert in_subprocess(*NOISY, *drives, "--out", "out", launcher=launcher) == 0
    assert (scores("out"), len(journal("out"))) == (unbroken, 10)


def srun_variables(tasks, nodes, rank=0, job_name="genpd"):
    """Return what srun gives one task."""
    node, local_rank = divmod(rank, tasks // nodes)
    values = {"NTASKS": tasks, "STEP_NUM_TASKS": tasks, "NNODES": nodes, "STEP_NUM_NODES": nodes, "JOB_NAME": job_name}
    values |= {"PROCID": rank, "LOCALID": local_rank, "NODEID": node, "NODELIST": ",".join(["127.0.0.1"] * nodes)}
    values["NTASKS_PER_NODE"] = tasks // nodes
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


def on_two_slurm_nodes(*argv):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda rank: in_subprocess(*argv, **srun_variables(2, 2, rank), **meeting), range(2)))


def test_two_slurm_nodes_give_the_same_scores(drives, unbroken):
    assert on_two_slurm_nodes(*NOISY, *drives, "--out", "out") == [0, 0]
    assert (scores("out"), len(journal("out")), len(list(Path("out/journal").iterdir()))) == (unbroken, 10, 2)


def test_an_interactive_slurm_job_waits_for_no_other_node(monkeypatch):
    for name, value in srun_variables(2, 2, job_name="interactive").items():
        monkeypatch.setenv(name, value)
    assert make_trainer(None).world_size == 1


def test_slurm_tasks_that_may_not_be_spread_evenly_are_refused(genpd, drives, monkeypatch):
    for name, value in srun_variables(3, 2).items():
        monkeypatch.setenv(name, value)
    assert "3 processes on 2 nodes. Start the same number" in genpd(*NOISY, *drives).err
    monkeypatch.delenv("SLURM_NTASKS_PER_NODE")
    assert "Use --ntasks-per-node" in genpd(*NOISY, *drives).err


def test_an_interrupted_run_keeps_its_rows_and_resumes(genpd, drives, unbroken, monkeypatch):
    monkeypatch.setenv("INTERRUPT_AT_CALL", "4")
    assert genpd(*NOISY, *drives, "--out", "out").status == 130
    assert len(scores("out")) == 5
    monkeypatch.delenv("INTERRUPT_AT_CALL")
    assert "Resuming" in genpd(*NOISY, *drives, "--out", "out").err
    assert (scores("out"), len(journal("out"))) == (unbroken, 10)


def test_a_full_disk_stops_the_run_with_a_message_and_loses_no_row(genpd, drives, unbroken, monkeypatch):
    append = RunFolder.append

    def until_full(self, kind, record):
        if len(journal("out")) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        append(self, kind, record)

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "append", until_full)
        result = genpd(*NOISY, *drives, "--out", "out")
    assert (result.status, "disk is full" in result.err, len(journal("out"))) == (1, True, 4)
    genpd(*NOISY, *drives, "--out", "out")
    assert (scores("out"), len(journal("out"))) == (unbroken, 10)


@pytest.mark.parametrize(
    ("change", "named"), [("--seed 1", "seed"), ("--clips 2", "clips"), ("--data.stretch", "stretch")]
)
def test_another_configuration_is_refused_and_changes_nothing(genpd, drives, unbroken, change, named):
    before = {path: path.read_bytes() for path in Path("unbroken").rglob("*") if path.is_file()}
    result = genpd(*NOISY, *drives, *change.split(), "--out", "unbroken")
    assert (result.status, named in result.err) == (2, True)
    assert {path: path.read_bytes() for path in Path("unbroken").rglob("*") if path.is_file()} == before


def test_a_busy_folder_and_a_users_own_files_are_left_alone(genpd, drives):
    with RunFolder(Path("busy")).claim("evaluate", {}):
        assert "Another run" in genpd(*NOISY, *drives, "--out", "busy").err
    Path("summary.csv").write_text("mine")
    assert genpd(*NOISY, *drives, "--out", ".").status == 2
    assert Path("summary.csv").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("command", ["evaluate --wandb", "train"])
def test_an_out_that_is_not_utf8_is_refused_before_any_work(genpd, drives, command):
    out = os.fsdecode(b"caf\xe9")
    argv = [*command.split(), "--model", "tests.models.Filter", *drives, "--out", out]
    with redirect_stderr(io.StringIO()) as err:  # pytest's capture is strict, and the real stream is not
        assert genpd(*argv).status == 2
    assert ("not valid UTF-8" in err.getvalue(), Path(out).exists()) == (True, False)


def test_editing_a_users_class_starts_another_run(genpd, drives, monkeypatch):
    monkeypatch.syspath_prepend(".")
    for version in range(2):
        Path("edited.py").write_text(f"from tests.models import Linear\nclass Mine(Linear): version = {version}")
        assert genpd("evaluate", "--model", "edited.Mine", *drives, "--clips", 1).status == 0
    assert len(list(Path("runs").iterdir())) == 2


def test_report_compares_runs_on_the_clips_that_they_share(genpd, drives, unbroken):
    for out, options in {"a": ["--clips", 2], "b": ["--model.gain", 0.5]}.items():
        genpd("evaluate", "--model", "tests.models.Linear", *drives, *options, "--out", out)
    assert genpd("report", "unbroken", "a", "b", "--out", "merged").status == 0
    assert [(row["model"], row["clips"]) for row in read_csv(Path("merged/summary.csv"))] == [
        (model, "2") for model in ("persistence", "Noisy", "Linear", "Linear (b)")
    ]
    assert "3 clips that not every model was scored on" in Path("merged/report.html").read_text()

    genpd(*NOISY, *drives, "--data.horizon", 4, "--out", "other")
    assert "no clip in common" in genpd("report", "a", "other").err
    assert "no run.json" in genpd("report", "nowhere").err


def test_sigterm_during_the_last_clip_stops_the_run(genpd, drives, monkeypatch):
    monkeypatch.setattr("tests.models.Noisy.rollout", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert genpd(*NOISY, *drives, "--clips", 1).status == 130


def test_more_processes_than_cores_and_a_missing_device_are_refused(genpd, drives):
    assert "Lower it" in genpd(*NOISY, *drives, "--devices", os.cpu_count() + 2).err
    assert "no cuda device" in genpd(*NOISY, *drives, "--device", "cuda").err


def test_one_gpu_for_each_slurm_task_gets_advice_that_works(genpd, drives, monkeypatch):
    for name, value in srun_variables(2, 1).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    assert "--gpus-per-node" in genpd(*NOISY, *drives, "--device", "cuda").err


def test_unlike_gpus_have_one_name_in_every_process(monkeypatch):
    monkeypatch.setattr("torch.cuda.get_device_name", lambda device: f"GPU {device.index}")
    gpus = [torch.device("cuda", index) for index in range(2)]
    trainers = [SimpleNamespace(strategy=SimpleNamespace(parallel_devices=gpus, root_device=gpu)) for gpu in gpus]
    assert set(map(device_name, trainers)) == {"GPU 0 and GPU 1"}
