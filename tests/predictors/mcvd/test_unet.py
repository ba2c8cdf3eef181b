import pytest
import torch

from genpd.core.errors import InputError
from genpd.predictors.mcvd import Architecture, Mcvd
from genpd.predictors.mcvd.norms import Conditioning, group_count
from genpd.predictors.mcvd.unet import UNet
from tests.predictors.mcvd.reference import Reference
from tests.predictors.mcvd.tiny import SIDE, named_uniform, named_weight, save_tiny_checkpoint, tiny_config

NOISY, FRAMES = named_uniform("x", (3, 15, SIDE, SIDE)).float(), named_uniform("c", (3, 6, SIDE, SIDE)).float()
LABELS = torch.tensor([0, 417, 999])


def load(folder, spade, dtype="float32"):
    return Mcvd(str(save_tiny_checkpoint(folder, spade)), sampler="ddim", dtype=dtype).load("cpu")


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("spade", [False, True])
def test_matches_the_plain_reference(tmp_path, spade, batch):
    noisy, labels, frames = NOISY[-batch:], LABELS[-batch:], FRAMES[-batch:]
    expected = Reference(tiny_config(spade), named_weight)(noisy, labels, frames)
    with torch.no_grad():
        found = load(tmp_path, spade).network(noisy, labels, Conditioning(frames))
    assert expected.std() > 0.1
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("spade", [False, True])
def test_bfloat16_stays_within_three_percent(tmp_path, spade):
    expected = Reference(tiny_config(spade), named_weight)(NOISY, LABELS, FRAMES)
    predictor = load(tmp_path, spade, "bfloat16")
    found = predictor.network(predictor.as_input(NOISY), LABELS, Conditioning(predictor.as_input(FRAMES)))
    assert found.dtype == torch.bfloat16
    assert (found - expected).norm() / expected.norm() < 0.03


def test_spade_maps_are_made_once_a_block(tmp_path, clip):
    predictor, calls = load(tmp_path, spade=True), []
    predictor.network.head_norm.to_gain.register_forward_hook(lambda *_: calls.append(1))
    predictor.predict(clip, horizon=10)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("architecture", "parameters"),
    [(Architecture(), 262_133_775), (Architecture(channels=256, head_channels=256, spade_channels=128), 579_159_695)],
)
def test_the_released_networks_have_their_published_size(architecture, parameters):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in UNet(architecture).parameters()) == parameters


def test_group_counts():
    assert [group_count(channels) for channels in (4, 24, 40, 192, 1344, 200)] == [1, 6, 10, 32, 32, 25]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"channels": 33}, "even"),
        ({"channels": 10**9}, "channels must be whole"),
        ({"multipliers": ()}, "number of multipliers"),
        ({"attention_levels": (5,)}, "attention_levels"),
        ({"image_size": 100}, "divisible by 16"),
        ({"head_channels": 100}, "heads of 100"),
    ],
)
def test_impossible_architectures_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Architecture(**fields)
