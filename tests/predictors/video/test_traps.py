"""Ways to get a wrong prediction from these models with no exception."""

import json
import shutil

import pytest
import torch
from diffusers.pipelines.stable_video_diffusion.pipeline_stable_video_diffusion import _resize_with_antialiasing

from genpd import InputError
from genpd.predictors.recipe import Recipe
from genpd.predictors.video.clip import blurred_and_squashed, clip_input
from tests.predictors.video.tiny import FAMILIES, NAMES


@pytest.fixture
def calls(monkeypatch):
    """Record the arguments of each call of a method."""

    def watch(owner, method="forward"):
        seen, original = [], getattr(owner, method)

        def recording(*args, **kwargs):
            seen.append(dict(enumerate(args)) | kwargs)
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, method, recording)
        return seen

    return watch


def as_pixels(video):
    return video[0].transpose(0, 1) / 2 + 0.5


@pytest.mark.parametrize("name", NAMES)
def test_the_right_context_frames_reach_the_output(loaded, clip, name):
    baseline = loaded(name).predict(clip[None, :9])
    for index in (0, 4, 8):
        changed = clip[:9].clone()
        changed[index] = 1 - changed[index]
        is_used = index == 8 or name not in ("svd", "wan_i2v")
        assert torch.equal(loaded(name).predict(changed[None]), baseline) != is_used


@pytest.mark.parametrize(
    ("name", "context", "used"),
    [
        ("ltx_2b", 8, [0, *range(8)]),
        ("ltx_2b", 2, [0] * 8 + [1]),
        ("ltx_2b", 12, range(3, 12)),
        ("ltx_2b", 17, range(17)),
        ("wan_vace", 6, range(1, 6)),
        ("wan_vace", 8, [0, *range(8)]),
    ],
)
def test_other_context_lengths_change_only_the_old_end(loaded, clip, name, context, used):
    assert torch.equal(loaded(name).predict(clip[None, :context]), loaded(name).predict(clip[None, list(used)]))


@pytest.mark.parametrize("name", ["ltx_2b", "wan_i2v", "wan_vace"])
def test_a_short_horizon_is_the_start_of_the_next_legal_one(loaded, clip, name):
    assert torch.equal(loaded(name).predict(clip[None, :9], 7), loaded(name).predict(clip[None, :9], 8)[:, :7])


@pytest.mark.parametrize(("name", "horizon"), [("ltx_2b", 249), ("svd", 25), ("wan_i2v", 81), ("wan_vace", 73)])
def test_a_clip_longer_than_the_model_knows_is_refused_before_loading(build, clip, name, horizon):
    predictor = build(name)
    with pytest.raises(InputError, match="shorter horizon"):
        predictor.predict(clip[None, :9], horizon)
    assert not predictor.is_loaded


def test_ltx_ignores_a_checkpoints_scheduler(build, loaded, tiny, clip, tmp_path):
    path = shutil.copytree(tiny("ltx_2b"), tmp_path / "copy") / "scheduler/scheduler_config.json"
    harmful = {"shift": 3.0, "shift_terminal": 0.1, "stochastic_sampling": True, "use_dynamic_shifting": True}
    path.write_text(json.dumps(json.loads(path.read_text()) | harmful))
    predictor = build("ltx_2b", weights=str(tmp_path / "copy"))
    assert torch.equal(predictor.predict(clip[None, :9]), loaded("ltx_2b").predict(clip[None, :9]))


