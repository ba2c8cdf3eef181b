"""The vehicle's detector and triggers in a simulation. They do not depend on the link, so all strategies share them."""

import time
from collections.abc import Mapping

import numpy as np

from genpd.agents.detection import Detection, Detector, detections_from_masks
from genpd.agents.trigger import Trigger, TriggerSettings
from genpd.scenes import View
from genpd.simulation.compute import PAPER_DETECT_MS
from genpd.simulation.lockstep import Announcement
from genpd.simulation.strategies import Agents


class Lookout:
    """Watches one clip.

    Args:
        detector: None uses a built-in scene's true masks, and charges them the paper's detection time.
        triggers: The settings of each kind of agents that some strategy has.
    """

    def __init__(self, detector: Detector | None, triggers: Mapping[Agents, TriggerSettings]) -> None:
        self.detector = detector
        self._triggers = {agents: Trigger(settings=settings) for agents, settings in triggers.items()}
        if detector:
            detector.reset()

    def watch(
        self, image: np.ndarray, time_s: float, view: View | None
    ) -> tuple[list[Detection], dict[Agents, Announcement]]:
        """Return the objects in the next frame, and what each trigger says about them."""
        detections, detect_s = [], PAPER_DETECT_MS / 1000
        if self.detector:
            started_s = time.perf_counter()
            detections = self.detector.track(image)
            detect_s = time.perf_counter() - started_s
        elif view:
            detections = detections_from_masks(view.instances, view.classes)
        announcements = {}
        for agents, trigger in self._triggers.items():
            started_s = time.perf_counter()
            messages = trigger.observe(image, time_s, detections)
            announcements[agents] = Announcement(messages, detect_s + time.perf_counter() - started_s)
        return detections, announcements
