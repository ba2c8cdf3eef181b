"""The second agent: it watches the camera on the vehicle, and speaks only when something new appears."""

from collections.abc import Sequence

import numpy as np

from genpd.agents.detection import Detection, Detector, detection_from_mask, merged_mask
from genpd.agents.messages import encode_message
from genpd.agents.novelty import Novelty
from genpd.agents.settings import PAPER_TRIGGER, TriggerSettings
from genpd.errors import InputError
from genpd.predictors.objects import AnnouncedObject
from genpd.size import Size

__all__ = ["PAPER_TRIGGER", "Trigger", "TriggerSettings"]


class Trigger:
    """Turns a camera's frames into messages for `PredictiveDisplay.announce`.

    Args:
        detector: From `load_detector`; None if every call brings its own detections.
        settings: What counts as new, and what is sent.
    """

    def __init__(self, detector: Detector | None = None, settings: TriggerSettings = TriggerSettings()) -> None:  # noqa: B008
        self.detector = detector
        self.settings = settings
        self.reset()

    def reset(self) -> None:
        """Start another stream."""
        self._novelty = Novelty(self.settings)
        if self.detector:
            self.detector.reset()

    def observe(
        self, image: np.ndarray, captured_at: float, detections: Sequence[Detection] | None = None
    ) -> list[bytes]:
        """Return the messages to send about the next frame."""
        if detections is None:
            if self.detector is None:
                raise InputError("This trigger has no detector. Give it one from load_detector, or pass detections.")
            detections = self.detector.track(image)
        size = Size(image.shape[1], image.shape[0])
        new = self._novelty.update(detections, size)
        if new and self.settings.mask_only:
            new = [detection_from_mask(merged_mask(new, size), "", 1.0, new[0].id)]
        objects = [
            AnnouncedObject(
                one.id,
                one.label,
                captured_at,
                one.fractions(size),
                one.mask * np.uint8(255),
                None if self.settings.mask_only else image[one.region],
                lifetime_s=self.settings.lifetime_s,
            )
            for one in new
        ]
        return [encode_message(one, self.settings.message_bytes) for one in objects]