def test_ltx_gets_its_trained_timesteps_and_the_true_frame_rate(build, calls, clip):
    predictor = build("ltx_2b", steps=8).load("cpu")
    seen = calls(predictor.network)
    predictor.predict(clip[None, :9], fps=12.5)
    timesteps = torch.cat([call["timestep"] for call in seen])
    assert timesteps[:, -1].tolist() == pytest.approx([1000, 993.8, 987.5, 981.2, 975, 909.4, 725, 421.9], abs=0.1)
    assert not timesteps[:, :4].any()  # two latent frames of two tokens are known
    assert seen[0]["video_coords"][0, 0].unique().tolist() == pytest.approx([0, 1 / 12.5, 9 / 12.5])


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_everything(loaded, clip, name):
    state = torch.get_rng_state()
    first, other, again = (loaded(name).predict(clip[None, :9], seed=seed) for seed in (1, 2, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", NAMES)
def test_the_future_never_reaches_the_condition(loaded, clip, name):
    example, other = (loaded(name).encode(clip[:9], future, 15) for future in (clip[9:], 1 - clip[9:]))
    assert [key for key in example if not torch.equal(example[key], other[key])] == ["latents"]


def test_vace_is_given_grey_under_a_mask_that_is_white_on_the_future(build, calls, clip):
    predictor = build("wan_vace").load("cpu")
    encoded, seen = calls(predictor.vae, "encode"), calls(predictor.network)
    predictor.predict(clip[None, :9])
    masked, kept = (as_pixels(call[0]) for call in encoded)
    torch.testing.assert_close(kept[:9], clip[:9])
    torch.testing.assert_close(masked[9:], torch.full_like(clip[9:], 128 / 255))
    mask = seen[0]["control_hidden_states"][:, 32:]
    assert torch.equal(mask, torch.tensor([0.0, 0, 0, 1, 1]).view(5, 1, 1).expand(2, 64, 5, 4, 8))


def test_vace_control_follows_the_frames_size_and_its_blank_is_encoded_once(build, calls, clip):
    predictor = build("wan_vace", steps=1).load("cpu")
    encoded, seen = calls(predictor.vae, "encode"), calls(predictor.network)
    for context in (clip[:9], clip[1:10], clip[:9].mT, clip[:9, :, :16, :16]):
        assert predictor.predict(context[None]).shape[-2:] == context.shape[-2:]
        assert seen[-1]["control_hidden_states"].shape[2:] == seen[-1][0].shape[2:]
    assert len(encoded) == 2 + 1 + 2 + 2


@pytest.mark.parametrize("name", ["wan_i2v", "wan_vace"])
def test_wan_attends_to_all_512_prompt_tokens(build, calls, clip, name):
    stock_layers = build(name, recipe=Recipe(lora_rank=2)).load("cpu")
    seen = calls(stock_layers.network)
    stock_layers.predict(clip[None, :9])
    assert seen[0][2].shape[1] == 512
    shortened = build(name, dtype="bfloat16").load("cpu").network.blocks[0].attn2
    assert shortened.key.shape[2] < 128
    assert shortened.bias.float().exp().sum(-1).flatten().tolist() == pytest.approx([512, 512], rel=2e-3)


@pytest.mark.parametrize("name", ["wan_i2v", "svd"])
def test_clip_sees_the_whole_frame_at_its_true_brightness(loaded, calls, name):
    frame = torch.full((3, 32, 64), 0.6)
    frame[..., :8] = 1  # a centre crop would lose this edge
    seen = calls(loaded(name).image_encoder)
    loaded(name).predict(frame[None, None], 1)
    expected = clip_input(torch.tensor([1, 0.6]).expand(1, 3, 224, 2))
    torch.testing.assert_close(seen[0][0][..., [5, 200]], expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("shape", [(160, 256), (320, 512), (576, 1024)])
def test_svd_shrinks_large_frames_as_its_pipeline_does(shape):
    frame = torch.rand(1, 3, *shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(blurred_and_squashed(frame), _resize_with_antialiasing(frame, (224, 224)))


def test_svd_decodes_one_clip_whole_with_frame_t(loaded, calls, clip):
    seen = calls(loaded("svd").vae, "decode")
    loaded("svd").predict(clip[None, :9], 16)
    assert [(len(call[0]), call["num_frames"]) for call in seen] == [(17, 17)]


@pytest.mark.parametrize("name", FAMILIES)
def test_pixels_are_normalised_exactly_once(build, calls, name):
    predictor = build(name, steps=1, **({"context_noise": 0} if name == "svd" else {})).load("cpu")
    seen = calls(predictor.vae, "encode")
    predictor.predict(torch.full((1, 9, 3, 32, 32), 0.75))
    assert seen[-1][0].flatten()[0] == 0.5
    with pytest.raises(InputError, match=r"\[0, 1\]"):
        predictor.predict(torch.full((1, 9, 3, 32, 32), 191, dtype=torch.uint8))


def test_a_trainers_casts_and_moves_change_nothing(build, clip):
    predictor = build("wan_i2v", dtype="bfloat16").load("cpu")
    before = predictor.predict(clip[None, :9])
    torch.nn.ModuleList([predictor]).to(torch.bfloat16).to("meta")
    assert predictor.vae.dtype == torch.float32
    assert torch.equal(predictor.predict(clip[None, :9]), before)
    assert {name.split(".")[0] for name, _ in predictor.named_parameters()} >= {"denoiser", "vae", "image_encoder"}
