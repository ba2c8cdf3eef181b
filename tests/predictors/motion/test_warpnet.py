import threading

import pytest
import torch

import genpd
from genpd.predictors import Frame, History
from genpd.predictors.motion.bounds import bounded
from genpd.predictors.motion.forecast import MotionForecast
from genpd.predictors.motion.format_1 import BASE_WEIGHTS
from genpd.predictors.motion.objective import draw_differentiably
from genpd.predictors.motion.track import find_track
from genpd.predictors.motion.warpnet import SHIPPED_WEIGHTS, WarpNet
from genpd.predictors.recipe import Recipe
from genpd.predictors.trained import ADAPTER_FILE, WEIGHTS_FILE, Saved, write_tensors
from genpd.scenes import StreetScene
from tests.footage import distance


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
    track = find_track(History.evenly_spaced(frames[:9], 15, 8))
    flows = warpnet.extrapolate(track)
    trained = draw_differentiably(frames[8:9], torch.from_numpy(bounded(flows([6.0])[0])).permute(2, 0, 1)[None])
    assert 255 * distance(trained, MotionForecast(track, flows).render([14 / 15])) < 0.6


def test_a_folder_of_format_1_loads_and_predicts_about_as_well(warpnet, test_data):
    clips = torch.stack([street(seed) for seed in range(3)])
    released = genpd.load_predictor(str(test_data / "released" / "warpnet"), device="cpu")
    old, new = (distance(model.predict(clips[:, :9]), clips[:, 9:]) for model in (released, warpnet))
    assert old < 1.06 * new


def test_weights_that_give_nan_raise_instead_of_drawing():
    broken = genpd.load_predictor("warpnet", device="cpu")
    broken.network.encoder[1].bias.fill_(torch.nan)
    with pytest.raises(genpd.core.errors.PredictionError, match="NaN"):
        broken.predict(street(3)[None, :9])


@pytest.mark.parametrize("option", ["fading", "augment", "symmetry", "rigidity"])
def test_shares_are_checked(option):
    with pytest.raises(genpd.InputError, match=option):
        genpd.load_predictor("warpnet", **{option: 2})


def test_a_forecast_uses_one_thread_and_leaves_the_programs_count_alone(warpnet):
    before, counts = torch.get_num_threads(), []
    torch.set_num_threads(3)
    hook = warpnet.network.encoder.register_forward_hook(lambda *_: counts.append(torch.get_num_threads()))

    def forecast():
        warpnet.forecast(History.evenly_spaced(street(3)[:9], 15, 8))
        counts.append(torch.get_num_threads())

    try:
        (thread := threading.Thread(target=forecast)).start()
        thread.join()
    finally:
        hook.remove()
        torch.set_num_threads(before)
    assert counts == [1, 3]


def test_float32_gives_what_bfloat16_gives(monkeypatch):
    context, futures = street(3)[None, :9], []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr("genpd.predictors.motion.warpnet.quickest_dtype", lambda _, dtype=dtype: dtype)
        futures.append(genpd.load_predictor("warpnet", device="cpu").predict(context))
    assert 0 < 255 * distance(*futures) < 0.5


def test_the_callers_autocast_and_default_type_change_nothing(warpnet):
    context = street(3, (192, 192))[None, :9]  # a shape whose constants no other test has cached
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            future = genpd.load_predictor("warpnet", device="cpu").predict(context)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(future, warpnet.predict(context))


@pytest.fixture
def lora(tmp_path):
    """A folder with a LoRA that adds 0.02 to each weight of the encoder's last layer."""
    tuned = WarpNet()
    tuned.recipe = Recipe(lora_rank=2, lora_targets=["encoder.1"])
    for weight in tuned.load("cpu").parameters():
        if weight.requires_grad:
            weight.data.fill_(0.1)
    tuned.save_trained(tmp_path)
    return tmp_path


def last_layer(folder):
    model = WarpNet()
    model.trained_folder = folder
    return model.load("cpu").network.encoder[1].weight.float()


def test_a_lora_keeps_its_base_when_other_weights_are_shipped(lora, monkeypatch):
    monkeypatch.setattr("genpd.predictors.motion.warpnet.SHIPPED_WEIGHTS", BASE_WEIGHTS)
    assert torch.allclose(last_layer(lora), Saved.read(SHIPPED_WEIGHTS).tensors["encoder.1.weight"] + 0.02, atol=5e-3)


def test_a_lora_of_format_1_is_applied_to_the_weights_that_it_was_fitted_to(lora):
    (lora / WEIGHTS_FILE).unlink()
    tensors, metadata, _ = Saved.read(lora / ADAPTER_FILE)
    write_tensors(
        lora / ADAPTER_FILE,
        {key.replace("encoder", "planner"): tensor.clone() for key, tensor in tensors.items()},
        {key: text.replace("encoder", "planner") for key, text in metadata.items()},
    )
    added = last_layer(lora) - Saved.read(BASE_WEIGHTS).tensors["planner.1.weight"]
    assert float(added.mean()) == pytest.approx(0.02, abs=1e-3)
    assert float((added - 0.02).abs().max()) < 5e-3
