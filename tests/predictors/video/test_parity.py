"""Each predictor against a plain call of its stock pipeline, with the same seed."""

import functools

import pytest
import torch
from diffusers import DiffusionPipeline

from benchmarks import video_models_stock
from genpd import History
from genpd.predictors.recipe import Recipe
from tests.predictors.video.tiny import NAMES, tiny_pipeline

TOLERANCE = 1e-4  # a fortieth of an 8-bit level
pipeline = functools.cache(tiny_pipeline)


def stock_clip(name, *args, **changes):
    """genpd mixes LTX's decode noise in where Lightricks does, and diffusers does not, so both go without."""
    return video_models_stock.stock_clip(name, *args, **{"decode_noise_scale": 0} if "ltx" in name else {}, **changes)


@pytest.fixture(scope="module")
def build(build):
    return lambda name, **options: build(name, **{"decode_noise": 0} if "ltx" in name else {}, **options)


@pytest.fixture(scope="module")
def loaded(build):
    return functools.cache(lambda name: build(name).load("cpu"))


def assert_same(ours, stock):
    assert stock.std() > 0.02  # a flat picture would match anything
    torch.testing.assert_close(ours, stock.float(), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("name", NAMES)
def test_future_and_returned_context_equal_the_stock_pipeline(loaded, clip, name):
    history = History.evenly_spaced(clip[:9], fps=15, horizon=8, seed=5)
    with torch.no_grad():
        forecast = loaded(name).forecast(history)
    stock = stock_clip(name, pipeline(name), clip[:9], steps=3, seed=5)
    assert len(stock) == (9 if name in ("svd", "wan_i2v") else 17)
    assert_same(forecast.render(history.future_times_s), stock[-8:])
    assert_same(forecast.returned_context, stock[:-8])


@pytest.mark.parametrize(("name", "steps"), [("ltx_2b", 8), ("ltx_13b", 30), ("svd", 25), ("wan_vace", 50)])
def test_equal_at_the_reference_step_count(build, clip, name, steps):
    context = clip[:9, :, :, :32]
    ours = build(name, steps=steps).predict(context[None])[0]
    assert_same(ours, stock_clip(name, pipeline(name), context, steps=steps)[-8:])


@pytest.mark.parametrize(
    ("name", "options", "stock_options"),
    [
        ("ltx_13b", {"guidance": 1}, {"guidance_scale": 1}),
        ("ltx_2b", {"context_noise": 0}, {"image_cond_noise_scale": 0}),
        ("ltx_2b", {"guidance": 3, "negative_prompt": "fog"}, {"guidance_scale": 3, "negative_prompt": "fog"}),
        ("svd", {"guidance": 1, "motion_bucket": 9}, {"max_guidance_scale": 1, "motion_bucket_id": 9}),
        ("wan_i2v", {"guidance": 1}, {"guidance_scale": 1}),
        ("wan_i2v", {"prompt": "x" * 510}, {"prompt": "x" * 510}),  # leaves no padding
        ("wan_vace", {"prompt": "a &amp;  b", "negative_prompt": "fog"}, {"prompt": "a & b", "negative_prompt": "fog"}),
    ],
)
def test_equal_with_other_options(build, loaded, clip, name, options, stock_options):
    ours = build(name, **options).predict(clip[None, :9])[0]
    assert_same(ours, stock_clip(name, pipeline(name), clip[:9], steps=3, **stock_options)[-8:])
    assert (ours - loaded(name).predict(clip[None, :9])).abs().max() > 5 * TOLERANCE


@pytest.mark.parametrize("name", ["ltx_2b", "wan_vace"])
def test_last_frame_only_equals_a_stock_call_with_one_frame(build, clip, name):
    ours = build(name, last_frame_only=True).predict(clip[None, :9])[0]
    assert_same(ours, stock_clip(name, pipeline(name), clip[8:9], steps=3)[1:])


@pytest.mark.parametrize("name", NAMES)
def test_validation_during_training_samples_the_same_frames(build, loaded, clip, name):
    in_training = build(name, recipe=Recipe(lora_rank=2))
    assert_same(in_training.predict(clip[None, :9]), loaded(name).predict(clip[None, :9]))


@pytest.mark.parametrize("name", ["ltx_2b", "wan_i2v", "wan_vace"])
def test_in_bfloat16_the_difference_is_of_the_size_of_stocks_own_rounding(build, tiny, clip, name):
    dtypes = {"default": torch.bfloat16}
    if name != "ltx_2b":
        dtypes |= {"vae": torch.float32, "image_encoder": torch.float32}
    stock = stock_clip(name, DiffusionPipeline.from_pretrained(tiny(name), dtype=dtypes), clip[:9], steps=3)[-8:]
    predictor = build(name, dtype="auto")
    rounding = (stock - stock_clip(name, pipeline(name), clip[:9], steps=3)[-8:]).abs().mean()
    assert (predictor.predict(clip[None, :9])[0] - stock).abs().mean() < min(2 * rounding, 0.01)
    assert predictor.provenance["dtype"] == "bfloat16"


def test_ltx_mixes_its_decode_noise_into_normalised_latents(loaded, monkeypatch):
    predictor, decoded = loaded("ltx_2b"), []
    vae, decode = predictor.vae, predictor.vae.decode
    monkeypatch.setattr(predictor, "decode_noise", 0.25)
    monkeypatch.setattr(vae, "decode", lambda latents, timestep: decoded.append(latents) or decode(latents, timestep))
    latents = torch.ones(1, 8, 1, 1, 1)
    predictor.to_frames(latents, torch.Generator().manual_seed(1))
    mixed = 0.75 * latents + 0.25 * torch.randn(latents.shape, generator=torch.Generator().manual_seed(1))
    torch.testing.assert_close(decoded[0].flatten(), mixed.flatten() * vae.latents_std + vae.latents_mean)
