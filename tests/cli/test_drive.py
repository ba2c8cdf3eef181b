from pathlib import Path

import av
import pytest

from genpd.reporting.driving import DrivingResults
from genpd.runs.run_folder import RunFolder
from tests.cli.test_runs import in_subprocess
from tests.footage import read_csv
from tests.wandb_logs import offline_runs

QUICK = ["drive", "--streets", "2", "--seconds", "1", "--resolution", "96x64", "--compute", "free"]
NOISY = [*QUICK, "--model", "tests.models.Noisy", "--delay-ms", "0", "100"]


def test_a_study_writes_its_tables_page_videos_and_wandb_runs(genpd):
    result = genpd(*NOISY, "--wandb", "--out", "out")
    assert result.status == 0, result.err
    summary = read_csv("out/summary.csv")
    assert list(summary[0])[:6] == ["display", "delay_ms", "episodes", "lane_rms_m", "lane_max_m", "departures"]
    assert [(row["display"], row["delay_ms"], row["episodes"]) for row in summary] == [
        (display, delay_ms, "2") for display in ("hold", "predict") for delay_ms in ("0", "100")
    ]
    assert len(read_csv("out/paths.csv")) == 4 * 2 * 10
    assert "The driver is a model, and the streets are synthetic" in Path("out/report.html").read_text()
    assert {"driving.tex", "lane_error.pdf", "path_2.pdf"} <= {path.name for path in Path("out/paper").iterdir()}
    with av.open("out/samples/100_ms/side_by_side.mp4") as video:
        assert [frame.width for frame in video.decode(video=0)] == [2 * 384] * 10
    runs = offline_runs("out")
    assert runs.keys() == {"hold", "predict"}
    assert [row["delay/delay_ms"] for row in runs["predict"][1] if "delay/delay_ms" in row] == [0, 100]


def test_a_stopped_study_resumes_on_two_processes_to_the_same_result(genpd, monkeypatch):
    assert genpd(*NOISY, "--out", "unbroken").status == 0
    monkeypatch.setenv("INTERRUPT_AT_CALL", "35")
    assert genpd(*NOISY, "--out", "out").status == 130
    assert len(read_csv("out/summary.csv")) == 3
    monkeypatch.delenv("INTERRUPT_AT_CALL")
    assert in_subprocess(*NOISY, "--out", "out", "--devices", "2") == 0
    assert read_csv("out/summary.csv") == read_csv("unbroken/summary.csv")
    assert len(list(RunFolder(Path("out")).records("episode"))) == 6
    assert "command_ms" in genpd(*NOISY, "--command-ms", 30, "--out", "out").err


def test_a_failed_model_is_reported_and_hold_is_still_driven(genpd):
    result = genpd(*QUICK, "--model", "tests.models.Broken", "--delay-ms", 100, 200, "--out", "out")
    assert result.status == 1
    assert [row["display"] for row in read_csv("out/summary.csv")] == ["hold", "hold"]
    assert "on purpose" in Path("out/report.html").read_text()


def test_a_trace_adds_to_the_age_and_is_measured_against_the_undelayed_drive(genpd):
    Path("slow.csv").write_text("time_s,uplink_mbps\n0,0.05\n9,0.05\n")
    assert genpd(*QUICK, "--display", "hold", "--trace", "slow.csv", "--out", "out").status == 0
    (row,) = read_csv("out/summary.csv")
    assert float(row["age_ms"]) > 50
    assert row["lane_rms_m"] != row["undelayed_rms_m"]


def test_report_merges_studies_of_the_same_streets_only(genpd):
    hold = [*QUICK, "--streets", 1, "--display", "hold"]
    for folder, options in {"a": [200], "b": [100], "c": [100, "--seed", 1]}.items():
        assert genpd(*hold, "--delay-ms", *options, "--out", folder).status == 0
    assert genpd("report", "a", "b", "--out", "out").status == 0
    assert read_csv("out/summary.csv") == read_csv("b/summary.csv") + read_csv("a/summary.csv")
    assert "seed: 0 there, 1 now" in genpd("report", "a", "c").err


@pytest.mark.parametrize(
    ("errors_m", "departures", "expected"),
    [
        ((0.1, 0.2, 0.21), (0, 0, 0), (100, 200)),
        ((0.1, 0.1, 0.1), (0, 0, 0), (200, None)),
        ((0.1, 0.1, 0.1), (0, 1, 0), (0, 100)),
    ],
)
def test_a_delay_is_tolerated_up_to_the_first_failure(tmp_path, errors_m, departures, expected):
    run, shared = (
        RunFolder(tmp_path),
        dict.fromkeys(("command_ms", "seconds", "resolution", "compute", "seed", "trace")),
    )
    config = shared | {"streets": 1, "displays": ["hold"], "delays_ms": [0, 100, 200], "models": {}}
    others = ("lane_max_m", "reversals_per_min", "age_ms", "predicted_share", "k_far", "k_near", "k_integral", "far_m")
    with run.claim("drive", config, episodes=3):
        for delay_ms, error_m, count in zip(config["delays_ms"], errors_m, departures, strict=True):
            record = {"display": "hold", "delay_ms": delay_ms, "trace": "", "street": 1, "number": 0}
            run.append("episode", record | {"lane_rms_m": error_m, "departures": count} | dict.fromkeys(others, 0))
    assert DrivingResults([run]).tolerance("hold")[1:] == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--delay-ms", 9000], "--delay-ms"),
        (["--seconds", 100], "length"),
        (["--resolution", "64x256"], "out of sight"),
        (["--model", "persistence", "--display", "signals"], "does not use signals"),
        (["--play", "--out", "out"], "--out is for the study"),
        (["--link.loss", 0.1], "Unknown option"),
    ],
)
def test_a_mistake_is_named_before_anything_is_driven(genpd, options, cause):
    result = genpd("drive", *options)
    assert (result.status, cause in result.err, Path("runs").exists()) == (2, True, False), result.err
