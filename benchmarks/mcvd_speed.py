"""Time full-size MCVD as genpd runs it, against plain float32 execution of the same network.

    python -m benchmarks.mcvd_speed [--spade] [--rollout]

The weights are random, at a scale that keeps signals at unit size. Time does not depend on their values.
It runs on a GPU if there is one.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from genpd.predictors.mcvd import Architecture, Mcvd
from genpd.predictors.mcvd.norms import Conditioning
from genpd.predictors.mcvd.samplers import make_sampler
from genpd.predictors.mcvd.unet import UNet
from genpd.predictors.trainable import WEIGHTS_FILE

RELEASED_SPADE = Architecture(channels=256, head_channels=256, spade_channels=128)
AUTHORS_STEPS = 100
LABELS = (100, 500, 900)


def random_network(architecture: Architecture) -> UNet:
    """Build a network in which no layer is zero, so that rounding errors show."""
    network = UNet(architecture).eval()
    for weight in network.parameters():
        if weight.ndim > 1:
            nn.init.kaiming_uniform_(weight, nonlinearity="linear")
    return network


def load_as_predictor(network: UNet) -> Mcvd:
    """Load `network`'s weights with the default options, as a user would."""
    predictor = Mcvd()
    with tempfile.TemporaryDirectory() as name:
        predictor.trained_folder = Path(name)
        network.architecture.save(predictor.trained_folder)
        save_file(network.state_dict(), predictor.trained_folder / WEIGHTS_FILE)
        return predictor.load()


def timed(run: Callable[..., Tensor], *arguments: object) -> tuple[float, Tensor]:
    """Return the seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = run(*arguments).cpu()  # the copy waits for a GPU
    return time.perf_counter() - started, result


@torch.no_grad()
def main() -> None:
    """Print the time of one pass and, if asked, of one block."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spade", action="store_true", help="the SPADE variant instead of concat")
    parser.add_argument("--rollout", action="store_true", help="also time a block; the authors' takes minutes")
    options = parser.parse_args()
    torch.manual_seed(0)
    architecture = RELEASED_SPADE if options.spade else Architecture()
    network = random_network(architecture)
    predictor = load_as_predictor(network)
    side, device = architecture.image_size, predictor.device
    network.to(device)
    context = torch.rand(1, architecture.past_frames, 3, side, side).to(device)
    frames, noisy = 2 * context.flatten(1, 2) - 1, torch.randn(1, architecture.block_channels, side, side).to(device)
    condition = Conditioning(predictor.as_input(frames))

    def plain(block: Tensor, label: int) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):
            return network(block, torch.full((1,), label, device=device), Conditioning(frames))

    def tuned(block: Tensor, label: int) -> Tensor:
        return predictor.network(predictor.as_input(block), torch.full((1,), label, device=device), condition).float()

    timed(plain, noisy, 0)  # warms up
    timed(tuned, noisy, 0)  # also fills in the SPADE maps, as a block's first pass does
    rows = []
    for label in LABELS:
        (plain_s, expected), (tuned_s, found) = timed(plain, noisy, label), timed(tuned, noisy, label)
        rows.append((plain_s, tuned_s, float((found - expected).norm() / expected.norm())))
    plain_times, tuned_times, errors = zip(*rows, strict=True)
    plain_s, tuned_s = statistics.median(plain_times), statistics.median(tuned_times)
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{hardware}, {predictor.provenance['dtype']}")
    print(f"pass: plain {plain_s:.3g} s, tuned {tuned_s:.3g} s, {plain_s / tuned_s:.2f}x, error {max(errors):.2%}")
    if options.rollout:
        timed(predictor.predict, context, architecture.block_frames)  # warms up the solver
        tuned_s, _ = timed(predictor.predict, context, architecture.block_frames)
        plain_s, _ = timed(make_sampler("ddpm", AUTHORS_STEPS, True), plain, lambda: torch.randn_like(noisy))
        default = f"{predictor.sampler} x {predictor.steps}"
        print(f"block: authors' {plain_s:.4g} s, {default} {tuned_s:.2g} s, {plain_s / tuned_s:.1f}x")


if __name__ == "__main__":
    main()
