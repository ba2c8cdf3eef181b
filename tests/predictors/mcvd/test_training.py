import shutil

import pytest
import torch

from genpd import load_predictor
from genpd.core.errors import InputError
from genpd.predictors.mcvd.schedule import SIGNAL
from genpd.predictors.recipe import Recipe
from genpd.registry import find_model
from tests.predictors.mcvd.tiny import save_tiny_checkpoint

TINY = {"channels": 8, "head_channels": 8, "future_frames": 2}
QUICK = {"sampler": "ddim", "steps": 2, "dtype": "float32"}


def start(model, recipe, **options):
    torch.manual_seed(0)
    spec = find_model(model).with_options(QUICK | options)
    predictor = spec.build()
    predictor.recipe = recipe
    return spec, predictor.load("cpu")


def batch_of(predictor, clip, size=2):
    example = predictor.encode(clip[0, :3], clip[0, 3:], 15)
    return {name: torch.stack([frames] * size) for name, frames in example.items()}


def train(predictor, clip, steps):
    optimiser = torch.optim.Adam([weight for weight in predictor.parameters() if weight.requires_grad], 1e-2)
    losses = []
    for _ in range(steps):
        optimiser.zero_grad()
        loss = predictor.loss(batch_of(predictor, clip))
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def save(spec, predictor, folder):
    predictor.save_trained(folder)
    spec.write_card(folder, [])
    return folder


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_without_weights_it_learns_from_scratch_and_says_so(clip, caplog, dtype):
    _, predictor = start("mcvd_small", Recipe(), dtype=dtype, predicts_velocity=False, **TINY)
    assert "from scratch" in caplog.text
    losses = train(predictor, clip, steps=30)
    assert losses[0] == pytest.approx(15 * 32 * 32 / 2, rel=0.03)  # a fresh network outputs zero
    assert sum(losses[-5:]) / 5 < 0.9 * losses[0]
    assert predictor.network.stem.weight.dtype == torch.float32
    assert predictor.predict(clip, horizon=1).std() > 0


@pytest.mark.parametrize("predicts_velocity", [False, True])
def test_a_network_with_no_loss_samples_the_true_block(clip, predicts_velocity):
    _, predictor = start("mcvd_small", Recipe(), predicts_velocity=predicts_velocity, **TINY)
    block = 2 * clip[:, 3:8].flatten(1, 2) - 1

    def knows_the_answer(noisy, labels, condition):
        signal = SIGNAL[labels, None, None, None]
        noise = (noisy - signal.sqrt() * block) / (1 - signal).sqrt()
        return signal.sqrt() * noise - (1 - signal).sqrt() * block if predicts_velocity else noise

    predictor.network.forward = knows_the_answer
    assert predictor.loss(batch_of(predictor, clip, 16)) < 1e-3
    torch.testing.assert_close(predictor.predict(clip[:, :3], horizon=5), clip[:, 3:8], atol=1e-3, rtol=0)


def test_past_and_future_are_masked_whole_and_independently(clip):
    _, predictor = start("mcvd_small", Recipe(), mask_past=0.25, mask_future=0.5, **TINY)
    seen = []
    predictor.network.forward = lambda noisy, labels, condition: seen.append(condition.frames) or noisy
    predictor.loss(batch_of(predictor, clip[..., :4, :4], 2000))
    hidden = []
    for given, frames in zip(seen[0].chunk(2, dim=1), (clip[:, 1:3], clip[:, 8:10]), strict=True):
        hidden.append((given == 0).flatten(1).all(1))
        assert (given[~hidden[-1]] == 2 * frames[..., :4, :4].flatten(1, 2) - 1).all()
    shares = [mask.float().mean().item() for mask in (*hidden, hidden[0] & hidden[1])]
    assert shares == pytest.approx([0.25, 0.5, 0.125], abs=0.03)


@pytest.mark.parametrize("spade", [False, True])
@pytest.mark.parametrize("lora_rank", [0, 2])
def test_fine_tuning_starts_at_the_checkpoint_and_its_folder_opens(tmp_path, clip, caplog, lora_rank, spade):
    checkpoint = save_tiny_checkpoint(tmp_path / "authors", spade)
    before = load_predictor("mcvd", weights=checkpoint, **QUICK).predict(clip, 5)
    spec, predictor = start("mcvd", Recipe(lora_rank=lora_rank), weights=checkpoint)
    assert "from scratch" not in caplog.text
    assert predictor.network.stem.weight.requires_grad == (lora_rank == 0)
    torch.testing.assert_close(predictor.predict(clip, 5), before, atol=1e-4, rtol=0)
    train(predictor, clip, steps=2)
    after, folder = predictor.predict(clip, 5), save(spec, predictor, tmp_path / "trained")
    if not lora_rank:
        shutil.rmtree(checkpoint.parent)
    assert (after - before).abs().max() > 0.05
    torch.testing.assert_close(load_predictor(folder).predict(clip, 5), after, atol=1e-3, rtol=0)


def test_a_folder_trained_from_scratch_opens_by_itself(tmp_path, clip):
    spec, predictor = start("mcvd_small", Recipe(), **TINY)
    train(predictor, clip, steps=2)
    folder = save(spec, predictor, tmp_path)
    assert torch.equal(load_predictor(folder).predict(clip, 5), predictor.predict(clip, 5))
    with pytest.raises(InputError, match="Give it as the model"):
        load_predictor("mcvd", weights=folder)


@pytest.mark.parametrize("spade", [False, True])
def test_gradient_checkpointing_changes_no_gradient(tmp_path, clip, spade):
    gradients = []
    for recomputes in (False, True):
        _, predictor = start(
            "mcvd", Recipe(gradient_checkpointing=recomputes), weights=save_tiny_checkpoint(tmp_path, spade)
        )
        assert predictor.network.recomputes_activations == recomputes
        predictor.loss(batch_of(predictor, clip)).backward()
        gradients.append([weight.grad for weight in predictor.parameters()])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("recipe", "message"), [(Recipe(lora_rank=4), "has no weights"), (Recipe(horizon=5), "`horizon` to 7")]
)
def test_recipes_that_cannot_work_are_refused(recipe, message):
    with pytest.raises(InputError, match=message):
        start("mcvd_small", recipe, **TINY)


def test_the_cityscapes_preset_is_the_authors_recipe():
    spec = find_model("mcvd_cityscapes")
    recipe = Recipe(**{name: value for name, value in spec.train.items() if name != "resolution"})
    assert (recipe.lr, recipe.warmup_steps, recipe.ema_decay, recipe.clip_grad_norm) == (1e-4, 5000, 0.999, 1.0)
    assert (recipe.batch_size * recipe.accumulate, recipe.flip, spec.build().mask_past) == (32, True, 0)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_train_py_fine_tunes_a_checkpoint(genpd, checkpoint, clip, tmp_path, lora_rank):
    options = {
        "--model.weights": checkpoint,
        "--model.steps": 2,
        "--steps": 2,
        "--train.lora_rank": lora_rank,
        "--train.lr": 0.01,
        "--train.warmup_steps": 0,
        "--train.ema_decay": 0.5,
        "--train.max_clips": 4,
        "--train.validation_clips": 1,
        "--out": tmp_path / "run",
    }
    result = genpd("train", "--model", "mcvd", *(str(word) for pair in options.items() for word in pair))
    assert result.status == 0, result.err
    before = load_predictor("mcvd", weights=checkpoint, steps=2).predict(clip)
    assert (load_predictor(tmp_path / "run").predict(clip) - before).abs().max() > 0.05
