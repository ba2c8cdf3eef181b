import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

from genpd.core.errors import InputError
from genpd.predictors.lora import add_adapter, load_adapter, save_adapter
from genpd.predictors.recipe import Recipe
from genpd.predictors.trained import Saved

RECIPE = Recipe(lora_rank=2, lora_alpha=6)
TARGETS = ("conv", "linear")


class Network(nn.Module):
    def __init__(self, width=8, depth=2):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(3, width, 3)
        self.blocks = nn.ModuleList(nn.ModuleDict({"linear": nn.Linear(width, width)}) for _ in range(depth))

    def forward(self, image):
        features = self.conv(image).movedim(1, -1)
        for block in self.blocks:
            features = block["linear"](features).tanh()
        return features


class Lookalike(Network):
    pass


@pytest.fixture
def image():
    return torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def trained(tmp_path):
    network = Network()
    add_adapter(network, RECIPE, TARGETS)
    for weight in network.parameters():
        if weight.requires_grad:
            nn.init.normal_(weight, std=0.2)
    save_adapter(network, tmp_path / "adapter.safetensors", "unet")
    return network, tmp_path / "adapter.safetensors"


def test_a_fresh_adapter_changes_nothing_and_trains_alone_in_float32(image):
    network = Network().bfloat16()
    before = network(image.bfloat16())
    add_adapter(network, RECIPE, TARGETS)
    assert torch.equal(network(image.bfloat16()), before)
    trainable = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    assert len(trainable) == 6
    assert all("lora_" in name and weight.dtype == torch.float32 for name, weight in trainable.items())


def test_the_file_holds_only_the_adapter_with_rank_and_alpha(trained):
    with safe_open(trained[1], "pt") as file:
        keys, settings = file.keys(), json.loads(file.metadata()["lora_adapter_metadata"])
    layers = ("conv", "blocks.0.linear", "blocks.1.linear")
    assert set(keys) == {f"unet.{layer}.lora_{half}.weight" for layer in layers for half in "AB"}
    assert (settings["unet.r"], settings["unet.lora_alpha"]) == (2, 6)


def test_a_trainable_reload_is_exact(trained, image):
    network = Network()
    load_adapter(network, Saved.read(trained[1]), "unet", trainable=True)
    assert torch.equal(network(image), trained[0](image))
    assert sum(weight.requires_grad for weight in network.parameters()) == 6


def test_a_merged_reload_leaves_plain_layers(trained, image):
    network = Network()
    load_adapter(network, Saved.read(trained[1]), "unet", trainable=False)
    torch.testing.assert_close(network(image), trained[0](image))
    assert not torch.allclose(network(image), Network()(image), atol=0.01)
    assert network.state_dict().keys() == Network().state_dict().keys()


@pytest.mark.parametrize(
    ("build", "prefix"),
    [
        (lambda: Network(width=4), "unet"),
        (lambda: Network(depth=3), "unet"),
        (lambda: Network(depth=1), "unet"),
        (Lookalike, "unet"),
        (Network, "transformer"),
    ],
)
def test_an_adapter_for_another_model_is_refused(trained, build, prefix):
    with pytest.raises(InputError, match="another model"):
        load_adapter(build(), Saved.read(trained[1]), prefix, trainable=False)


def test_missing_damaged_and_unlabelled_files_are_refused(tmp_path):
    (tmp_path / "damaged").write_bytes(b"not safetensors")
    save_file({"unet.conv.lora_A.weight": torch.zeros(1)}, tmp_path / "unlabelled")
    for name in ("missing", "damaged", "unlabelled"):
        with pytest.raises(InputError, match=rf"{name}.*train\.py"):
            load_adapter(Network(), Saved.read(tmp_path / name), "unet", trainable=False)


@pytest.mark.parametrize(("chosen", "default"), [(None, ()), (["linear", "typo"], TARGETS), (["blocks"], TARGETS)])
def test_targets_must_name_layers_that_take_a_lora(chosen, default):
    with pytest.raises(InputError, match="lora_targets"):
        add_adapter(Network(), Recipe(lora_rank=2, lora_targets=chosen), default)
