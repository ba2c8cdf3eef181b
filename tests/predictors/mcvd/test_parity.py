"""Against outputs of the authors' own code."""

import shutil

import numpy as np
import pytest
import torch
import yaml

from genpd.predictors.mcvd import Architecture, Mcvd
from genpd.predictors.mcvd.authors_checkpoint import authors_keys, load_authors_weights
from genpd.predictors.mcvd.authors_config import read_architecture
from genpd.predictors.mcvd.norms import Conditioning
from genpd.predictors.mcvd.samplers import make_sampler
from genpd.predictors.mcvd.schedule import SIGNAL
from genpd.predictors.mcvd.unet import UNet
from tests.predictors.mcvd.reference import Reference
from tests.predictors.mcvd.tiny import named_uniform, named_weight

PASS_TOLERANCE, SAMPLE_TOLERANCE, FULL_SIZE_TOLERANCE = 2e-5, 5e-4, 1e-4


@pytest.fixture(params=["concat", "spade"])
def variant(request):
    return request.param


@pytest.fixture
def golden(test_data, variant):
    return {name: torch.from_numpy(array) for name, array in np.load(test_data / f"mcvd/tiny_{variant}.npz").items()}


@pytest.fixture
def network(test_data, variant, tmp_path):
    shutil.copy(test_data / f"mcvd/tiny_{variant}.pt", tmp_path)
    shutil.copy(test_data / f"mcvd/tiny_{variant}.yml", tmp_path / "config.yml")
    return Mcvd(str(tmp_path), sampler="ddim", dtype="float32").load("cpu").network


def assert_within(found, expected, tolerance):
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


def test_one_pass(network, golden):
    for frames, name in ((golden["cond"], "out_ema"), (0 * golden["cond"], "out_ema_zero_cond")):
        assert_within(network(golden["x"], golden["t"], Conditioning(frames)), golden[name], PASS_TOLERANCE)
    assert_within(SIGNAL, golden["alphas"], 1e-7)


def test_the_reference_that_other_tests_rely_on(test_data, variant, golden):
    config = yaml.safe_load((test_data / f"mcvd/tiny_{variant}.yml").read_text())
    averaged = torch.load(test_data / f"mcvd/tiny_{variant}.pt", weights_only=True)[4]
    found = Reference(config, lambda key, shape: averaged[key])(golden["x"], golden["t"], golden["cond"])
    assert_within(found, golden["out_ema"], PASS_TOLERANCE)


@pytest.mark.parametrize("final_denoise", [False, True])
@pytest.mark.parametrize("name", ["ddim", "ddpm"])
def test_samples(network, golden, name, final_denoise):
    condition, draws = Conditioning(golden["cond"][:1]), iter([golden["x"][:1], *[golden["ddpm_noise"]] * 4])
    sample = make_sampler(name, 5, final_denoise)
    with torch.no_grad():
        block = sample(lambda noisy, label: network(noisy, torch.tensor([label]), condition), lambda: next(draws))
    unpolished = golden["ddim_steps"][-1] if name == "ddim" else golden["ddpm_no_denoise"]
    assert_within(block, golden[f"{name}_final"] if final_denoise else unpolished, SAMPLE_TOLERANCE)


def full_size_shapes(test_data, variant):
    rows = (line.split("\t") for line in (test_data / f"mcvd/cityscapes_{variant}_keys.tsv").read_text().splitlines())
    return {key: tuple(map(int, shape.split("x"))) for key, shape in rows if "all_modules" in key}


def test_every_full_size_key_and_shape(test_data, variant):
    with torch.device("meta"):
        network = UNet(read_architecture(test_data / f"mcvd/cityscapes_{variant}.yml"))
    keys = authors_keys(network)
    shapes = {keys[name]: tuple(parameter.shape) for name, parameter in network.named_parameters()}
    assert shapes == full_size_shapes(test_data, variant)


def test_one_full_size_pass(test_data):
    config = test_data / "mcvd/cityscapes_concat.yml"
    assert read_architecture(config) == Architecture()
    with torch.device("meta"):
        network = UNet(Architecture())
    state = {key: named_weight(key, shape) for key, shape in full_size_shapes(test_data, "concat").items()}
    load_authors_weights(network.to_empty(device="cpu"), state, config)
    golden = np.load(test_data / "mcvd/cityscapes_concat_forward.npz")
    noisy, frames = named_uniform("x", (1, 15, 128, 128)).float(), named_uniform("cond", (1, 6, 128, 128)).float()
    with torch.no_grad():
        found = network(noisy, torch.from_numpy(golden["t"]), Conditioning(frames))
    assert_within(found[..., ::4, ::4], torch.from_numpy(golden["out_every_4th"]), FULL_SIZE_TOLERANCE)
