"""`AgentPipelineModule` under a Trainer with nothing of genpd's set up."""

from pathlib import Path

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader
from torchmetrics import MeanSquaredError

import genpd
from genpd.callbacks import PeakMemory, RolloutMetrics, RolloutTimer, RolloutVideos
from genpd.datamodules import CarlaDataModule, DriveDataModule
from genpd.modules import AgentPipelineModule
from tests.footage import moving_frames, read_csv, save_frames
from tests.models import Broken, Linear

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scored(module, data, logger=False, **settings):
    trainer = Trainer(logger=logger, enable_progress_bar=False, **settings)
    return trainer.test(module, data, verbose=False)[0]


@pytest.fixture
def carla(tmp_path):
    save_frames(tmp_path / "carla" / "test" / "town", moving_frames(34, (64, 32)))
    return CarlaDataModule(tmp_path / "carla", fps=15, resolution="64x32", batch_size=2, num_workers=0)


def test_it_logs_each_strategy_and_works_with_every_callback(carla, tmp_path):
    module = AgentPipelineModule("flow", trace="paper_gap", compute="free")
    callbacks = [RolloutMetrics(["ssim"]), RolloutTimer(), PeakMemory(), RolloutVideos(tmp_path / "videos", 1)]
    scores = scored(module, carla, CSVLogger(tmp_path), callbacks=callbacks)
    assert scores["test/mad"] == scores["test/predict/mad"] < scores["test/hold/mad"] / 2
    assert (scores["test/frames"], scores["test/hold/age_ms"]) == (2 * 15, pytest.approx(400))
    assert scores["test/ssim"] > scores["test/hold/ssim"]
    assert scores["test/rollout_s"] > 0
    assert len(list((tmp_path / "videos").rglob("*.mp4"))) == 2
    (logged,) = read_csv(next(tmp_path.rglob("metrics.csv")))
    assert float(logged["test/mad"]) == pytest.approx(scores["test/mad"])
    assert "model: flow" in next(tmp_path.rglob("hparams.yaml")).read_text()


def test_it_scores_a_scene_as_the_command_does(genpd):
    options = ["--data.scenes", 1, "--data.scene_seconds", 2, "--resolution", "128x80", "--metrics", "mad"]
    run = ["--model", "flow", "--strategy", "agents", "--trace", "paper_gap", "--compute", "paper"]
    assert genpd("simulate", *options, *run, "--out", "out").status == 0
    (row,) = read_csv(Path("out/summary.csv"))
    scene = {"scenes": 1, "scene_seconds": 2, "first_scene": 0, "target_fps": 20, "context": 2, "horizon": 38}
    data = DriveDataModule("synthetic", resolution="128x80", num_workers=0, **scene)
    scores = scored(AgentPipelineModule("flow", trace="paper_gap", compute="paper"), data)
    assert scores["test/agents/mad"] == pytest.approx(float(row["mad"]))
    assert scores["test/events"] == int(row["events"]) > 0


def test_it_takes_any_loader_and_a_predictor_object():
    frames = torch.tensor(moving_frames(8, (32, 32))[0]).permute(2, 0, 1).expand(8, -1, -1, -1) / 255
    loader = DataLoader([{"context": frames[:3], "future": frames[3:]}] * 2)
    module = AgentPipelineModule(
        Linear(), strategies="predict", offsets=1, metrics=MeanSquaredError(), link={"codec": "fixed"}
    )
    scores = scored(module, loader, precision="bf16-mixed")
    assert (scores["test/mad"], scores["test/mean_squared_error"], scores["test/frames"]) == (0, 0, 12)


def test_a_failure_is_raised_and_agents_that_were_asked_for_are_not_dropped(carla):
    with pytest.raises(ZeroDivisionError):
        scored(AgentPipelineModule(Broken()), carla)
    with pytest.raises(genpd.InputError, match="needs a detector"):
        scored(AgentPipelineModule("flow", strategies=["agents"]), carla)
