"""Detectors by name. Each one's libraries are imported only when it is asked for."""

from pkgutil import resolve_name
from typing import Any

import torch

from genpd.agents.detection import Detector
from genpd.core.errors import InputError
from genpd.core.options import instantiate

DETECTORS = {"yolo": "genpd.agents.yolo.Yolo", "detr": "genpd.agents.detr.Detr"}


def detector_class(name: str) -> type:
    """Return the class whose constructor declares the options of detector `name`."""
    if name not in DETECTORS:
        raise InputError(f"There is no detector {name!r}. Choose from {', '.join(DETECTORS)}.")
    return resolve_name(DETECTORS[name])


def load_detector(name: str, device: str | torch.device | None = None, **options: Any) -> Detector:
    """Return a detector that is ready to use.

    Args:
        name: `yolo` or `detr`.
        device: Where it runs; by default CUDA where there is one.
        **options: The same as `--detector.*`, such as `weights`.
    """
    detector: Any = instantiate(detector_class(name), options, f"The detector {name}")
    return detector.load(device)
