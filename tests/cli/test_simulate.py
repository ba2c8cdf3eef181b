import json
import os
import shutil
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest

from genpd.reporting.dashboard import build_dashboard
from genpd.runs.run_folder import RunFolder
from genpd.simulation.strategies import DEFAULT_STRATEGIES
from tests.agents.tiny import TINY_OPTIONS, save_tiny_inpainter
from tests.agents.tiny_yolo import picture, save_tiny_yolo
from tests.cli.test_runs import in_subprocess
from tests.footage import moving_frames, read_csv, save_frames
from tests.wandb_logs import offline_runs

SCENES = ["--data.scenes", "2", "--data.scene_seconds", "2", "--resolution", "128x80"]
EXACT = ["simulate", "--compute", "paper", "--metrics", "mad"]
FLOW = [*EXACT, "--model", "flow"]
NOISY = [*EXACT, "--model", "tests.models.Noisy", "--strategy", "predict", "adaptive"]


def summary(folder="out"):
    return {row["strategy"]: row for row in read_csv(Path(folder, "summary.csv"))}


def rows(name, folder="out", **wanted):
    return [row for row in read_csv(Path(folder, f"{name}.csv")) if wanted.items() <= row.items()]


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def frames_of(folder):
    return sorted(tuple(row.values()) for row in rows("frames", folder))


def dotted(prefix, options):
    return [f"--{prefix}.{name}={value}" for name, value in options.items()]


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    """Options for a recording of two seconds, into which a car drives at frame 8, and for a YOLO that sees it."""
    folder = tmp_path_factory.mktemp("crossing")
    frames = [picture([("car", (6 + index, 32), (11, 7))] * (index >= 8), (96, 64))[0] for index in range(40)]
    data = ["--data", save_frames(folder / "drive", frames), "--data.fps", 20, "--resolution", "96x64"]
    return [*data, *dotted("detector", {"weights": save_tiny_yolo(folder), "side": 96})]


def test_the_default_run_writes_tables_that_agree_with_each_other(genpd):
    result = genpd("simulate", *SCENES, "--out", "out")
    assert result.status == 0
    assert "true masks" in result.err
    assert "adaptive_agents" in result.out
    assert tuple(summary()) == DEFAULT_STRATEGIES
    assert all((event["srt_ms"] != "") == (event["outcome"] == "shown") for event in rows("events"))
    for strategy, row in summary().items():
        frames, events = rows("frames", strategy=strategy), rows("events", strategy=strategy)
        assert int(row["frames"]) == len(frames) == 2 * 2 * 28
        assert int(row["events"]) == len(events) > 0
        expected = {
            "mad": column(frames, "mad").mean(),
            "ssim": column(frames, "ssim").mean(),
            "age_p95_ms": np.percentile(column(frames, "age_ms"), 95),
            "uplink_bytes": column(frames, "uplink_bytes").sum(),
            "recovered": column(events, "recovered").sum(),
            "srt_mean_ms": column([event for event in events if event["outcome"] == "shown"], "srt_ms").mean(),
        }
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected)
        for parts in (rows("bands", strategy=strategy), rows("segments", strategy=strategy)):
            assert column(parts, "frames").sum() == len(frames)
    assert json.loads(Path("out/run.json").read_text())["weights"].keys() == {"warpnet"}
    (video,) = Path("out/samples").rglob("*.mp4")
    with av.open(video) as container:
        assert container.streams.video[0].frames == 30
    assert "Table 3" not in Path("out/report.html").read_text()


def test_with_a_detector_agents_show_a_car_that_prediction_misses(genpd, crossing):
    assert genpd(*FLOW, *crossing, "--detector", "yolo", "--trace", "paper_gap", "--out", "out").status == 0
    events = {row["strategy"]: row for row in rows("events")}
    assert len(rows("events")) == len(DEFAULT_STRATEGIES)
    assert (events["agents"]["time_s"], events["agents"]["recovered"], events["adaptive"]["srt_ms"]) == (
        "0.4",
        "1",
        "50",
    )
    assert events["predict"]["recovered"] == "0"
    assert (events["hold"]["srt_ms"], events["hold"]["srt_within_segment_ms"]) == ("800", "600")
    assert int(summary()["agents"]["message_bytes"]) > 0 == int(summary()["predict"]["message_bytes"])
    assert "replayed frame for frame" in Path("out/report.html").read_text()


