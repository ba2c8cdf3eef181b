from pathlib import Path

import pytest
import wandb

from genpd.reporting.dashboard import build_dashboard
from tests.footage import read_csv
from tests.wandb_logs import offline_runs, records

SCENES = ["--data.scenes", 2, "--data.scene_seconds", 2, "--resolution", "64x32"]
METRIC = ["--metrics", "ssim", "sharpness", "torchmetrics.MeanSquaredError"]
FILED = ["--wandb-name", "night", "--wandb-tags", "paper", "rain"]


def test_each_model_gets_a_run_in_one_group_with_all_that_the_dashboard_shows(genpd):
    assert genpd("evaluate", "--model", "flow", *SCENES, *METRIC, *FILED, "--out", "out").status == 0
    assert (
        genpd(
            "train", "--model", "tests.models.Filter", "--steps", 2, *SCENES, "--wandb-model", "--out", "tuned"
        ).status
        == 0
    )
    runs = offline_runs("out")
    assert runs.keys() == {"night persistence 64x32", "night flow 64x32"}
    assert len({run.run_group for run, _ in runs.values()}) == 1
    run, rows = runs["night flow 64x32"]
    assert list(run.tags) == ["paper", "rain"]
    assert {item.key: item.value_json for item in run.config.update}["sources"] == '["synthetic"]'
    assert [row["clips"] for row in rows if "mean_squared_error" in row] == [2]
    assert [row["clip/number"] for row in rows if "clip/mean_squared_error" in row] == [1, 2]
    (log,) = Path("tuned").glob("wandb/offline-run-*/*.wandb")
    (model,) = (one.artifact for one in records(log.read_bytes()) if one.artifact.type == "model")
    assert {file.path for file in model.manifest.contents} == {"model.json", "weights.safetensors"}
    assert [row["horizon/step"] for row in rows if "horizon/mad" in row] == list(range(1, 9))
    mad = float(read_csv(Path("out/summary.csv"))[1]["mad"])
    assert [row["mad"] for row in rows if "mad" in row] == [pytest.approx(mad)]
    assert len(list(Path("out").glob("wandb/offline-run-*/files/media/videos/*.mp4"))) == 4

    logged = {key for row in rows + offline_runs("tuned")["train Filter"][1] for key in row}
    sections = {section.name: section.panels for section in build_dashboard("someone", "genpd").sections}
    for panel in sections["Benchmark"] + sections["Rollouts"] + sections["Training"]:
        wanted = [getattr(panel, name, None) for name in ("x", "y", "metrics", "media_keys", "table_name")]
        items = [item for value in wanted if value for item in (value if isinstance(value, list) else [value])]
        assert {getattr(item, "name", item) for item in items} - {"peak_vram_gib", "train/peak_vram_gib"} <= logged


def test_a_run_that_cannot_start_is_a_message_before_any_scoring(genpd, monkeypatch):
    def refuse(**_):
        raise wandb.errors.CommError("no such entity")

    monkeypatch.setattr(wandb, "init", refuse)
    result = genpd("evaluate", "--model", "persistence", *SCENES, "--wandb", "--out", "out")
    assert (result.status, "no such entity" in result.err, Path("out/journal").exists()) == (2, True, False)


def test_nothing_is_logged_unasked(genpd):
    assert genpd("evaluate", "--model", "persistence", *SCENES, "--out", "out").status == 0
    assert not list(Path().rglob("wandb"))


def test_the_dashboard_builds_offline(genpd):
    result = genpd("dashboard", "--entity", "someone")
    assert (result.status, "not saved" in result.out) == (0, True)
    assert "horizon/mad" in build_dashboard("someone", "genpd")._to_model().model_dump_json()
