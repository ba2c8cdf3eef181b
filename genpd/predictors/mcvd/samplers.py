"""From noise to a block of frames: the authors' DDPM and DDIM, and few-step solvers from diffusers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Protocol

from torch import Tensor

from genpd.predictors.mcvd.schedule import BETAS, LABELS, SIGNAL, remove_noise

SamplerName = Literal["dpmpp_sde", "dpmpp", "ddpm", "ddim"]
#: The network, as (noisy block, label) -> estimated noise.
EstimateNoise = Callable[[Tensor, int], Tensor]
#: Fresh unit noise in the shape of a block.
DrawNoise = Callable[[], Tensor]

AUTHORS_SAMPLERS = ("ddpm", "ddim")


class Sampler(Protocol):
    """Generates one block, in float32 and roughly [-1, 1], and keeps no state."""

    def __call__(self, estimate_noise: EstimateNoise, draw_noise: DrawNoise) -> Tensor: ...


def make_sampler(name: SamplerName, steps: int, final_denoise: bool) -> Sampler:
    """Return the sampler `name`. Only a solver imports diffusers, which takes seconds."""
    if name in AUTHORS_SAMPLERS:
        return partial(_sample_as_authors, steps=steps, is_stochastic=name == "ddpm", final_denoise=final_denoise)
    from diffusers import DPMSolverMultistepScheduler

    is_stochastic = name == "dpmpp_sde"
    # Solvers get the clamped clean estimate, not the noise: at label 0 an error in the noise is magnified 157 times.
    make_scheduler = partial(
        DPMSolverMultistepScheduler,
        trained_betas=BETAS.flip(0).tolist(),
        algorithm_type="sde-dpmsolver++" if is_stochastic else "dpmsolver++",
        prediction_type="sample",
        final_sigmas_type="zero",
    )
    return partial(_solve, make_scheduler=make_scheduler, steps=steps, is_stochastic=is_stochastic)


def _sample_as_authors(
    estimate_noise: EstimateNoise, draw_noise: DrawNoise, steps: int, is_stochastic: bool, final_denoise: bool
) -> Tensor:
    labels = range(0, LABELS, LABELS // steps)
    signals = SIGNAL[list(labels)].tolist()
    block = draw_noise()
    for label, signal, next_signal in zip(labels, signals, [*signals[1:], 1.0], strict=True):
        noise = estimate_noise(block, label)
        clean = remove_noise(block, noise, label)
        if is_stochastic:
            beta, noise_kept = 1 - signal / next_signal, (1 - next_signal) / (1 - signal)
            block = next_signal**0.5 * beta / (1 - signal) * clean + (1 - beta) ** 0.5 * noise_kept * block
            if label != labels[-1]:
                block += (beta * noise_kept) ** 0.5 * draw_noise()
        else:
            block = next_signal**0.5 * clean + (1 - next_signal) ** 0.5 * noise
    if final_denoise:  # the authors pass the number of the last step here, where its label would be expected
        block -= (1 - signals[-1]) ** 0.5 * estimate_noise(block, len(labels) - 1)
    return block


def _solve(
    estimate_noise: EstimateNoise,
    draw_noise: DrawNoise,
    make_scheduler: Callable[[], Any],
    steps: int,
    is_stochastic: bool,
) -> Tensor:
    scheduler = make_scheduler()  # it remembers earlier steps, so blocks cannot share one
    scheduler.set_timesteps(timesteps=_quadratic_timesteps(steps))
    scheduler.set_begin_index(0)
    block = draw_noise()
    for timestep in scheduler.timesteps:
        label = LABELS - 1 - int(timestep)
        clean = remove_noise(block, estimate_noise(block, label), label)
        fresh_noise = {"variance_noise": draw_noise()} if is_stochastic else {}
        block = scheduler.step(clean, timestep, block, **fresh_noise).prev_sample
    return block


def _quadratic_timesteps(steps: int) -> list[int]:
    """Return distinct timesteps as diffusers counts them, from 999 down, crowded at the clean end.

    The past frames already fix a picture's layout, so most of what is left to decide is fine detail.
    """
    return [step - 1 + round((LABELS - steps) * (step / steps) ** 2) for step in range(steps, 0, -1)]
