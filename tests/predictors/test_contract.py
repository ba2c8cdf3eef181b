"""What every predictor promises."""

import pytest
import torch

import genpd
from genpd.core.presets import preset_names
from genpd.predictors import History
from tests.footage import moving_frames

USER_CLASS = "tests.models.Linear"
PRESETS = [name for name in preset_names("model") if name != "mcvd_small"]  # a recipe, with no weights of its shape
WITHOUT_WEIGHTS = ("persistence", "flow", "warpnet", USER_CLASS)


def clip(count, size=(64, 32), **settings):
    return torch.stack([genpd.Frame(image, 0).tensor for image in moving_frames(count, size, **settings)])[None]


@pytest.fixture(scope="module", params=[*PRESETS, USER_CLASS])
def predictor(request, tiny_weights):
    name = request.param
    if name.startswith(WITHOUT_WEIGHTS):
        return genpd.load_predictor(name)
    return genpd.load_predictor(name, weights=tiny_weights(name), steps=2)


def test_returns_the_horizon_as_float_rgb_and_leaves_the_context_alone(predictor):
    context = clip(9)
    future = predictor.predict(context, 5)
    assert (future.shape, future.dtype, future.requires_grad) == ((1, 5, 3, 32, 64), torch.float32, False)
    assert 0 <= future.min() <= future.max() <= 1
    assert torch.equal(context, clip(9))


def test_a_clip_depends_on_its_seed_and_on_nothing_else(predictor):
    first, second = clip(9), clip(9, seed=1)
    alone = predictor.predict(second, 8, seed=3)
    torch.manual_seed(99)
    assert torch.equal(predictor.predict(torch.cat([first, second]), 8, seed=3)[1:], alone)
    assert torch.equal(predictor.predict(second, 8, seed=4), alone) != predictor.slow


def test_predict_is_the_forecast_at_the_next_times_of_the_grid(predictor):
    context = clip(9)
    with torch.no_grad():
        forecast = predictor.forecast(History.evenly_spaced(context[0], fps=10, horizon=8))
    drawn = torch.stack([forecast.at(0.8 + step / 10).tensor for step in range(1, 9)])
    assert torch.allclose(predictor.predict(context, 8, fps=10)[0], drawn, atol=1.01 / 255)


@pytest.mark.parametrize(
    "context", [clip(9)[0], clip(9) * 255, (clip(9) * 255).byte(), clip(9) * torch.nan, clip(9).numpy(), clip(9)[:0]]
)
def test_a_malformed_context_is_refused(predictor, context):
    with pytest.raises(genpd.InputError, match="context must be"):
        predictor.predict(context, 8)


@pytest.mark.parametrize("horizon", [0, 10**6])
def test_a_horizon_past_the_limits_is_refused(predictor, horizon):
    with pytest.raises(genpd.InputError, match="horizon"):
        predictor.predict(clip(9), horizon)


# Random weights depict no time. The generative models' indices are proved with oracles, beside their other tests.
@pytest.mark.parametrize("name", ["flow", "warpnet"])
def test_output_k_is_frame_t_plus_k_for_motion(name):
    frames = clip(18, (256, 160), px_per_frame=3)
    future = genpd.load_predictor(name).predict(frames[:, :9], 4)[0]
    errors = (future[:, None] - frames[0])[..., :200].abs().mean((2, 3, 4))
    assert errors.argmin(1).tolist() == [9, 10, 11, 12]


def test_output_k_is_frame_t_plus_k_for_a_grid():
    ramp = (torch.arange(17) / 20).view(1, 17, 1, 1, 1).expand(1, 17, 3, 16, 16)
    assert torch.allclose(genpd.load_predictor(USER_CLASS).predict(ramp[:, :9], 8), ramp[:, 9:], atol=1e-5)


def test_persistence_is_exactly_the_last_frame():
    context = torch.rand(2, 3, 3, 16, 16)
    assert torch.equal(genpd.load_predictor("persistence").predict(context, 4), context[:, -1:].repeat(1, 4, 1, 1, 1))
