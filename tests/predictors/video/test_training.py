"""The training hooks, and the adapters that they leave."""

import pytest
import torch
from torch.utils.data import default_collate

from genpd import InputError
from genpd.predictors.recipe import Recipe
from tests.predictors.video.test_parity import stock_clip
from tests.predictors.video.tiny import FAMILIES, NAMES, tiny_pipeline

RECIPE = Recipe(lora_rank=2, lora_alpha=5)


def batch_of(predictor, clip):
    return default_collate([predictor.encode(frames[:9], frames[9:], 15) for frames in (clip, 1 - clip)])


def seeded_loss(predictor, batch):
    torch.manual_seed(0)
    return predictor.loss(batch)


def trainable(predictor):
    return {name: weight for name, weight in predictor.named_parameters() if weight.requires_grad}


@pytest.fixture
def adapted(build, tmp_path):
    """Write an adapter with random weights to `tmp_path`, and return its predictor."""

    def adapted(name):
        predictor = build(name, recipe=RECIPE).load("cpu")
        torch.manual_seed(0)
        for weight in trainable(predictor).values():
            torch.nn.init.normal_(weight, std=0.2)
        predictor.save_trained(tmp_path)
        return predictor

    return adapted


@pytest.mark.parametrize("name", NAMES)
def test_in_bfloat16_every_adapted_layer_learns_and_nothing_else(build, clip, name):
    with torch.inference_mode():
        predictor = build(name, recipe=RECIPE, dtype="bfloat16").load("cpu")
    seeded_loss(predictor, batch_of(predictor, clip)).backward()
    weights = trainable(predictor)
    assert all(key.startswith("denoiser.") and "lora_" in key for key in weights)
    assert all(weight.dtype == torch.float32 for weight in weights.values())
    assert all(weight.grad.abs().sum() > 0 for key, weight in weights.items() if "lora_B" in key)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradient_checkpointing_changes_no_gradient(build, clip, name):
    gradients = []
    for recompute in (False, True):
        torch.manual_seed(0)
        predictor = build(name, recipe=Recipe(lora_rank=2, gradient_checkpointing=recompute)).load("cpu")
        assert predictor.network.is_gradient_checkpointing == recompute
        seeded_loss(predictor, batch_of(predictor, clip)).backward()
        gradients.append([weight.grad for weight in trainable(predictor).values()])
    torch.testing.assert_close(*gradients)


def test_ltx_is_scored_on_the_future_alone(build, clip):
    predictor = build("ltx_2b", recipe=RECIPE).load("cpu")
    batch = batch_of(predictor, clip)
    torch.manual_seed(0)
    output, target, _ = predictor.regress(batch)
    torch.testing.assert_close(seeded_loss(predictor, batch), (output - target)[:, :, 2:].square().mean())


@pytest.mark.parametrize("name", NAMES)
def test_stock_diffusers_and_genpd_read_an_adapter_alike(adapted, build, loaded, clip, tmp_path, name):
    expected = adapted(name).predict(clip[None, :9])[0]
    assert (expected - loaded(name).predict(clip[None, :9])).abs().max() > 0.01
    merged = build(name, trained_folder=tmp_path).predict(clip[None, :9])[0]
    torch.testing.assert_close(merged, expected, rtol=0, atol=1e-4)
    if name != "svd":  # its pipeline has no LoRA support
        pipeline = tiny_pipeline(name)
        pipeline.load_lora_weights(tmp_path)
        quiet = {"decode_noise": 0} if "ltx" in name else {}
        expected = build(name, trained_folder=tmp_path, **quiet).predict(clip[None, :9])[0]
        torch.testing.assert_close(stock_clip(name, pipeline, clip[:9], steps=3)[-8:], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_an_adapter_fits_no_other_model(adapted, build, tmp_path, name):
    adapted(name)
    for other in set(NAMES) - {name}:
        with pytest.raises(InputError, match="adapter for another model"):
            build(other, trained_folder=tmp_path).load("cpu")


def test_training_every_weight_is_in_float32_and_reloads(build, clip, tmp_path):
    predictor = build("wan_i2v", recipe=Recipe(), dtype="auto").load("cpu")
    assert predictor.dtype == torch.float32
    seeded_loss(predictor, batch_of(predictor, clip)).backward()
    torch.optim.SGD(predictor.network.parameters(), lr=0.1).step()
    predictor.save_trained(tmp_path)
    reloaded = build("wan_i2v", trained_folder=tmp_path)
    torch.testing.assert_close(reloaded.predict(clip[None, :9]), predictor.predict(clip[None, :9]), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        (Recipe(lora_rank=2, horizon=5), {}, "`horizon` to 8"),
        (Recipe(from_scratch=True), {}, "from_scratch"),
        (RECIPE, {"quantize": "float8"}, "quantize"),
        (RECIPE, {"block_cache": 0.1}, "block_cache"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_loading(build, recipe, options, message):
    with pytest.raises(InputError, match=message):
        build("ltx_2b", recipe=recipe, **options).check_weights()
