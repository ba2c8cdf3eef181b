"""What the detectors with weights share: options, input checks and tracking."""

from abc import abstractmethod
from typing import Literal, Self

import numpy as np
import torch

from genpd.agents.detection import Detection, Detector
from genpd.agents.tracking import PromptTracker, Tracker
from genpd.core.errors import InputError, require_between
from genpd.core.frame import checked_image
from genpd.predictors.base import choose_device

MIN_INPUT_SIDE, MAX_INPUT_SIDE = 32, 2048
MAX_OVERLAP = 0.6  # between two reported boxes, whatever their classes


class NetworkDetector(Detector):
    """A network that finds objects, and a tracker behind it. The constructor is cheap; `load` reads the weights.

    Args:
        side: Pictures are resized to this many pixels on their longer side.
        min_score: The confidence that an object needs.
        tracker: `prompt` gives an id at first sight; `bytetrack` is Ultralytics' stock tracker.
    """

    def __init__(
        self, side: int = 640, min_score: float = 0.5, tracker: Literal["prompt", "bytetrack"] = "prompt"
    ) -> None:
        require_between("`detector.side`", side, MIN_INPUT_SIDE, MAX_INPUT_SIDE)
        if not 0 < min_score < 1:
            raise InputError(f"`detector.min_score` must be between 0 and 1, not {min_score}.")
        self.side = side
        self.min_score = min_score
        self.tracker = tracker
        self.reset()

    @abstractmethod
    def load_weights(self) -> None:
        """Put the network on `self.device`, and fill in `provenance`."""

    @abstractmethod
    def find(self, image: np.ndarray) -> list[Detection]:
        """Run the network on a checked picture, without gradients."""

    def load(self, device: str | torch.device | None = None) -> Self:
        """Make the detector ready. The default device is CUDA where there is one."""
        self.device = choose_device(device)
        self.load_weights()
        return self

    @torch.no_grad()
    def detect(self, image: np.ndarray) -> list[Detection]:
        return self.find(checked_image(image))

    def track(self, image: np.ndarray) -> list[Detection]:
        return self._tracker.update(self.detect(image))

    def reset(self) -> None:
        self._tracker: Tracker = PromptTracker()
        if self.tracker == "bytetrack":
            from genpd.agents.bytetrack import ByteTracker

            self._tracker = ByteTracker()
