import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, EMAWeightAveraging, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader
from torchmetrics import MeanAbsoluteError

import genpd
from genpd.callbacks import PeakMemory, RolloutMetrics, RolloutTimer, RolloutVideos
from genpd.datamodules import DriveDataModule
from genpd.modules import PredictorModule
from tests import models
from tests.footage import distance, moving_frames, read_csv, save_video
from tests.modules.conftest import trainer

FILTER = "tests.models.Filter"
STEPS = {f"test/mad_{step}" for step in range(1, 9)}


def scores(module, data, **settings):
    return trainer(**settings).test(module, data, verbose=False)[0]


def weights(module):
    return {name: value.detach().clone() for name, value in module.trained_state().items()}


def test_the_mean_is_over_clips_whatever_the_batches(carla):
    frames = moving_frames(51, (64, 64), seed=3)
    expected = np.mean([distance(frames[start + 8], frames[start + 9 : start + 17]) for start in (0, 17, 34)])
    found = scores(PredictorModule("persistence"), DriveDataModule(carla, "64x64", batch_size=2, fps=15))
    assert found.keys() == {"test/mad", "test/stale_mad", *STEPS}
    assert found["test/mad"] == pytest.approx(expected)


def test_several_loaders_are_scored_apart(data):
    loaders = [data().test_dataloader(), data().val_dataloader()]
    found = scores(module := PredictorModule("persistence"), loaders)
    for index, loader in enumerate(loaders):
        assert found[f"test/dataloader_idx_{index}/mad"] == scores(module, loader)["test/mad"]


def test_a_network_made_in_its_constructor_fits_in_mixed_precision_and_is_then_tested(data):
    trainer(max_epochs=2, precision="bf16-mixed").fit(module := PredictorModule(FILTER, recipe={"lr": 0.01}), data())
    found = scores(module, data())
    assert found["test/mad"] < found["test/stale_mad"]


def test_predict_returns_a_tensor_for_each_batch(data):
    served = data(batch_size=2)
    predicted = trainer().predict(PredictorModule("persistence"), served)
    for frames, batch in zip(predicted, served.test_dataloader(), strict=True):
        assert torch.equal(frames, batch["context"][:, -1:].expand(-1, 8, -1, -1, -1))


@pytest.mark.parametrize(
    ("callback", "keys"),
    [
        (RolloutMetrics, {"test/psnr", "test/ssim", "test/sharpness"}),
        (lambda: RolloutMetrics([MeanAbsoluteError()]), {"test/mean_absolute_error"}),
        (RolloutTimer, {"test/rollout_s"}),
        (PeakMemory, {"test/peak_ram_gib", "test/peak_vram_gib"}),
        (RolloutVideos, set()),
    ],
)
def test_each_callback_works_alone_and_reaches_the_logger(data, callback, keys):
    testing = trainer(callbacks=[callback()], logger=CSVLogger("logs"), max_epochs=1)
    (found,) = testing.test(module := PredictorModule(FILTER), data(), verbose=False)
    assert found.keys() - {"test/mad", "test/stale_mad", *STEPS} == keys
    testing.fit(module, data())  # nothing made in inference mode may be left
    (row, *_) = read_csv(Path("logs/lightning_logs/version_0/metrics.csv"))
    assert row.keys() >= keys | {"val/mad"} | {key.replace("test/", "val/") for key in keys}


def test_early_stopping_and_the_best_checkpoint_follow_the_validation(data):
    best = ModelCheckpoint(monitor="val/mad")
    fitting = trainer(max_epochs=50, enable_checkpointing=True, callbacks=[best, EarlyStopping("val/mad", 100, 1)])
    fitting.fit(PredictorModule(FILTER, recipe={"lr": 0.01}), data())
    assert (fitting.current_epoch, "train/loss" in fitting.callback_metrics) == (2, True)
    (found,) = trainer().validate(PredictorModule.load_from_checkpoint(best.best_model_path), data(), verbose=False)
    assert found["val/mad"] == pytest.approx(float(best.best_model_score))


@pytest.mark.parametrize(
    ("recipe", "every", "workers", "averaging"),
    [
        ({"ema_decay": 0.9}, None, 0, False),
        ({"lora_rank": 2, "ema_decay": 0.9, "flip": True}, 4, 1, False),
        ({"lora_rank": 2}, 3, 0, True),
    ],
    ids=["epoch", "mid-epoch", "Lightning's own averaging"],
)
def test_a_resumed_fit_equals_an_unbroken_one(data, recipe, every, workers, averaging):
    def fit(**resuming):
        module = PredictorModule(FILTER, recipe={"lr": 0.01, "warmup_steps": 5, "schedule": "cosine", **recipe})
        saving = ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=every)
        callbacks = [EMAWeightAveraging(decay=0.5)] * averaging + [saving]
        fitting = trainer(max_epochs=3, enable_checkpointing=True, callbacks=callbacks)
        fitting.fit(module, data(batch_size=2, num_workers=workers), **resuming)
        return weights(module), fitting.global_step

    unbroken = fit()
    torch.testing.assert_close(fit(ckpt_path=f"saved/step={every or 3}.ckpt"), unbroken, rtol=0, atol=0)


