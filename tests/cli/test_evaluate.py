import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from genpd.callbacks import PeakMemory, RolloutTimer
from genpd.core.presets import read_preset
from genpd.modules.comparison import Comparison
from tests import models
from tests.footage import distance, moving_frames, read_csv, save_frames, save_video

SUMMARY = "model,resolution,clips,mad,mad_std,sec_per_frame,sec_per_frame_std,rollout_s,peak_vram_gib"
CLIPS = "model,resolution,drive,start,mad,mad_1,mad_2,mad_3,mad_4,mad_5,mad_6,mad_7,mad_8,rollout_s"


def test_a_run_scores_every_clip_and_writes_the_documented_files(genpd, drives):
    result = genpd("evaluate", "--model", "flow", *drives, "128x64", "--save-rollouts")
    (out,) = Path("runs").glob("evaluate-*")
    assert result.status == 0
    assert "flow" in result.out
    assert str(out / "report.html") in result.out
    assert (out / "summary.csv").read_text().startswith(SUMMARY)
    assert (out / "clips.csv").read_text().startswith(CLIPS)
    summary = read_csv(out / "summary.csv")
    assert [(row["model"], row["resolution"], row["clips"]) for row in summary] == [
        (model, size, "5") for size in ("64x32", "128x64") for model in ("persistence", "flow")
    ]
    assert (float(summary[1]["vs_stale"]) < 1, summary[1]["peak_vram_gib"]) == (True, "")

    frames = moving_frames(51, (64, 32))
    stale = read_csv(out / "clips.csv")[1]
    assert (stale["drive"], stale["start"]) == ("east", "17")
    assert [float(stale[f"mad_{k}"]) for k in (1, 8)] == pytest.approx(
        [distance(frames[25], frames[25 + k]) for k in (1, 8)]
    )
    saved = [np.array(Image.open(path)) for path in sorted(out.glob("rollouts/persistence/64x32/east_17/*.png"))]
    assert np.array_equal(saved, frames[17:26] + [frames[25]] * 8)

    card = json.loads((out / "run.json").read_text())
    assert card.keys() >= {"format_version", "config", "seed", "versions", "device", "weights"}
    page = (out / "report.html").read_text()
    assert page.count("data:video/mp4") >= 8
    assert "http" not in page.split("<body>")[1][:2000]


def test_only_the_predictor_is_timed_and_not_its_first_call(genpd, drives, monkeypatch):
    calls = []
    rollout = models.Linear.rollout
    monkeypatch.setattr(models.Linear, "rollout", lambda *args: calls.append(2 if calls else 100) or rollout(*args))
    monkeypatch.setattr("genpd.jobs.evaluate.RolloutTimer", lambda: RolloutTimer(clock=lambda: sum(calls)))
    genpd("evaluate", "--model", "tests.models.Linear", *drives, "--out", "out")
    row = read_csv(Path("out/summary.csv"))[1]
    assert (len(calls), row["rollout_s"], row["sec_per_frame"], row["real_time"]) == (6, "2", "0.25", "False")


def test_wan_i2v_runs_on_a_tiny_pipeline_with_a_sweep_and_its_diagnostics(genpd, drives, tiny_weights):
    weights = ["--model.weights", tiny_weights("wan_i2v"), "--sweep", "steps=1,2"]
    result = genpd("evaluate", "--model", "flow", "wan_i2v", *weights, *drives, "--clips", 2, "--out", "out")
    rows = read_csv(Path("out/summary.csv"))
    assert (result.status, "a rollout, so about" in result.err) == (0, True)
    assert [row["model"] for row in rows] == ["persistence", "flow", "wan_i2v[steps=1]", "wan_i2v[steps=2]"]
    assert rows[2]["mad"] != rows[3]["mad"]
    assert float(rows[2]["floor_mad"]) > 0 < float(rows[2]["context_mad"])
    assert "26.90" in Path("out/report.html").read_text()


def test_the_zero_shot_experiment_runs_all_five_models(genpd, drives, tiny_weights):
    names = read_preset("experiment", "zero_shot")["model"]
    weights = [f"--{name}.weights={tiny_weights(name)}" for name in names]
    result = genpd(
        "evaluate", "--experiment", "zero_shot", *weights, "--model.steps", 2, *drives, "--clips", 1, "--out", "out"
    )
    assert (result.status, len(names)) == (0, 5)
    assert [row["model"] for row in read_csv(Path("out/summary.csv"))] == ["persistence", *names]
    assert "not measured here" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("how", "message"),
    [("raise", "ZeroDivisionError"), ("nan", "NaN"), ("shape", "(9, 3, 32, 64)"), ("memory", "Out of memory")],
)
def test_one_failure_loses_no_other_result(genpd, drives, how, message):
    result = genpd("evaluate", "--model", "tests.models.Broken", "flow", "--model.how", how, *drives, "--out", "out")
    assert (result.status, message in result.err, "Traceback" in result.err) == (1, True, False)
    assert [(row["model"], row["clips"]) for row in read_csv(Path("out/summary.csv"))] == [
        ("persistence", "5"),
        ("flow", "5"),
    ]
    assert "Broken failed" in Path("out/report.html").read_text()


