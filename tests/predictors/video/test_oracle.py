"""Training and sampling agree: a denoiser that returns the training target lands on the true future."""

import pytest
import torch

from genpd.predictors.recipe import Recipe
from tests.predictors.video.tiny import NAMES


class Oracle:
    """Answers each sampling step with the target that `regress` sets for the same noisy latents.

    It finds the level and noise that would have made those latents from the true clip, has `regress` draw exactly
    these, and checks that the network is then given what sampling gave it.
    """

    def __init__(self, predictor, batch, monkeypatch):
        self.predictor, self.batch, self.monkeypatch = predictor, batch, monkeypatch
        self.is_svd = predictor.adapter_prefix == "unet"
        self.denoise, self.inputs, self.steps = predictor.denoise, [], 0
        predictor.network.register_forward_pre_hook(self.record, with_kwargs=True)

    def record(self, _, args, kwargs):
        self.inputs.append([value[-1].float() for value in (*args, *kwargs.values()) if torch.is_tensor(value)])

    def __call__(self, noisy, timestep, condition):
        clean, seen = self.batch["latents"], noisy[-1:]
        if self.is_svd:
            level = (4 * timestep[-1:]).exp()
            noise = (seen * (level**2 + 1).sqrt() - clean) / level
        else:
            level = timestep[-1:] / 1000
            noise = (seen - (1 - level) * clean) / level
        self.denoise(noisy, timestep, condition)
        with self.monkeypatch.context() as patch:
            patch.setattr(self.predictor, "denoise", self.denoise)
            patch.setattr(self.predictor, "noise_levels", lambda _: level)
            patch.setattr(torch, "randn_like", lambda _: noise)
            target = self.predictor.regress(self.batch).target
        torch.testing.assert_close(self.inputs[-1], self.inputs[-2], rtol=1e-4, atol=1e-4)
        self.steps += 1
        return target.expand_as(noisy)


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_an_oracle_lands_on_the_true_future(build, clip, monkeypatch, name):
    quiet = {"ltx": {"context_noise": 0, "decode_noise": 0}, "svd": {"context_noise": 0}, "wan": {}}[name[:3]]
    predictor = build(name, recipe=Recipe(lora_rank=2), steps=6, **quiet).load("cpu")
    context, future = clip[:9], clip[9:]
    batch = {key: value[None] for key, value in predictor.encode(context, future, 15).items()}
    oracle = Oracle(predictor, batch, monkeypatch)
    monkeypatch.setattr(predictor, "denoise", oracle)
    monkeypatch.setattr("diffusers.models.autoencoders.vae.DiagonalGaussianDistribution.sample", lambda d, _: d.mean)
    to_frames, decoded = predictor.to_frames, []
    monkeypatch.setattr(predictor, "to_frames", lambda z, generator: decoded.append(z) or to_frames(z, generator))

    predicted = predictor.predict(context[None])[0]

    assert oracle.steps == 6
    # Wan's scheduler rounds its timesteps to integers, which is all that the oracle knows of the level.
    torch.testing.assert_close(decoded[0], batch["latents"], rtol=0, atol=5e-3 if "wan" in name else 1e-4)
    floor = predictor.reconstruct(context, future)
    assert (predicted - floor).abs().mean() < (predicted[1:] - floor[:-1]).abs().mean() / 10


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("context", "horizon"), [(9, 8), (1, 1), (2, 3), (8, 9), (12, 5), (6, 4)])
def test_output_k_is_frame_t_plus_k_at_any_length(build, monkeypatch, name, context, horizon):
    """With a lossless autoencoder and a sampler that counts on from its last known frame."""
    frames = (torch.arange(context + horizon) / 100).view(-1, 1, 1, 1).expand(-1, 3, 32, 32)
    predictor = build(name)
    stride = predictor.frames_per_latent

    def count_on(known, total, *_):
        assert (len(known) - 1) % stride == (total - 1) % stride == 0
        return torch.cat([known, known[-1] + torch.arange(1, total - len(known) + 1).view(-1, 1, 1, 1) / 100])

    predictor.is_loaded = True
    monkeypatch.setattr(predictor, "sample", count_on)
    monkeypatch.setattr(predictor, "to_latents", lambda clip: clip)
    monkeypatch.setattr(predictor, "to_frames", lambda clip, _: clip)
    future, returned = predictor.rollout(frames[:context], horizon, 15, torch.Generator())
    torch.testing.assert_close(future, frames[context:])
    assert torch.equal(returned, frames[:context][-len(returned) :])
    assert torch.equal(predictor.reconstruct(frames[:context], frames[context:]), frames[context:])
