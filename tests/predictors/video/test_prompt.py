import gc
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from genpd import InputError
from genpd.predictors.pretrained.checkpoint import Checkpoint


@pytest.fixture
def loads(monkeypatch, tmp_path):
    """The parts that get loaded, in order, starting from an empty prompt cache."""
    names, load = [], Checkpoint.load
    monkeypatch.setenv("GENPD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Checkpoint, "load", lambda self, name: names.append(name) or load(self, name))
    return names


def test_the_text_encoder_runs_once_for_each_prompt_and_type(build, loads):
    first, again = build("ltx_2b").load("cpu"), build("ltx_2b").load("cpu")
    assert loads.count("text_encoder") == 1
    assert torch.equal(first.text, again.text)
    for options in ({"prompt": "Rain."}, {"negative_prompt": "Rain."}, {"dtype": "bfloat16"}):
        build("ltx_2b", **options).load("cpu")
    assert loads.count("text_encoder") == 4


def test_the_text_encoder_is_gone_before_the_denoiser_loads(build, loads, monkeypatch):
    def encoders():
        return sum(type(thing) is transformers.UMT5EncoderModel for thing in gc.get_objects())

    predictor, load, alive = build("wan_vace"), Checkpoint.load, {}
    gc.collect()
    before = encoders()
    monkeypatch.setattr(Checkpoint, "load", lambda self, name: (alive.update({name: encoders()}), load(self, name))[1])
    predictor.load("cpu")
    assert loads.index("text_encoder") < loads.index("transformer")
    assert alive["transformer"] == before


def test_a_changed_text_encoder_is_noticed(build, tiny, loads, tmp_path):
    folder = shutil.copytree(tiny("wan_vace"), tmp_path / "weights")
    before = build("wan_vace", weights=str(folder)).load("cpu").text
    weights = load_file(path := folder / "text_encoder/model.safetensors")
    save_file({key: -value if key == "shared.weight" else value.clone() for key, value in weights.items()}, path)
    assert not torch.allclose(build("wan_vace", weights=str(folder)).load("cpu").text, before)


def test_a_damaged_or_unwritable_cache_only_costs_time(build, loads, tmp_path, monkeypatch, caplog):
    expected = build("ltx_2b").load("cpu").text.clone()
    (cached,) = tmp_path.glob("cache/prompts/*")
    cached.write_bytes(b"damaged")
    assert torch.equal(build("ltx_2b").load("cpu").text, expected)
    monkeypatch.setenv("GENPD_CACHE", str(cached))  # a file, so no folder can be made in it
    assert torch.equal(build("ltx_2b").load("cpu").text, expected)
    assert "GENPD_CACHE" in caplog.text


def test_a_prompt_too_long_is_refused_not_cut(build):
    with pytest.raises(InputError, match="reads 256"):
        build("ltx_2b", prompt="x" * 300).load("cpu")