def test_damage_is_named_and_counted_while_the_rest_is_scored(genpd, tmp_path):
    frames = moving_frames(34)
    (save_frames(tmp_path / "data" / "drive", frames) / "0020.png").write_text("corrupt")
    save_video(tmp_path / "data" / "short.mp4", frames[:10])
    result = genpd(
        "evaluate", "--model", "flow", "--data", "data", "--data.fps", 15, "--resolution", "64x32", "--out", "out"
    )
    assert (result.status, read_csv(Path("out/summary.csv"))[0]["clips"]) == (2, "1")
    for text in (result.err, Path("out/report.html").read_text()):
        assert "0020.png is corrupt" in text
        assert "Too few frames" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--data nowhere", "nowhere does not exist"),
        ("--data .", "holds no video"),
        ("--model warpnut", "Unknown model"),
        ("--model flow --model.steps 2", "No chosen model has the option 'steps'"),
        ("--svd.steps 2", "Unknown option --svd.steps"),
        ("--data.fsp 2", "no option 'fsp'"),
        ("--data.horizon 99999", "at most 1,024"),
        ("--data.scene_seconds 0.5", "Too few frames"),
        ("--mod flow", "unrecognized"),
        ("--resolution big", "WIDTHxHEIGHT"),
        ("--resolution 99999x99999", "16 to 8192"),
        ("--model ltx_2b --resolution 250x160", "divisible by 32"),
        ("--model wan_i2v --model.weights ./nowhere", "nowhere"),
        ("--metrics fid", "Unknown metric"),
        ("--metrics fvd", "--metrics.fvd_weights"),
        ("--clips 0", "at least 1"),
        ("--experiment other", "zero_shot"),
    ],
)
def test_a_mistake_gets_its_cause_and_writes_nothing(genpd, options, cause):
    result = genpd("evaluate", *options.split())
    assert (result.status, list(Path().iterdir())) == (2, [])
    assert cause in result.err


def test_drive_names_stay_text(genpd, tmp_path):
    video = save_video(tmp_path / "data" / "=1+1.mp4", moving_frames(17))
    shutil.copy(video, video.with_name("<script>$x^$.mp4"))
    assert genpd("evaluate", "--model", "flow", "--data", "data", "--resolution", "64x32", "--out", "out").status == 0
    assert {row["drive"] for row in read_csv(Path("out/clips.csv"))} == {"'=1+1", "<script>$x^$"}
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_perceptual_metrics_reach_the_summary(genpd, drives, test_weights):
    weights = [
        f"--metrics.lpips_weights={test_weights}/alexnet.safetensors",
        f"--metrics.fvd_weights={test_weights}/i3d_torchscript.pt",
    ]
    short = ["--clips", 2, "--data.context", 2, "--data.horizon", 7]
    result = genpd(
        "evaluate", "--model", "persistence", "--metrics", "lpips", "fvd", *weights, *drives, *short, "--out", "out"
    )
    (row,) = read_csv(Path("out/summary.csv"))
    assert float(row["lpips"]) > 0 < float(row["fvd"])
    assert "(2 clips)" in result.out


def test_real_footage_is_scored_without_the_drives_that_warpnet_saw(genpd, test_data):
    result = genpd(
        "evaluate", "--data", test_data / "footage", "--resolution", "256x160", "--clips", 12, "--out", "out"
    )
    assert (result.status, "trained on" in result.err) == (0, True)
    stale, flow, warpnet = (float(row["mad"]) for row in read_csv(Path("out/summary.csv")))
    assert warpnet < flow < stale


def test_signals_add_a_row_of_their_own_and_change_no_other(genpd):
    scene = ["--model", "flow", "--data.scenes", 1, "--data.scene_seconds", 8, "--clips", 1, "--resolution", "128x80"]
    for out, options in {"plain": [], "signals": ["--signals", 40]}.items():
        assert genpd("evaluate", *scene, *options, "--out", out).status == 0
    plain, both = (
        {row["model"]: row["mad"] for row in read_csv(Path(out, "clips.csv"))} for out in ("plain", "signals")
    )
    assert both.pop("flow + signals (40 ms late)") != both["flow"]
    assert both == plain
    assert "None of these" in genpd("evaluate", "--model", "persistence", "--signals", 40).err


