"""From `genpd train` to a model folder, and on to `genpd evaluate`."""

import pytest
import torch

from genpd import load_predictor
from genpd.cli import main
from genpd.predictors.recipe import Recipe
from genpd.predictors.trainable import ADAPTER_FILE
from genpd.predictors.video.diffusion import VideoDiffusion
from tests.footage import read_csv
from tests.predictors.video.tiny import NAMES

TRAINING = (
    "--steps 12 --model.steps 2 --model.dtype float32 --data.scenes 2 --data.scene_seconds 2 "
    "--train.max_clips 2 --train.validation_clips 1 --train.warmup_steps 0 --train.accumulate 2 --train.lr 0.01 "
    "--train.lora_rank 4 --train.lora_alpha 8"
)
SCORING = "--model.steps 2 --model.dtype float32 --clips 1 --resolution 32x32"


@torch.no_grad()
def mean_loss(predictor, batches):
    """The loss on the same examples and noise, whatever the weights."""
    torch.manual_seed(1)
    return torch.stack([predictor.loss(batch) for batch in batches]).mean()


@pytest.mark.parametrize("name", NAMES)
def test_training_lowers_the_loss_and_its_folder_reloads(build, tiny, clip, tmp_path, monkeypatch, name):
    folder, context = tmp_path / "adapted", clip[None, :9, :, :, :32]
    loss, save, batches, frames_at_save = VideoDiffusion.loss, VideoDiffusion.save_trained, [], []
    with monkeypatch.context() as patch:
        patch.setattr(VideoDiffusion, "loss", lambda self, batch: batches.append(batch) or loss(self, batch))
        patch.setattr(
            VideoDiffusion,
            "save_trained",
            lambda self, to: frames_at_save.append(self.predict(context)) or save(self, to),
        )
        # A random network's rollouts do not improve with its loss, and only better weights are kept.
        patch.setattr("genpd.modules.predictor.errors_of", lambda *_: {"mad": 100 / (1 + len(batches))})
        arguments = ["train", "--model", name, "--model.weights", str(tiny(name)), "--out", str(folder)]
        size = "128x128" if name.startswith("ltx") else "32x32"  # 16 latents a frame
        assert main([*arguments, "--resolution", size, *TRAINING.split()]) == 0

    assert [path.name for path in folder.glob("*.safetensors")] == [ADAPTER_FILE]
    before, after = (build(name, Recipe(lora_rank=4), adapter).load("cpu") for adapter in (None, folder))
    assert mean_loss(after, batches[:8]) < 0.98 * mean_loss(before, batches[:8])
    torch.testing.assert_close(load_predictor(folder).predict(context), frames_at_save[-1], rtol=0, atol=1e-4)

    arguments = ["evaluate", "--model", str(folder), name, "--model.weights", str(tiny(name))]
    assert main([*arguments, *SCORING.split(), "--out", str(tmp_path / "run")]) == 0
    rows = {row["model"]: row for row in read_csv(tmp_path / "run/summary.csv")}
    assert rows["adapted"]["mad"] != rows[name]["mad"]
    assert rows["adapted"]["floor_mad"] == rows[name]["floor_mad"] != ""
