import functools

import pytest
import torch

from genpd.registry import find_model


@pytest.fixture(scope="session")
def tiny(tiny_weights):
    """The folder of a preset's tiny pipeline, written on first use."""
    return tiny_weights


@pytest.fixture(scope="session")
def build(tiny):
    """A preset on its tiny pipeline, in float32 with three steps, not yet loaded."""

    def build(name, recipe=None, trained_folder=None, **options):
        defaults = {"weights": str(tiny(name)), "dtype": "float32", "steps": 3}
        predictor = find_model(name).with_options(defaults | options).build()
        predictor.recipe, predictor.trained_folder = recipe, trained_folder
        return predictor

    return build


@pytest.fixture(scope="session")
def loaded(build):
    """A loaded predictor that tests share, and so must leave as they found it."""
    return functools.cache(lambda name, **options: build(name, **options).load("cpu"))


@pytest.fixture(scope="session")
def clip():
    """17 different frames of 64x32, with values that 8 bits hold exactly."""
    coarse = torch.rand(17, 3, 4, 8, generator=torch.Generator().manual_seed(0))
    return (torch.nn.functional.interpolate(coarse, scale_factor=8, mode="bilinear") * 255).round() / 255