def test_the_worst_clip_is_kept_as_a_video(genpd, tmp_path):
    for seed in (0, 1, 3, 4):
        save_frames(tmp_path / "data" / str(seed), moving_frames(17, seed=seed))
    save_frames(tmp_path / "data" / "2", [np.full((48, 64, 3), 255 * (index > 8), np.uint8) for index in range(17)])
    genpd(
        "evaluate", "--model", "persistence", "--data", "data", "--data.fps", 15, "--resolution", "64x48", "--out", "o"
    )
    assert sorted(path.parent.name for path in Path("o/samples").rglob("clip.mp4")) == ["1_0", "2_0", "3_0"]


def test_a_models_peak_vram_leaves_out_what_the_others_hold(genpd, drives, monkeypatch):
    held_gib = {}
    monkeypatch.setattr(models.Linear, "load_weights", lambda self: held_gib.update(linear=1))
    monkeypatch.setattr(models.Noisy, "load_weights", lambda self: held_gib.update(noisy=4))
    monkeypatch.setattr(Comparison, "_allocated_bytes", lambda self: sum(held_gib.values()) * 2**30)
    monkeypatch.setattr(PeakMemory, "_read", lambda *_: {"peak_vram_gib": sum(held_gib.values())})
    genpd("evaluate", "--model", "tests.models.Linear", "tests.models.Noisy", *drives, "--out", "out")
    assert [float(row["peak_vram_gib"]) for row in read_csv(Path("out/summary.csv"))] == [0, 1, 4]


def test_one_clip_of_a_hundred_days_cuts_few_windows(genpd, monkeypatch):
    monkeypatch.setattr("genpd.datamodules.windows.MAX_WINDOWS", 1000)
    days = ["--model", "persistence", "--data.scenes", 100, "--data.scene_seconds", 86400, "--resolution", "64x32"]
    assert genpd("evaluate", *days, "--clips", 1, "--out", "out").status == 0
    assert json.loads(Path("out/run.json").read_text())["clips_available"] == 100 * (86400 * 15 // 17)
    assert "over 1,000 clips" in genpd("evaluate", *days).err


@pytest.mark.parametrize("exhaust", [lambda: np.empty(2**50), lambda: torch.empty(2**50)], ids=["numpy", "torch"])
def test_running_out_of_memory_outside_a_model_is_a_message(genpd, drives, monkeypatch, exhaust):
    monkeypatch.setattr("genpd.datamodules.windows.WindowReader.read", lambda *_: exhaust())
    result = genpd("evaluate", "--model", "persistence", *drives)
    assert (result.status, "Lower --resolution" in result.err) == (1, True)


class WhiteCars:
    """Finds the white part of a picture."""

    def detect(self, image):
        rows, columns = np.nonzero(image.min(2) > 200)
        boxes = [(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)] if len(rows) else []
        return [{"box": box, "label": "car", "score": 1.0} for box in boxes]


def test_a_users_detector_counts_the_road_users_that_a_model_erases(genpd, tmp_path, monkeypatch):
    frames = [np.zeros((64, 64, 3), np.uint8) for _ in range(17)]
    for index, frame in enumerate(frames):
        frame[24:40, 10 + index : 30 + index] = 255
    save_frames(tmp_path / "data", frames)
    monkeypatch.setattr(models.Linear, "rollout", lambda _, context, horizon, *__: 0 * context[-1:].repeat(8, 1, 1, 1))
    options = ["--data", "data", "--data.fps", 15, "--resolution", "64x64", "--detector", f"{__name__}.WhiteCars"]
    out = Path("try:1")  # the page reads the clip's video back, and FFmpeg would take this for a protocol
    assert genpd("evaluate", "--model", "tests.models.Linear", *options, "--out", out).status == 0
    counts = [(row["road_users"], row["road_users_erased"]) for row in read_csv(out / "clips.csv")]
    assert counts == [("1", "0"), ("1", "1")]


def test_wan_i2v_runs_on_real_footage(genpd, test_data, tiny_weights):
    options = ["--model.weights", tiny_weights("wan_i2v"), "--model.steps", 1, "--resolution", "64x32", "--clips", 2]
    assert genpd("evaluate", "--model", "wan_i2v", *options, "--data", test_data / "footage", "--out", "o").status == 0
    assert [row["clips"] for row in read_csv(Path("o/summary.csv"))] == ["2", "2"]
