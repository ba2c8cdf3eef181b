from typing import get_args

import pytest
import torch

from genpd.predictors.mcvd.samplers import SamplerName, make_sampler
from genpd.predictors.mcvd.schedule import SIGNAL, add_noise, remove_noise

MEAN, SPREAD = 0.3, 0.2


def ideal_network(noisy, label):
    """The best estimate of the noise when pixels are Gaussian."""
    signal = float(SIGNAL[label])
    return (1 - signal) ** 0.5 * (noisy - signal**0.5 * MEAN) / (signal * SPREAD**2 + 1 - signal)


def run(name, steps, final_denoise=False):
    generator, labels = torch.Generator().manual_seed(0), []

    def network(noisy, label):
        labels.append(label)
        return ideal_network(noisy, label)

    sample = make_sampler(name, steps, final_denoise)
    return sample(network, lambda: torch.randn(1, 15, 32, 32, generator=generator)), labels


@pytest.mark.parametrize("name", get_args(SamplerName))
def test_samples_have_the_distribution_that_the_network_knows(name):
    block, _ = run(name, 200)
    assert block.mean() == pytest.approx(MEAN, abs=0.01)
    assert block.std() == pytest.approx(SPREAD, rel=0.08)


@pytest.mark.parametrize("steps", [1, 2, 10, 1000])
@pytest.mark.parametrize("name", ["dpmpp", "dpmpp_sde"])
def test_a_solver_makes_one_pass_a_step_from_pure_noise(name, steps):
    block, labels = run(name, steps)
    assert len(labels) == steps
    assert labels[0] == 0
    assert labels == sorted(set(labels))
    assert block.mean() == pytest.approx(MEAN, abs=0.02)


def test_the_authors_labels():
    assert run("ddim", 5, final_denoise=True)[1] == [0, 200, 400, 600, 800, 4]
    assert run("ddpm", 3)[1] == [0, 333, 666, 999]


def test_the_final_pass_subtracts_its_estimate():
    block, _ = run("ddim", 10)
    expected = block - 0.3244 * ideal_network(block, 9)
    torch.testing.assert_close(run("ddim", 10, final_denoise=True)[0], expected, atol=3e-3, rtol=0)


def test_label_zero_is_noise_and_removal_undoes_adding():
    assert SIGNAL[[0, 999]].tolist() == pytest.approx([4.04e-5, 0.9999], rel=2e-3)
    clean, noise = torch.linspace(-2, 2, 64).view(1, 1, 8, 8), torch.linspace(1, -3, 64).view(1, 1, 8, 8)
    restored = remove_noise(add_noise(clean, noise, torch.tensor([600])), noise, 600)
    torch.testing.assert_close(restored, clean.clamp(-1, 1))
