"""Every job on a real GPU, with tiny models. Run it with `pytest --cuda`."""

import json
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import alexnet

from genpd import Frame, PredictiveDisplay, load_predictor
from genpd.agents.inpainting import Inpainting
from genpd.callbacks import PeakMemory
from genpd.core.size import Size
from genpd.datamodules import DriveDataModule
from genpd.metrics.catalogue import MetricSettings, build_metrics
from genpd.modules import PredictorModule
from genpd.predictors.pretrained.memory import resident_bytes
from tests.agents.test_inpainting import FRAME, painted
from tests.agents.tiny import TINY_OPTIONS, save_tiny_inpainter
from tests.footage import distance, moving_frames, read_csv, save_video

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, and pytest --cuda")

GPU = "cuda"
VIDEO_MODELS = ["ltx_2b", "svd", "wan_i2v", "wan_vace"]
SCENES = ["--data.scenes", 2, "--data.scene_seconds", 2]


@pytest.fixture
def options(tiny_weights):
    """What makes a preset tiny and quick."""
    return lambda name: {} if name == "warpnet" else {"weights": str(tiny_weights(name)), "steps": 3}


@pytest.fixture
def load(options):
    return lambda name, device=GPU, **changes: load_predictor(name, device, **options(name) | changes)


@pytest.fixture
def flags(options):
    return lambda name: ["--model", name, *(f"--model.{key}={value}" for key, value in options(name).items())]


