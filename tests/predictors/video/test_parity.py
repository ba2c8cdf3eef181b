"""Each predictor against a plain call of its stock pipeline, with the same seed."""

import functools

import pytest
import torch

from genpd import History
from tests.predictors.video.stock import stock_clip
from tests.predictors.video.tiny import NAMES, tiny_pipeline

pipeline = functools.cache(tiny_pipeline)


def assert_same(ours, stock, tolerance=2e-4):
    assert stock.std() > 0.02  # a flat picture would match anything
    torch.testing.assert_close(ours, stock.float(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_future_and_returned_context_equal_the_stock_pipeline(loaded, clip, name):
    history = History.evenly_spaced(clip[:9], fps=15, horizon=8, seed=5)
    with torch.no_grad():
        forecast = loaded(name).forecast(history)
    stock = stock_clip(name, pipeline(name), clip[:9], seed=5)
    assert len(stock) == (9 if name in ("svd", "wan_i2v") else 17)
    assert_same(forecast.render(history.future_times_s), stock[-8:])
    assert_same(forecast.returned_context, stock[:-8])
