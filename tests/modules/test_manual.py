"""docs/lightning.md and the network of docs/fine-tuning.md run as they are written, at a smaller size."""

from pathlib import Path

import pytest
import torch

from genpd import InputError, load_predictor
from genpd.modules import PredictorModule
from tests.footage import read_csv
from tests.modules.conftest import trainer
from tests.test_docs import ROOT, blocks, commands

SMALLER = {"256x160": "64x64", "128x128": "32x32", '"steps": 10': '"steps": 2'}


def smaller(text):
    for written, small in SMALLER.items():
        text = text.replace(written, small)
    return text


def test_three_models_fit_and_test_under_a_stock_trainer_and_score_as_evaluate_does(
    genpd, carla, cityscapes, tiny_weights
):
    folders = {"CARLA": carla, "CITYSCAPES": cityscapes, "WAN": tiny_weights("wan_i2v")}
    for name, target in (folders | {"MCVD": tiny_weights("mcvd").parent}).items():
        Path(name).symlink_to(target)
    page, names = ROOT / "docs/lightning.md", {}
    for block in blocks(page, "python"):
        exec(smaller(block), names)

    scored = {}
    for number, argv in enumerate(commands(page)):
        result = genpd(*map(smaller, argv), "--out", number)
        assert result.status == 0, result.err
        scored |= {row["model"]: row for row in read_csv(Path(str(number), "summary.csv"))}
    for name, results in names["results"].items():
        for measure in ("mad", "ssim"):
            assert results[f"test/{measure}"] == pytest.approx(float(scored[name][measure]), rel=1e-6), name
        assert results.keys() >= {"test/mad_1", "test/mad_8", "test/rollout_s", "test/peak_vram_gib"}
    lora = torch.load("checkpoints/wan_lora.ckpt", weights_only=True)["state_dict"]
    assert all(".lora_" in name for name in lora)
    assert any(value.any() for name, value in lora.items() if "lora_B" in name)
    assert len(list(Path("lightning_logs").glob("*/rollouts/test_*/*/*/clip.mp4"))) == 5


def test_the_documented_network_learns_under_a_stock_trainer(data, monkeypatch):
    Path("simvp.py").write_text(blocks(ROOT / "docs/fine-tuning.md", "python")[0])
    monkeypatch.syspath_prepend(".")
    with pytest.raises(InputError, match="only random weights"):
        load_predictor("simvp.SimVP")
    from simvp import SimVP

    module = PredictorModule(SimVP(8, hidden=32), recipe={"lr": 0.01})
    fitting = trainer(max_epochs=10, check_val_every_n_epoch=10)
    fitting.fit(module, data(batch_size=5, train_hop=8))
    (scores,) = fitting.test(module, data(), verbose=False)
    assert scores["test/mad"] < scores["test/stale_mad"]
    fitting.save_checkpoint("simvp.ckpt")
    context = torch.rand(1, 9, 3, 32, 32)
    torch.testing.assert_close(load_predictor("simvp.ckpt").predict(context, 10), module(context, 10))