@pytest.fixture
def full_precision():
    """cuDNN rounds float32 convolutions to ten bits by default."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def context(seed=0, size=(64, 64)):
    return torch.stack([Frame(image, 0).tensor for image in moving_frames(9, size, seed=seed)])[None]


def levels_apart(first, second):
    return 255 * float((first.cpu() - second.cpu()).abs().mean())


@pytest.mark.usefixtures("full_precision")
def test_compiled_blocks_run_in_a_graph_and_change_no_frame(load):
    compiled, plain = (load("wan_i2v", dtype="float32", compile=compiles) for compiles in (True, False))
    for clip in (context(0), context(1)):
        assert levels_apart(compiled.predict(clip), plain.predict(clip)) < 0.1
    assert (compiled.provenance["compiled"], compiled.provenance["cuda_graphs"]) == ("yes", "yes")


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize("name", ["warpnet", "mcvd", *VIDEO_MODELS])
def test_a_prediction_agrees_with_the_cpu(load, name):
    exact = {} if name == "warpnet" else {"dtype": "float32"}
    predictor, clip = load(name, **exact), context()
    assert {weight.device.type for weight in predictor.parameters()} == {GPU}
    future = predictor.predict(clip.to(GPU))
    assert future.device.type == GPU
    assert levels_apart(future, load(name, "cpu", **exact).predict(clip)) < 0.5 < levels_apart(future, clip[:, -1:])


@pytest.mark.parametrize("name", VIDEO_MODELS)
def test_graphs_change_no_frame_in_16_bits_whatever_came_before(load, name):
    graphed, plain = load(name), load(name, cuda_graphs=False)
    with torch.inference_mode():
        first = graphed.predict(context())
    for clip in (context(1), context(2, (96, 32))):
        assert levels_apart(graphed.predict(clip), plain.predict(clip)) < 0.5
    assert levels_apart(graphed.predict(context()), first) < 0.01
    assert (graphed.provenance["cuda_graphs"], plain.provenance["cuda_graphs"]) == ("yes", "no")


@pytest.mark.parametrize("name", VIDEO_MODELS)
def test_offloading_frees_the_gpu_and_changes_no_frame(load, name):
    offloaded, resident = load(name, offload=True), load(name, cuda_graphs=False)
    assert levels_apart(offloaded.predict(context()), resident.predict(context())) < 0.5
    assert {weight.device.type for weight in offloaded.network.parameters()} == {"cpu"}


@pytest.mark.parametrize("name", ["ltx_2b", "wan_i2v"])
def test_float8_and_block_caching_stay_close(load, name):
    plain, quantized, caching = load(name), load(name, quantize="float8"), load(name, block_cache=1e-6)
    expected = plain.predict(context())
    assert resident_bytes(quantized.network) < resident_bytes(plain.network)
    assert 0 < levels_apart(quantized.predict(context()), expected) < 5
    assert levels_apart(caching.predict(context()), expected) < 5


def test_evaluation_names_the_gpu_and_measures_its_memory(genpd, flags):
    result = genpd("evaluate", *flags("ltx_2b"), "--model", "ltx_2b", "warpnet", *SCENES, "--clips", 2, "--out", "out")
    assert result.status == 0, result.err
    rows = {row["model"]: row for row in read_csv(Path("out/summary.csv"))}
    assert float(rows["warpnet"]["mad"]) < float(rows["persistence"]["mad"])
    assert float(rows["ltx_2b"]["floor_mad"]) > 0
    assert min(float(rows[name]["peak_vram_gib"]) for name in ("ltx_2b", "warpnet")) > 0
    assert json.loads(Path("out/run.json").read_text())["device"] == torch.cuda.get_device_name()


@pytest.mark.parametrize("name", ["warpnet", "mcvd", *VIDEO_MODELS])
def test_training_steps_saves_and_resumes(genpd, flags, tmp_path, name):
    video = save_video(tmp_path / "drive.mp4", moving_frames(120, (128, 96)))
    size = "128x80" if name == "warpnet" else "64x64"
    settings = "--train.batch_size 2 --train.accumulate 1 --train.max_clips 4 --train.validation_clips 1"
    settings += " --train.examples_on_gpu" * (name == "warpnet")
    states = []
    for steps in (2, 4):
        command = ["train", *flags(name), "--data", video, "--resolution", size, *settings.split()]
        result = genpd(*command, "--steps", steps, "--out", "out")
        assert result.status == 0, result.err
        states.append(torch.load("out/resume/last.ckpt", "cpu", weights_only=True)["state_dict"])
    assert "Resuming at step 2" in result.err
    assert any(not torch.equal(value, states[0][key]) for key, value in states[1].items())
    assert load_predictor("out", GPU).predict(context()).std() > 0


@pytest.mark.parametrize("name", ["warpnet", "ltx_2b"])
def test_a_stock_trainer_fits_and_tests_on_the_gpu(options, tmp_path, name):
    data = DriveDataModule("synthetic", "64x64", scenes=2, scene_seconds=2)
    trainer = lightning.Trainer(devices=1, max_steps=2, callbacks=[PeakMemory()], default_root_dir=tmp_path)
    trainer.fit(PredictorModule(name, options(name)), data)
    (scores,) = trainer.test(datamodule=data, ckpt_path="best")
    assert scores["test/peak_vram_gib"] > 0 < scores["test/mad"]


@pytest.mark.parametrize("name", ["warpnet", "mcvd"])
def test_simulation_bridges_a_gap(genpd, flags, name):
    scenario = ["--trace", "paper_gap", "--strategy", "hold", "agents", "--compute", "free", "--resolution", "64x32"]
    result = genpd("simulate", *flags(name), *scenario, "--data.scenes", 1, "--data.scene_seconds", 2, "--out", "out")
    assert result.status == 0, result.err
    states = {(row["strategy"], row["state"]) for row in read_csv(Path("out/frames.csv"))}
    assert ("agents", "predicted") in states


@pytest.mark.parametrize("name", ["warpnet", "ltx_2b"])
def test_the_display_predicts_in_its_own_thread(load, name):
    frames = moving_frames(9, (64, 64))
    with PredictiveDisplay(load(name), fps=15) as display:
        for index, image in enumerate(frames):
            display.push(image, index / 15)
        display.wait()
        shown = display.render(11 / 15)
    assert (shown.state, shown.image.shape) == ("predicted", frames[0].shape)
    assert distance(shown.image, frames[-1]) > 1


@pytest.mark.usefixtures("full_precision")
def test_lpips_agrees_with_the_cpu(tmp_path):
    torch.manual_seed(0)
    save_file(alexnet().features.state_dict(prefix="features."), weights := tmp_path / "alexnet.safetensors")
    settings, frames = MetricSettings(lpips_weights=str(weights)), moving_frames(4, (64, 64), px_per_frame=4)
    on_gpu, on_cpu = (
        build_metrics(["lpips"], settings, torch.device(device), [Size(64, 64)], 17)["lpips"] for device in (GPU, "cpu")
    )
    expected = on_cpu.of_clip(frames[:2], frames[2:])["lpips"]
    assert expected > 0
    assert on_gpu.of_clip(frames[:2], frames[2:])["lpips"] == pytest.approx(expected, rel=1e-2)


def test_inpainting_paints_only_near_its_mask(tmp_path):
    inpainting = Inpainting(str(save_tiny_inpainter(tmp_path)), **TINY_OPTIONS).load(GPU)
    changed = np.any(painted(inpainting) != FRAME.pixels, axis=2)
    assert changed[13:37, 23:45].mean() > 0.99
    assert not changed[:, 52:].any()
