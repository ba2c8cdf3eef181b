"""Pipelines for which genpd has no class, named by a YAML file alone."""

import functools
import json
import shutil
from pathlib import Path

import diffusers
import pytest
import torch
from PIL import Image

from genpd import Frame, InputError, PredictionError, load_predictor
from genpd.predictors.video.prompt import DASHCAM_PROMPT
from tests.footage import moving_frames, read_csv, save_video
from tests.predictors.video.tiny import save_newer_pipeline

CLASS_PATH = "genpd.predictors.video.ImageToVideo"
WAN = "WanImageToVideoPipeline"


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    return functools.cache(lambda name: str(save_newer_pipeline(name, tmp_path_factory.mktemp(name))))


@pytest.fixture
def load(newer):
    defaults = {"steps": 2, "dtype": "float32"}
    return lambda name, **options: load_predictor(CLASS_PATH, "cpu", **{"weights": newer(name)} | defaults | options)


def stock(folder, class_name, frame, length):
    pipeline = getattr(diffusers, class_name).from_pretrained(folder)
    image, generator = Image.fromarray(Frame(frame, 0).pixels), torch.Generator().manual_seed(3)
    settings = {"width": 64, "height": 32, "num_inference_steps": 2, "output_type": "pt"}
    return pipeline(image=image, prompt=DASHCAM_PROMPT, num_frames=length, generator=generator, **settings).frames[0]


@pytest.mark.parametrize(
    ("name", "class_name", "horizon", "length"),
    [
        ("wan_2_2", WAN, 8, 9),
        ("wan_2_2_5b", WAN, 3, 5),
        ("cogvideox", "CogVideoXImageToVideoPipeline", 8, 9),
        ("cogvideox", "CogVideoXImageToVideoPipeline", 4, 9),  # asked for 5 it returns 8, four of them of frame t
    ],
)
def test_the_future_is_what_the_stock_pipeline_puts_after_frame_t(load, newer, clip, name, class_name, horizon, length):
    predictor, expected = load(name, pipeline_class=class_name), stock(newer(name), class_name, clip[8], length)
    assert expected.std() > 0.02
    for _ in range(2):  # the second call reuses the prompt
        torch.testing.assert_close(predictor.predict(clip[None, :9], horizon, seed=3)[0], expected[1 : 1 + horizon])


@pytest.mark.parametrize("name", ["wan_2_2", "cogvideox"])
def test_a_yaml_file_is_enough_to_score_one(genpd, newer, tmp_path, name):
    Path("newer.yaml").write_text(f"class_path: {CLASS_PATH}\ninit_args:\n  weights: {newer(name)}\n  steps: 1")
    video = save_video(tmp_path / "drive.mp4", moving_frames(17))
    result = genpd("evaluate", "--model", "newer.yaml", "--data", video, "--resolution", "32x32", "--out", "out")
    assert result.status == 0, result.err
    (row,) = (row for row in read_csv(Path("out/summary.csv")) if row["model"] == "newer")
    assert min(float(row[column]) for column in ("mad", "context_mad", "floor_mad")) > 0


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (lambda clip, count: clip[: count - 1], "their times are unknown"),
        (lambda clip, count: clip[8:][:count, :, :16], "returned 64x16"),
        (lambda clip, count: clip[6:][:count], "Set lead_frames to 3"),
    ],
    ids=["count", "size", "offset"],
)
def test_frames_that_do_not_line_up_are_refused(load, clip, monkeypatch, frames, cause):
    predictor = load("wan_2_2")
    monkeypatch.setattr(type(predictor.pipeline), "__call__", lambda _, num_frames, **__: [[frames(clip, num_frames)]])
    with pytest.raises(PredictionError, match=cause):
        predictor.predict(clip[None, :9])


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("wan_2_2_5b", {}, "name it as pipeline_class"),
        ("wan_2_2", {"pipeline_class": "Future"}, "no pipeline Future"),
        ("wan_2_2", {"call_args": {"cfg": 2}}, "takes no `cfg`"),
        ("wan_2_2", {"call_args": {"num_frames": 81}}, "genpd sets num_frames"),
    ],
)
def test_a_mistake_in_the_file_is_named(load, name, options, cause):
    with pytest.raises(InputError, match=cause):
        load(name, **options)


def test_no_code_from_a_checkpoint_is_run(load, newer, tmp_path):
    folder = Path(shutil.copytree(newer("cogvideox"), tmp_path / "copy"))
    index = json.loads((folder / "model_index.json").read_text())
    (folder / "model_index.json").write_text(json.dumps(index | {"vae": ["custom", "Vae"]}))
    with pytest.raises(InputError, match="runs no code"):
        load("cogvideox", weights=str(folder))
