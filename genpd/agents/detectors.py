"""Detectors by name or import path. Each one's libraries are imported only when it is asked for."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from genpd.agents.detection import Detector
from genpd.core.errors import InputError
from genpd.core.options import import_class, instantiate, is_import_path, resolve_options

if TYPE_CHECKING:
    import torch

DETECTORS = {"yolo": "genpd.agents.yolo.Yolo", "detr": "genpd.agents.detr.Detr"}


def detector_class(name: str) -> type:
    """Return the class whose constructor declares the options of detector `name`."""
    if name not in DETECTORS and not is_import_path(name):
        raise InputError(
            f"There is no detector {name!r}. Choose from {', '.join(DETECTORS)}, or give the import path of a class."
        )
    found = import_class(DETECTORS.get(name, name))
    if not (isinstance(found, type) and hasattr(found, "detect")):
        raise InputError(f"{name} is not a detector. Write a class whose detect(image) returns a list of detections.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(getattr(found, "__abstractmethods__", ())))
        raise InputError(f"{name} lacks {missing}. A class with no base needs only detect(image).")
    return found


def describe_detector(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a detector as a run's identity takes it: its class, and every option."""
    every = resolve_options(detector_class(name), options, f"The detector {name}")
    return {"class_path": DETECTORS.get(name, name), "init_args": every}


def load_detector(name: str, device: "str | torch.device | None" = None, **options: Any) -> Detector:
    """Return a detector that is ready to use.

    Args:
        name: `yolo`, `detr`, or the import path of a class with `detect(image)`, and perhaps `load(device)`.
        device: Where it runs; by default CUDA where there is one.
        **options: Its constructor's arguments, such as `weights`.
    """
    detector: Any = instantiate(detector_class(name), options, f"The detector {name}")
    if hasattr(detector, "load"):
        from genpd.predictors.base import choose_device

        detector.load(choose_device(device))
    if name in DETECTORS:
        return detector
    from genpd.agents.external_detector import ExternalDetector

    return ExternalDetector(name, detector)
