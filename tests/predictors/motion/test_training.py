"""warpnet's examples, loss and optimiser."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from genpd.core.size import Size
from genpd.predictors import History
from genpd.predictors.motion import examples
from genpd.predictors.motion.augment import augment_clip, jitter_intervals
from genpd.predictors.motion.cues import past_of
from genpd.predictors.motion.distortion import distortion, edge_directions
from genpd.predictors.motion.examples import choose_moments, make_example, mirrored
from genpd.predictors.motion.muon import Muon
from genpd.predictors.motion.track import MAX_PAIRS, find_track
from genpd.predictors.motion.warpnet import WarpNet
from genpd.predictors.recipe import Recipe
from tests.footage import distance, moving_frames
from tests.predictors.motion.test_warpnet import street


def grey_clip(count, speed=3):
    return np.stack(moving_frames(count, (256, 160), speed))[..., 0].copy()


def moments_of(clip, context, copies=1):
    torch.manual_seed(0)
    return choose_moments(default_collate([make_example(clip, np.ones(context - 1))] * copies))


@pytest.mark.parametrize("symmetry", [0, 0.4])
def test_training_from_scratch_lowers_the_loss_and_reaches_every_weight(symmetry):
    torch.manual_seed(0)
    model = WarpNet(augment=0.5, symmetry=symmetry)
    model.recipe = Recipe(from_scratch=True, lr=2e-3)
    model.load("cpu")
    clips = [street(3), street(4), street(4)[:1].expand(17, -1, -1, -1)]  # the last one is still
    batch = default_collate([model.encode(clip[:9], clip[9:11], 15) for clip in clips])
    optimizer = model.make_optimizer(list(model.parameters()), model.recipe)
    losses = []
    for _ in range(12):
        torch.manual_seed(1)  # the same moments each time
        optimizer.zero_grad()
        losses.append(model.loss(batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.98 * losses[0]
    assert all(weight.grad.abs().sum() > 0 for weight in model.network.parameters())


@pytest.mark.parametrize("context", [2, 5, MAX_PAIRS + 1])
def test_training_sees_the_past_that_a_forecast_sees(monkeypatch, context):
    monkeypatch.setattr(examples, "SHORT_CONTEXT_SHARE", 0)
    clip = grey_clip(context + 1)
    track = find_track(History.evenly_spaced(clip[:context, ..., None].repeat(3, -1), 15, 1))
    expected = past_of(track, torch.device("cpu"))
    for name, trained in moments_of(clip, context).past._asdict().items():
        torch.testing.assert_close(trained, getattr(expected, name), rtol=2e-3, atol=1.01 if name == "cells" else 2e-3)


def test_every_present_of_a_long_context_is_used_with_its_own_future():
    clip = grey_clip(16)
    moments = moments_of(clip, 12, copies=48)

    def numbers(pictures):
        return torch.stack([(pictures * 255 - torch.tensor(frame)).abs().mean((1, 2, 3)) for frame in clip]).argmin(0)

    presents, steps = numbers(moments.newest), moments.steps.flatten()
    assert set(presents.tolist()) == set(range(MAX_PAIRS, 12))
    assert torch.equal(numbers(moments.truth), presents + steps.long())
    moved = moments.hindsight[:, 0].flatten(1).median(1).values.abs()
    torch.testing.assert_close(moved, steps * 3 / 4, rtol=0.03, atol=0)


def test_mirroring_moments_is_like_measuring_the_mirrored_clip():
    clip = grey_clip(12)
    ours, measured = mirrored(moments_of(clip, 9)), moments_of(clip[..., ::-1].copy(), 9)
    for first, second in zip([*ours.past, *ours[1:]], [*measured.past, *measured[1:]], strict=True):
        assert distance(first, second) < 0.02 + 0.05 * float(second.abs().mean())


@pytest.mark.parametrize(
    ("edges", "slopes", "is_costly"),
    [
        ("upright", [[-0.3, 0], [0, -0.3]], False),  # coming nearer
        ("upright", [[0, 0.6], [0, 0]], True),  # leaning
        ("level", [[0, 0.6], [0, 0]], False),  # sliding along themselves
        ("both", [[-0.4, 0], [0, 0]], True),  # widening
        ("none", [[-0.4, 0.6], [0, 0]], False),
        ("none", [[0.6, 0], [0, 0]], True),  # beyond the bounds
    ],
)
def test_distortion_costs_only_where_it_changes_a_shape(edges, slopes, is_costly):
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="ij")
    picture = {"upright": x.sin(), "level": y.sin(), "both": x.sin() + y.sin(), "none": 0 * x}[edges] / 4
    flow = torch.einsum("cd,dhw->chw", torch.tensor(slopes), torch.stack([x, y])[:, :16, :16] - 8)
    assert (float(distortion(flow[None], edge_directions(picture[None, None]))) > 1e-4) == is_costly


def test_augmentation_is_seeded_keeps_the_form_and_spares_the_clip():
    clip, size = np.stack(moving_frames(5, (96, 60)))[..., 0], Size(64, 40)
    clip.flags.writeable = False
    for seed in range(30):
        first, second = (augment_clip(clip, size, np.random.default_rng(seed)) for _ in range(2))
        np.testing.assert_array_equal(first, second)
        assert (first.shape, first.dtype) == ((5, 40, 64), np.uint8)
        assert (jitter_intervals(np.ones(8), np.random.default_rng(seed)) > 0).all()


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


def test_muon_leaves_a_weight_with_no_gradient_alone():
    layer = torch.nn.Linear(48, 32)
    before, layer.bias.grad = layer.weight.clone(), torch.ones(32)
    Muon(layer.parameters(), 0.01, 0.1).step()
    assert torch.equal(layer.weight, before)