def test_the_papers_strategies_give_the_frames_that_the_first_release_gave(genpd, crossing, tmp_path):
    inpainting = dotted("inpainting", TINY_OPTIONS | {"weights": save_tiny_inpainter(tmp_path / "inpainter")})
    options = ["--model", "persistence", "--detector", "yolo", "--strategy", "hold", "predict", "agents_paper"]
    result = genpd(*EXACT, "--trace", "paper_gap", *crossing, *inpainting, *options, "--out", "out")
    assert rows("frames") == read_csv(Path(__file__).with_name("paper_gap_frames.csv"))
    assert "FVD needs" in result.err
    assert "LPIPS downloads" in Path("out/report.html").read_text()


def test_on_paper_gap_adaptive_video_has_the_same_budget_as_its_rivals(genpd):
    options = ["--trace", "paper_gap", "--strategy", "hold", "adaptive", "--link.frame_bytes", 4000, "--clips", 1]
    assert genpd(*EXACT, *SCENES, "--data.scene_seconds", 3, *options, "--out", "out").status == 0
    spent = {name: column(rows("frames", strategy=name, segment="1"), "uplink_bytes").sum() for name in summary()}
    assert spent["adaptive"] <= spent["hold"] == 8000
    (episode,) = RunFolder(Path("out")).records("episode")
    assert (episode["delay_ms"], episode["budgets"]) == (20, {"hold": "0.064 Mbps", "adaptive": "0.064 Mbps"})


def test_the_worst_outage_is_filmed_wherever_it_lies(genpd):
    Path("link.csv").write_text("time_s,mbps\n" + "".join(f"{t},{0 if 100 <= t < 103 else 140}\n" for t in range(120)))
    data = [
        "--data",
        save_frames(Path("drive"), moving_frames(100, (32, 32))),
        "--data.fps",
        2,
        "--resolution",
        "32x32",
    ]
    assert genpd(*EXACT, *data, "--strategy", "hold", "--trace", "link.csv", "--offsets", 6, "--out", "out").status == 0
    (filmed,) = (one for one in RunFolder(Path("out")).records("episode") if "film_from_s" in one)
    from_s = filmed["offset_s"] + filmed["film_from_s"]
    assert from_s % 120 <= 100 < 103 <= from_s % 120 + 20
    with av.open(next(Path("out/samples").rglob("*.mp4"))) as container:
        assert container.streams.video[0].frames == 40


def test_signals_cross_the_link_and_are_charged_to_those_that_use_them(genpd):
    Path("fast.csv").write_text("time_s,mbps\n0,100\n1,100")
    options = ["--trace", "fast.csv", "--strategy", "hold", "predict", "--clips", 1, "--offsets", 1, "--signals"]
    assert genpd(*FLOW, *SCENES, *options, "--out", "out").status == 0
    extra_bytes = int(summary()["predict"]["uplink_bytes"]) - int(summary()["hold"]["uplink_bytes"])
    assert 5000 < extra_bytes < 20_000


def test_compute_free_recovery_ignores_a_slow_detector(genpd, crossing):
    options = ["--detector", "yolo", "--trace", "paper_gap", "--strategy", "agents", "--compute.detect_ms", 45]
    assert genpd(*FLOW, *crossing, *options, "--out", "out").status == 0
    row = summary()["agents"]
    assert float(row["srt_mean_ms"]) == float(row["srt_compute_free_mean_ms"]) + 50


def test_the_papers_experiment_runs_mcvd_yolo_and_inpainting(genpd, crossing, tiny_weights, tmp_path):
    inpainting = dotted("inpainting", TINY_OPTIONS | {"weights": save_tiny_inpainter(tmp_path / "inpainter")})
    model = dotted("model", {"weights": tiny_weights("mcvd"), "steps": 1, "dtype": "float32"})
    options = [*crossing, *inpainting, *model, "--strategy", "predict", "agents_paper", "--clip-seconds", 1]
    assert genpd("evaluate", "--experiment", "multi_agent", *options, "--clips", 2, "--out", "out").status == 0
    card = json.loads(Path("out/run.json").read_text())
    assert (card["command"], card["weights"].keys()) == ("simulate", {"mcvd", "yolo", "inpainting"})
    assert card["config"]["models"]["mcvd"]["init_args"]["sampler"] == "ddpm"
    assert not card["config"]["triggers"]["paper"]["gated"]
    plain, repaired = (rows("frames", strategy=name, start="0") for name in ("predict", "agents_paper"))
    assert column(repaired, "message_bytes").any()
    assert column(repaired, "compute_ms").max() >= 2 * 145
    assert column(plain, "mad")[:7].tolist() == column(repaired, "mad")[:7].tolist()


