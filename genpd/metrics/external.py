"""Any torchmetrics `Metric` as a measure of clips."""

import inspect
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torchmetrics import Metric

from genpd.core.errors import InputError
from genpd.core.options import import_class
from genpd.core.presets import read_yaml
from genpd.core.size import Size
from genpd.metrics.clip import ClipMetric, Frames

KEYS = ("class_path", "init_args", "name")


class MetricSpec(NamedTuple):
    """A metric from outside genpd: its column, its class and that class's arguments."""

    name: str
    class_path: str
    init_args: dict[str, Any]

    @classmethod
    def read(cls, source: str) -> "MetricSpec":
        """Resolve an import path, or a YAML file with `class_path`, and perhaps `init_args` and `name`."""
        is_file = source.lower().endswith((".yaml", ".yml"))
        given = read_yaml(source) if is_file else {"class_path": source}
        options = given.get("init_args") or {}
        if "class_path" not in given or given.keys() - set(KEYS) or not isinstance(options, dict):
            raise InputError(f"{source} needs a class_path, and may have a name and indented init_args.")
        class_path = str(given["class_path"])
        found = import_class(class_path)
        if not (isinstance(found, type) and issubclass(found, Metric)):
            raise InputError(f"{class_path} is not a metric. Subclass torchmetrics.Metric.")
        name = given.get("name") or (Path(source).stem if is_file else found.__name__)
        return cls(column_name(str(name)), class_path, _range_options(found) | options)

    def build(self) -> Metric:
        try:
            return import_class(self.class_path)(**self.init_args)
        except (TypeError, ValueError, ImportError, OSError) as error:
            raise InputError(
                f"{self.class_path} cannot be built ({error}). Name it in a YAML file as class_path, with its "
                "arguments under init_args."
            ) from error


def column_name(name: str) -> str:
    """Spell a class's name as a column: `MeanSquaredError` is `mean_squared_error`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"\W+", "_", words).strip("_").lower()


def _range_options(cls: type) -> dict[str, Any]:
    """Return the arguments by which torchmetrics' own classes learn that pictures run from 0 to 1."""
    parameters = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
    options: dict[str, Any] = {}
    if "data_range" in parameters and parameters["data_range"].default is inspect.Parameter.empty:
        options["data_range"] = 1.0
    if "normalize" in parameters and cls.__name__ == "LearnedPerceptualImagePatchSimilarity":
        options["normalize"] = True
    return options


class ExternalMetric(ClipMetric):
    """Gives a metric the predicted and the true frames as float32 RGB in [0, 1], (K, 3, H, W).

    A metric whose `update` takes one argument gets the predicted frames alone. It may return a number, one number
    for each of the K steps, or a dictionary of either.

    Args:
        name: Its column.
        metric: The metric.
    """

    def __init__(self, name: str, metric: Metric) -> None:
        super().__init__()
        parameters = inspect.signature(metric.update).parameters
        if "real" in parameters:
            raise InputError(f"{name} compares whole sets of pictures, and genpd scores clip by clip. Use fvd.")
        self.name = name
        self.metric = metric.clone().eval()
        # A process that waited for the others inside one clip would hang, since each has its own clips.
        self.metric.sync_on_compute = self.metric._to_sync = False
        self._arguments = 1 if len(parameters) == 1 and "args" not in parameters else 2
        self._steps = 0

    def reset(self) -> None:
        super().reset()
        self.metric.reset()

    @torch.no_grad()
    def update(self, predicted: Frames, truth: Frames, past: Frames = ()) -> None:
        self._steps = len(predicted)
        with torch.autocast(self.device.type, enabled=False):
            self.metric.update(*map(self._tensor, (predicted, truth)[: self._arguments]))

    def compute(self) -> dict[str, Any]:
        return self._columns(self.name, self.metric.compute())

    def check(self, size: Size) -> None:
        """Score noise of `size`, so that a metric which cannot fails before any model runs."""
        noise = np.random.default_rng(0).integers(0, 256, (2, 8, size.height, size.width, 3), np.uint8)
        try:
            self.of_clip(list(noise[0]), list(noise[1]))
        except Exception as error:  # the user's code can fail in any way
            raise InputError(
                f"{self.name} cannot score frames of {size}, as floats (K, 3, H, W) in [0, 1] "
                f"({type(error).__name__}: {error})"
            ) from error
        self.reset()

    def _tensor(self, frames: Frames) -> Tensor:
        return rearrange(torch.from_numpy(np.stack(frames)).to(self.device), "k h w c -> k c h w").contiguous() / 255

    def _columns(self, name: str, result: Any) -> dict[str, Any]:
        if isinstance(result, Mapping):
            parts = (self._columns(f"{name}_{column_name(str(key))}", value) for key, value in result.items())
            return {column: value for part in parts for column, value in part.items()}
        values = torch.as_tensor(result, dtype=torch.float64).flatten()
        if len(values) not in (1, self._steps):
            raise InputError(f"{name} returned {len(values)} numbers. Return one, one for each step, or a dictionary.")
        steps = enumerate(values.tolist(), start=1) if len(values) > 1 else ()
        columns = {name: float(values.mean()), **{f"{name}_{step}": value for step, value in steps}}
        return {column: value if math.isfinite(value) else None for column, value in columns.items()}
