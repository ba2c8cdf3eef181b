"""The names that `--metrics` takes."""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torchmetrics import Metric

from genpd.core.errors import InputError
from genpd.core.options import is_import_path
from genpd.core.size import Size
from genpd.metrics import pixels
from genpd.metrics.clip import ClipMetric, PeakSignalToNoise, Sharpness, StepMean
from genpd.metrics.external import ExternalMetric, MetricSpec, column_name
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
#: Columns that a row of results has for itself.
TAKEN = frozenset(
    {*METRICS, "model", "resolution", "drive", "journey", "start", "fps", "context", "horizon", "stretch", "clips"}
    | {"kind", "displacement_px", "rollout_s", "road_users"}
)


def describe_metrics(names: Iterable[str]) -> list[Any]:
    """Return metrics as a run's identity takes them: genpd's by name, and others with their class and arguments."""
    return [name if name in METRICS else _read_spec(name)._asdict() for name in sorted(set(names))]


def build_metrics(
    names: Iterable[str | Metric], settings: MetricSettings, device: torch.device, sizes: Iterable[Size], frames: int
) -> dict[str, ClipMetric]:
    """Build metrics with their weights, and check them against clips of `frames` frames at each size.

    Args:
        names: genpd's names, import paths of torchmetrics classes, YAML files that name one, or built metrics.
        settings: Where weights are.
        device: Where networks run.
        sizes: The sizes of the frames.
        frames: The length of a clip, context included.

    Returns:
        Each metric by its name, which for one from outside is also its column.
    """
    metrics: dict[str, ClipMetric] = {}
    smallest = min(sizes, key=min)
    for given in dict.fromkeys(names):
        if isinstance(given, str) and given in METRICS:
            name, metric = given, METRICS[given](settings, device)
        else:
            name, metric = _build_external(given, metrics)
            metric.to(device)
        if min(smallest) < metric.min_side or frames < metric.min_frames:
            raise InputError(
                f"{name} needs sides of at least {metric.min_side} pixels and clips of at least {metric.min_frames} "
                "frames. Enlarge the clips, or drop the metric."
            )
        if isinstance(metric, ExternalMetric):
            metric.check(smallest)
        metrics[name] = metric
    return metrics


def _read_spec(name: str) -> MetricSpec:
    if not is_import_path(name) and not name.lower().endswith((".yaml", ".yml")):
        raise InputError(
            f"Unknown metric {name!r}. Choose from {', '.join(METRICS)}; or give the import path of a torchmetrics "
            "class, or a YAML file."
        )
    return MetricSpec.read(name)


def _build_external(given: str | Metric, others: Container[str]) -> tuple[str, ClipMetric]:
    if isinstance(given, str):
        spec = _read_spec(given)
        name, metric = spec.name, spec.build()
    else:
        name, metric = column_name(type(given).__name__), given
    name = re.sub(r"_(\d+)$", r"\1", name)  # which would read as a step of another metric
    while name in TAKEN or name in others:
        name += "_custom"
    return name, metric if isinstance(metric, ClipMetric) else ExternalMetric(name, metric)