def test_an_experiments_model_options_go_with_its_model(genpd):
    options = ["--model", "flow", "persistence", "--detector", "masks", "--strategy", "hold", "predict", *SCENES]
    assert genpd("simulate", "--experiment", "multi_agent", *options, "--clips", 1, "--out", "out").status == 0
    assert list(summary()) == ["hold", "predict[flow]", "predict[persistence]"]
    assert summary()["hold"]["mad"] == summary()["predict[persistence]"]["mad"]


def test_recorded_footage_without_a_detector_leaves_agents_out(genpd, drives):
    result = genpd(*FLOW, *drives, "--offsets", 1, "--save-videos", "--out", "out")
    assert (result.status, "with agents are left out" in result.err) == (0, True)
    assert list(summary()) == ["hold", "predict", "adaptive", "adaptive_predict"]
    assert len(list(Path("out/rollouts").rglob("video.mp4"))) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--strategy agents", "needs a detector on recorded footage. Add --detector"),
        ("--strategy pray", "Choose from hold"),
        ("--detector sonar", "There is no detector"),
        ("--detector yolo", "--detector.weights"),
        ("--trace nowhere.csv", "not a file"),
        ("--trace.holes fill", "holes"),
        ("--link.quality 101", "--link.quality"),
        ("--compute.predict_ms -1", "compute.predict_ms"),
        ("--inpainting.steps 2", "agents_paper"),
        ("--max-age-ms 100000", "max age"),
        ("--offsets 1001", "offsets"),
        ("--resolution 32x32", "one --resolution"),
        ("--data.horizon 4", "is for evaluate"),
    ],
)
def test_a_mistake_is_refused_before_any_work(genpd, drives, options, cause):
    result = genpd(*FLOW, *drives, *options.split(), "--out", "out")
    assert (result.status, cause in result.err, Path("out").exists()) == (2, True, False), result.err


def test_a_failing_model_stops_the_run_and_leaves_no_partial_video(genpd, drives):
    result = genpd(*EXACT, *drives, "--model", "tests.models.Broken", "--out", "out")
    assert (result.status, "on purpose" in Path("out/report.html").read_text(), summary()) == (1, True, {})
    assert not list(Path("out").rglob("*.mp4"))


def test_a_damaged_clip_is_left_out_for_every_strategy(genpd, drives):
    shutil.copytree(drives[1], "drives")
    Path("drives/east/0030.png").write_bytes(b"broken")
    assert genpd(*FLOW, "--data", "drives", *drives[2:], "--save-videos", "--out", "out").status == 2
    assert {row["drive"] for row in rows("frames")} == {"west"}
    assert not [path for path in Path("out").rglob("*.mp4") if "east" in str(path)]


def test_an_interrupted_run_resumes_on_two_processes_with_the_same_rows(genpd, drives, monkeypatch):
    argv = [*NOISY, *drives, "--clip-seconds", "2", "--offsets", "3"]
    assert genpd(*argv, "--out", "unbroken").status == 0
    monkeypatch.setenv("INTERRUPT_AT_CALL", "25")
    assert genpd(*argv, "--out", "out").status == 130
    assert 0 < len(frames_of("out")) < len(frames_of("unbroken"))
    monkeypatch.delenv("INTERRUPT_AT_CALL")
    assert in_subprocess(*argv, "--out", "out", "--devices", "2") == 0
    assert frames_of("out") == frames_of("unbroken")
    assert "9 of 9 episodes are done" in genpd(*argv, "--out", "out").err
    assert genpd(*argv, "--link.delay_ms", 21, "--out", "out").status == 2


def test_forked_processes_give_the_rows_of_one(genpd, drives, monkeypatch):
    argv = [*FLOW, *drives, "--strategy", "predict", "adaptive", "--clip-seconds", 2, "--offsets", 1]
    assert genpd(*argv, "--out", "one").status == 0
    monkeypatch.setattr("genpd.jobs.simulate.forkable_cores", lambda: 2)
    assert genpd(*argv, "--out", "out").status == 0
    assert sum('"episode"' in path.read_text() for path in Path("out/journal").iterdir()) == 2
    assert frames_of("out") == frames_of("one")
    assert summary("out")["predict"]["mad"] == summary("one")["predict"]["mad"]


