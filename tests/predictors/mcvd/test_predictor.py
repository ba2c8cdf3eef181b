import numpy as np
import pytest
import torch

import genpd
from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.display.executors import VirtualExecutor
from genpd.predictors.mcvd import Mcvd
from tests.predictors.mcvd.tiny import save_tiny_checkpoint


@pytest.fixture
def predictor(checkpoint):
    return genpd.load_predictor("mcvd", weights=checkpoint, sampler="ddpm", steps=2, dtype="float32")


def test_without_weights_it_says_where_to_get_them_and_how_to_train():
    with pytest.raises(InputError, match=r"drive\.google\.com.*train\.py"):
        genpd.load_predictor("mcvd")


def test_its_sizes_are_known_before_loading(checkpoint):
    assert (Mcvd().native_size, Mcvd().size_multiple, Mcvd().context_frames) == (Size(128, 128), 16, 2)
    assert (Mcvd(str(checkpoint)).native_size, Mcvd(str(checkpoint)).size_multiple) == (Size(32, 32), 4)


def test_the_seed_and_the_last_two_frames_decide_the_result(predictor, clip):
    future = predictor.predict(clip, horizon=7)
    assert torch.equal(future, predictor.predict(clip[:, -2:], horizon=12)[:, :7])
    assert not torch.equal(future, predictor.predict(clip, horizon=7, seed=1))
    assert not torch.equal(future, predictor.predict(clip[:, :-1], horizon=7))


def test_each_block_continues_the_one_before(tmp_path, clip):
    weights, conditions = save_tiny_checkpoint(tmp_path, future_frames=1), []
    predictor = genpd.load_predictor("mcvd", weights=weights, steps=1, dtype="float32")
    predictor.network.register_forward_pre_hook(lambda _, inputs: conditions.append(inputs[2].frames[0]))
    future = predictor.predict(clip, horizon=6)
    for condition, past in zip(conditions, (clip[0, -2:], future[0, 3:5]), strict=True):
        torch.testing.assert_close(condition[:6], 2 * past.flatten(0, 1) - 1)
        assert condition[6:].shape == (3, 32, 32)
        assert not condition[6:].any()


def test_other_sizes_run_as_they_are_or_are_refused(predictor):
    assert predictor.predict(torch.full((1, 2, 3, 20, 64), 0.5), horizon=1).shape == (1, 1, 3, 20, 64)
    with pytest.raises(InputError, match="divisible by 4"):
        predictor.predict(torch.zeros(1, 2, 3, 30, 32))
    with pytest.raises(InputError, match="takes 2 to"):
        predictor.predict(torch.zeros(1, 1, 3, 32, 32))


@pytest.mark.parametrize(("is_native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_only_where_the_hardware_has_it(checkpoint, monkeypatch, is_native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_native})
    assert Mcvd(str(checkpoint), sampler="ddim").load("cpu").network.stem.weight.dtype == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "1 to 1000 steps"),
        ({"steps": 1001}, "1 to 1000 steps"),
        ({"sampler": "euler"}, "sampler"),
        ({"final_denoise": True}, "belongs to ddpm and ddim"),
        ({"mask_past": 1.0}, "would not learn to predict"),
        ({"channels": 64}, "has channels 8, not 64"),
    ],
)
def test_bad_options(checkpoint, options, message):
    with pytest.raises(InputError, match=message):
        genpd.load_predictor("mcvd", weights=checkpoint, **options)


def test_a_display_asks_for_whole_blocks(predictor):
    passes = []
    predictor.network.register_forward_pre_hook(lambda *_: passes.append(1))
    executor = VirtualExecutor(lambda *_: 0.0)
    display = genpd.PredictiveDisplay(predictor, fps=10, max_age_ms=2000, executor=executor)
    for t_s in (0, 0.1):
        display.push(np.zeros((32, 32, 3), np.uint8), t_s)
    display.wait()
    assert len(passes) == predictor.steps * 20 / predictor.architecture.block_frames
