"""The names that `--metrics` takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.metrics import pixels
from genpd.metrics.clip import ClipMetric, PeakSignalToNoise, Sharpness, StepMean
from genpd.metrics.fvd import VideoFeatures
from genpd.metrics.lpips import Lpips


@dataclass(frozen=True)
class MetricSettings:
    """The `--metrics.*` options.

    Attributes:
        lpips_weights: torchvision's AlexNet file; by default torchvision downloads it.
        fvd_weights: StyleGAN-V's `i3d_torchscript.pt`.
    """

    lpips_weights: str | None = None
    fvd_weights: str | None = None


METRICS: dict[str, Callable[[MetricSettings, torch.device], ClipMetric]] = {
    "mad": lambda settings, device: StepMean("mad", pixels.mad, reports_steps=True),
    "psnr": lambda settings, device: PeakSignalToNoise(),
    "ssim": lambda settings, device: StepMean("ssim", pixels.ssim),
    "sharpness": lambda settings, device: Sharpness(),
    "displacement": lambda settings, device: StepMean("displacement_px", pixels.displacement_px),
    "lpips": lambda settings, device: Lpips(settings.lpips_weights, device),
    "fvd": lambda settings, device: VideoFeatures(settings.fvd_weights, device),
}


def build_metrics(
    names: Iterable[str], settings: MetricSettings, device: torch.device, sizes: Iterable[Size], frames: int
) -> dict[str, ClipMetric]:
    """Build the named metrics with their weights, and check them against clips of `frames` frames at each size."""
    metrics, shortest_side = {}, min(min(size) for size in sizes)
    for name in names:
        if name not in METRICS:
            raise InputError(f"Unknown metric {name!r}. Choose from {', '.join(METRICS)}.")
        metric = metrics[name] = METRICS[name](settings, device)
        if shortest_side < metric.min_side or frames < metric.min_frames:
            raise InputError(
                f"{name} needs sides of at least {metric.min_side} pixels and clips of at least {metric.min_frames} "
                "frames. Enlarge the clips, or drop the metric."
            )
    return metrics
