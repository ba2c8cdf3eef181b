import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import genpd
from genpd.predictors import Frame, History
from genpd.predictors.motion import objective
from genpd.predictors.motion.augment import mistime, roughen
from genpd.predictors.motion.canvas import draw_differentiably
from genpd.predictors.motion.muon import Muon
from genpd.predictors.motion.transport import follow, splat
from genpd.predictors.motion.warpnet import SHIPPED_WEIGHTS, WarpNet
from genpd.predictors.recipe import Recipe
from genpd.scenes import StreetScene
from genpd.size import Size
from tests.footage import distance, moving_frames


@pytest.fixture(scope="module")
def warpnet():
    return genpd.load_predictor("warpnet", device="cpu")


def street(seed, size=(256, 160)):
    scene = StreetScene(seed)
    return torch.stack([Frame(scene.render(2 + index / 15, size), 0).tensor for index in range(17)])


def test_the_shipped_weights_are_small_and_have_seen_no_evaluation_scene(warpnet):
    assert SHIPPED_WEIGHTS.stat().st_size < 5e6
    assert min(int(name.split(":")[1]) for name in warpnet.trained_on if name.startswith("scene:")) >= 1000


def test_the_shipped_weights_beat_flow_on_unseen_scenes(warpnet):
    clips = torch.stack([street(seed) for seed in range(6)])
    ours, flows = (
        distance(model.predict(clips[:, :9]), clips[:, 9:]) for model in (warpnet, genpd.load_predictor("flow"))
    )
    assert ours < 0.93 * flows


def test_training_draws_what_the_display_draws(warpnet):
    frames = street(3)
    forecast = warpnet.forecast(History.evenly_spaced(frames[:9], 15, 8))
    strokes = warpnet.network.paint(forecast.plan, torch.tensor([[5.0]]), warpnet.fading)
    trained = draw_differentiably(frames[8:9], strokes)
    assert 255 * distance(trained, forecast.render([13 / 15])) < 0.6


def test_weights_that_give_nan_raise_instead_of_drawing():
    broken = genpd.load_predictor("warpnet", device="cpu")
    broken.network.mixes.bias.fill_(torch.nan)
    with pytest.raises(genpd.errors.PredictionError, match="NaN"):
        broken.predict(street(3)[None, :9])


def test_training_from_scratch_lowers_the_loss_and_reaches_every_weight():
    torch.manual_seed(0)
    model = WarpNet(augment=0.5)
    model.recipe = Recipe(from_scratch=True, lr=1e-3)
    model.load("cpu")
    clips = [street(3), street(4), street(4)[:1].expand(17, -1, -1, -1)]  # the last one is still
    batch = default_collate([model.encode(clip[:9], clip[9:11], 15) for clip in clips])
    optimizer = model.make_optimizer(list(model.parameters()), model.recipe)
    losses = []
    for _ in range(25):
        optimizer.zero_grad()
        losses.append(model.loss(batch))
        losses[-1].backward()
        optimizer.step()
    assert sum(losses[-4:]) < 0.95 * sum(losses[:4])
    unreached = [name for name, weight in model.network.named_parameters() if not weight.grad.abs().sum() > 0]
    assert unreached == ["shake.filter.4.bias"]  # the filter's symmetry cancels it


def test_mirroring_an_example_is_like_encoding_the_mirrored_clip():
    clip = np.stack(moving_frames(12, (256, 160), 3))[..., 0]
    plain, mirrored = (
        default_collate([objective.make_example(frames[:9], np.arange(9) / 15, frames[9:], 15)])
        for frames in (clip, clip[..., ::-1].copy())
    )
    for name, value in objective._mirrored(plain).items():
        assert distance(value, mirrored[name]) < 0.15, name


def test_less_fading_is_sharper():
    frames = street(3, (288, 192))
    jolts = np.random.default_rng(0).integers(0, 12, (9, 2))  # what cannot be foreseen is what fades
    context = torch.stack([frames[i, :, y : y + 160, x : x + 256] for i, (x, y) in enumerate(jolts)])[None]
    futures = (genpd.load_predictor("warpnet", fading=fading).predict(context) for fading in (0, 1))
    sharp, faded = (future.diff().abs().mean() for future in futures)
    assert sharp > 1.02 * faded


@pytest.mark.parametrize("option", ["fading", "augment"])
def test_shares_are_checked(option):
    with pytest.raises(genpd.InputError, match=option):
        genpd.load_predictor("warpnet", **{option: 2})


def test_augmentation_is_seeded_and_keeps_the_form():
    clip, size = np.stack(moving_frames(5, (96, 60)))[..., 0], Size(64, 40)
    for seed in range(30):
        first, second = (roughen(clip, size, np.random.default_rng(seed)) for _ in range(2))
        np.testing.assert_array_equal(first, second)
        assert (first.shape, first.dtype) == ((5, 40, 64), np.uint8)
        assert (np.diff(mistime(np.arange(9) / 15, np.random.default_rng(seed))) > 0).all()


def test_following_a_field_integrates_its_change():
    field = torch.tensor([1.0, 0.0, 0.5, -1.0])[None, :, None, None].expand(1, 4, 6, 8)
    flow = follow(field, torch.full((1, 1, 1, 1), 2.0))
    torch.testing.assert_close(flow[0, :, 3, 3], torch.tensor([3.0, -2.0]))


def test_splatting_shares_a_value_between_neighbours_and_loses_what_leaves():
    values = torch.zeros(1, 1, 3, 4)
    values[0, 0, 0, 0] = values[0, 0, 2, 3] = 1
    arrived = splat(values, torch.tensor([1.25, 1.0])[None, :, None, None].expand(1, 2, 3, 4))
    assert arrived[0, 0].tolist() == [[0, 0, 0, 0], [0, 0.75, 0.25, 0], [0, 0, 0, 0]]


def test_muon_matches_torch_on_a_matrix_and_adamw_on_a_bias():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(48, 32), torch.nn.Linear(48, 32)
    theirs.load_state_dict(ours.state_dict())
    optimizers = [
        Muon(ours.parameters(), 0.01, 0.1),
        torch.optim.Muon([theirs.weight], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs.bias], 0.01, weight_decay=0.1),
    ]
    for _ in range(3):
        for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = reference.grad = torch.randn_like(mine)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.bias, theirs.bias)
    torch.testing.assert_close(ours.weight, theirs.weight, atol=5e-4, rtol=0)  # torch's runs in bfloat16
