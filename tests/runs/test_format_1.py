"""What version 0.1.0 wrote keeps opening. The folders in format_1/ are its own, from a few steps on tiny networks."""

import shutil
from pathlib import Path

import pytest
import torch
from diffusers import DiffusionPipeline
from safetensors.torch import load_file

from benchmarks.video_models_stock import stock_clip
from genpd import load_predictor
from tests.footage import read_csv

FOLDERS = Path(__file__).with_name("format_1")
TWO_SCENES = ["--data.scenes", 2, "--data.scene_seconds", 1.2]


def test_an_mcvd_folder_predicts_what_it_did():
    stored = load_file(FOLDERS / "mcvd_prediction.safetensors")
    future = load_predictor(FOLDERS / "mcvd", "cpu").predict(stored["context"], 2)
    torch.testing.assert_close(future, stored["future"], rtol=0, atol=2e-3)


def test_a_lora_folder_predicts_what_diffusers_makes_of_it(tiny_weights):
    base = tiny_weights("wan_i2v")
    context = torch.randint(256, (1, 3, 32, 32), generator=torch.Generator().manual_seed(0)) / 255
    pipeline = DiffusionPipeline.from_pretrained(base)
    untrained = stock_clip("wan_i2v", pipeline, context, steps=2)[1:]
    pipeline.load_lora_weights(FOLDERS / "lora", weight_name="pytorch_lora_weights.safetensors")
    future = load_predictor(FOLDERS / "lora", "cpu", weights=str(base)).predict(context[None])[0]
    torch.testing.assert_close(future, stock_clip("wan_i2v", pipeline, context, steps=2)[1:], rtol=0, atol=1e-4)
    assert (future - untrained).abs().max() > 1e-3


def test_what_a_folder_was_trained_on_is_still_left_out(genpd):
    result = genpd("evaluate", "--model", FOLDERS / "mcvd", *TWO_SCENES, "--out", "out")
    assert result.status == 0, result.err
    assert {row["drive"] for row in read_csv(Path("out/clips.csv"))} == {"scene_1"}


def test_a_warpnet_folder_is_scored(genpd, test_data):
    folder = test_data / "released" / "warpnet"
    result = genpd("evaluate", "--model", folder, *TWO_SCENES, "--resolution", "128x80", "--out", "out")
    assert result.status == 0, result.err
    held, predicted = (float(row["mad"]) for row in read_csv(Path("out/summary.csv")))
    assert predicted < held


@pytest.mark.parametrize("command", ["evaluate", "simulate"])
def test_a_run_folder_is_reported_with_its_own_figures_and_never_continued(genpd, test_data, command):
    old = Path(shutil.copytree(test_data / "released" / command, "old"))
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    result = genpd("report", old, "--out", "new")
    assert result.status == 0, result.err
    then, now = ([row["mad"] for row in read_csv(Path(folder, "summary.csv"))] for folder in ("old", "new"))
    assert sorted(map(float, now)) == pytest.approx(sorted(map(float, then)))
    assert "an earlier version of genpd" in genpd(command, *TWO_SCENES, "--out", old).err
    assert {path: path.read_bytes() for path in before} == before