def test_a_run_whose_forked_process_dies_says_so_and_resumes(genpd, drives, monkeypatch):
    argv = [*FLOW, *drives, "--strategy", "hold", "--offsets", 1, "--out", "out"]
    monkeypatch.setattr("genpd.jobs.simulate.forkable_cores", lambda: 2)
    monkeypatch.setattr("genpd.jobs.forking._run_copy", lambda *_: os._exit(9))
    result = genpd(*argv)
    assert (result.status, "stopped early" in result.err) == (1, True)
    assert genpd(*argv).status == 0
    assert {row["drive"] for row in rows("frames")} == {"east", "west"}


def test_report_merges_runs_on_the_episodes_that_they_share(genpd, drives):
    hold = [*EXACT, *drives, "--strategy", "hold", "--offsets", 1]
    for folder, options in {"a": [], "b": ["--link.quality", 10, "--clips", 1], "c": ["--seed", 1]}.items():
        assert genpd(*hold, *options, "--out", folder).status == 0
    assert genpd("report", "a", "b", "--out", "out").status == 0
    merged = summary()
    assert (list(merged), merged["hold (b)"]["mad"]) == (["hold", "hold (b)"], summary("b")["hold"]["mad"])
    assert merged["hold"]["frames"] == merged["hold (b)"]["frames"] != summary("a")["hold"]["frames"]
    assert "no episode in common" in genpd("report", "a", "c").err


def test_hostile_names_stay_text_and_a_dead_link_freezes(genpd):
    save_frames(Path("drives/<script>"), moving_frames(12))
    for folder, rate_mbps in (("dead", 0), ("fast", 50)):
        Path(folder).mkdir()
        Path(folder, "=1+1.csv").write_text(f"time_s,mbps\n0,{rate_mbps}\n1,{rate_mbps}")
    data = ["--data", "drives", "--data.fps", 15, "--resolution", "64x48", "--strategy", "hold", "adaptive"]
    assert genpd(*EXACT, *data, "--trace", "dead/=1+1.csv", "fast/=1+1.csv", "--out", "out").status == 0
    assert "<script>" not in Path("out/report.html").read_text()
    assert {(row["frozen"], row["uplink_bytes"]) for row in rows("frames", trace="'=1+1")} == {("1", "0")}
    assert {row["age_ms"] for row in rows("frames", trace="'=1+1 (2)", frame="11")} == {"66.667"}


def test_memory_does_not_grow_with_the_drive(genpd):
    def peak_bytes(seconds):
        folder = save_frames(Path(f"drive_{seconds}"), moving_frames(15 * seconds, (256, 160)))
        tracemalloc.start()
        argv = ["--data", folder, "--data.fps", 15, "--resolution", "256x160", "--strategy", "predict", "--offsets", 1]
        assert genpd(*EXACT, "--model", "persistence", *argv).status == 0
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    _, short, long = map(peak_bytes, (1, 6, 24))
    assert long < 1.3 * short


def test_wandb_gets_all_that_the_dashboard_shows(genpd):
    assert genpd(*FLOW, *SCENES, "--strategy", "hold", "agents", "--wandb", "--out", "out").status == 0
    runs = offline_runs("out")
    assert runs.keys() == {"hold fading_5g", "agents fading_5g"}
    logged = {key: value for row in runs["hold fading_5g"][1] for key, value in row.items()}
    assert logged["srt_mean_ms"] == pytest.approx(float(summary()["hold"]["srt_mean_ms"]))
    (section,) = (section for section in build_dashboard("someone", "genpd").sections if section.name == "Outages")
    for panel in section.panels:
        wanted = [getattr(panel, name, None) for name in ("x", "y", "metrics", "media_keys", "table_name")]
        items = [item for value in wanted if value for item in (value if isinstance(value, list) else [value])]
        assert {getattr(item, "name", item) for item in items} <= logged.keys()


def test_fvd_and_lpips_are_taken_on_whole_segments(genpd, drives, test_weights):
    weights = {
        "fvd_weights": test_weights / "i3d_torchscript.pt",
        "lpips_weights": test_weights / "alexnet.safetensors",
    }
    options = ["--metrics", "fvd", "lpips", *dotted("metrics", weights), "--strategy", "hold", "--trace", "paper_gap"]
    assert genpd(*EXACT, *drives, *options, "--out", "out").status == 0
    row = summary()["hold"]
    assert (row["fvd_clips"], float(row["fvd"]) > 0, float(row["lpips"]) > 0) == ("3", True, True)