def test_a_checkpoint_outlives_the_one_that_it_started_from_and_keeps_its_footage_unscored(data, carla):
    context = torch.rand(1, 9, 3, 32, 32)
    for model, name, rank in ((FILTER, "full", 0), (Path("full.ckpt"), "lora", 2)):
        module = PredictorModule(model, recipe={"lr": 0.05, "lora_rank": rank})
        (fitting := trainer(max_epochs=1)).fit(module, data().train_dataloader())
        fitting.save_checkpoint(f"{name}.ckpt")
    Path("full.ckpt").unlink()
    for loaded in (genpd.load_predictor("lora.ckpt").predict, PredictorModule.load_from_checkpoint("lora.ckpt")):
        torch.testing.assert_close(loaded(context), module(context))
    with pytest.raises(genpd.InputError, match="trained on"):
        scores(PredictorModule("lora.ckpt"), DriveDataModule(carla / "train", "32x32", fps=15))
    with pytest.raises(genpd.InputError, match="another model or LoRA"):
        trainer(max_epochs=2).fit(PredictorModule(FILTER, recipe={"lora_rank": 3}), data(), ckpt_path="lora.ckpt")


@pytest.mark.parametrize("content", [{"state_dict": {}}, {"path": Path("a")}, "text"])
def test_a_foreign_checkpoint_is_refused(content):
    torch.save(content, "other.ckpt") if isinstance(content, dict) else Path("other.ckpt").write_text(content)
    with pytest.raises(genpd.InputError, match=r"other\.ckpt"):
        genpd.load_predictor("other.ckpt")


def test_a_loaded_predictor_can_be_tested_fitted_in_mixed_precision_and_tested_again(carla):
    module = PredictorModule(predictor := genpd.load_predictor("warpnet"), recipe={"lr": 0.01, "warmup_steps": 0})
    served = DriveDataModule(carla, "64x64", fps=15, clips=1, val_clips=1)
    before = scores(module, served)["test/mad"]
    assert scores(module, served, precision="bf16-mixed")["test/mad"] == before
    trainer(max_steps=2, precision="bf16-mixed").fit(module, served)
    assert module.predictor is predictor
    assert scores(module, served)["test/mad"] != before


def test_a_users_own_loader_needs_only_frames():
    clips = [{"context": torch.rand(4, 3, 16, 16), "future": torch.rand(2, 3, 16, 16)} for _ in range(3)]
    module = PredictorModule(models.Filter())
    trainer(max_epochs=1).fit(module, DataLoader(clips, batch_size=2), DataLoader(clips, batch_size=2))
    predicted = torch.cat(trainer().predict(module, DataLoader(clips, batch_size=2)))
    error = 255 * (predicted - torch.stack([clip["future"] for clip in clips])).abs().mean()
    assert scores(module, DataLoader(clips, batch_size=2))["test/mad"] == pytest.approx(float(error), abs=0.1)


def test_cached_examples_train_the_same_weights_and_are_encoded_once(data, monkeypatch):
    calls, encode, trained = [], models.Filter.encode, []
    monkeypatch.setattr(models.Filter, "encode", lambda *args: calls.append(1) or encode(*args))
    for cache in ("cache", "cache", None):
        trainer(max_epochs=2).fit(module := PredictorModule(FILTER), data(cache=cache))
        trained.append(weights(module))
    torch.testing.assert_close(trained[0], trained[2], rtol=0, atol=0)
    assert len(calls) == 5 + 0 + 10


@pytest.mark.parametrize(
    ("model", "settings", "cause"), [("flow", {}, "nothing to train"), (FILTER, {"precision": "bf16-true"}, "32-true")]
)
def test_a_mistake_gets_its_cause(data, model, settings, cause):
    with pytest.raises(genpd.InputError, match=cause):
        trainer(max_epochs=1, **settings).fit(PredictorModule(model), data())


def test_no_signal_from_after_the_time_shown_has_any_effect(tmp_path):
    class Reader(genpd.Predictor):
        """Draws the sum of all the signals that it has been given."""

        uses_signals = True

        def forecast(self, history):
            return Sum(sum(series.values.sum() for series in history.signals.values()))

    class Sum(genpd.Forecast):
        def __init__(self, total):
            self.total = total

        def with_signals(self, signals):
            return Sum(self.total + sum(series.values.sum() for series in signals.values()))

        def at(self, t_s):
            return genpd.Frame(np.full((32, 32, 3), self.total, np.uint8), t_s)

    video = save_video(tmp_path / "drive.mp4", [np.zeros((32, 32, 3), np.uint8)] * 17)
    # Steps are shown at 0.6 s, 0.667 s and so on. The speed of 0.72 s is known at 0.76 s, and a command at once.
    video.with_suffix(".csv").write_text("time_s,speed_mps,brake\n0.72,10,\n0.93,,1\n1.05,100,\n")
    found = scores(PredictorModule(Reader(), signals_late_ms=40), DriveDataModule(video, "32x32"))
    assert [found[f"test/signals_40ms/mad_{step}"] for step in range(1, 9)] == [0, 0, 0, 10, 10, 11, 11, 11]
    assert found["test/mad"] == 0


SCRIPT = """
import json, sys, lightning
from genpd.callbacks import RolloutMetrics, RolloutTimer
from genpd.datamodules import DriveDataModule
from genpd.modules import PredictorModule

data = DriveDataModule(sys.argv[1], "32x32", fps=15)
module = PredictorModule("tests.models.Filter", recipe={"lr": 0.01, "ema_decay": 0.9})
trainer = lightning.Trainer(devices=2, strategy="ddp_fork", max_epochs=2, callbacks=[RolloutMetrics(), RolloutTimer()])
trainer.fit(module, data)
json.dump(trainer.test(module, data), open("found.json", "w"))
trainer.save_checkpoint("fitted.ckpt")
"""


def test_two_processes_count_each_clip_once(carla, data, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, "-c", SCRIPT, carla], check=True, timeout=300)
    (found,) = json.loads(Path("found.json").read_text())
    alone = scores(PredictorModule("fitted.ckpt"), data(), callbacks=[RolloutMetrics()])
    assert {key: found[key] for key in alone} == pytest.approx(alone)
    assert found["test/mad"] < found["test/stale_mad"]
    assert PredictorModule("fitted.ckpt").trained_on
