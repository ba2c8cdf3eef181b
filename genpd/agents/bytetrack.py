"""Ultralytics' stock tracker, for the paper's set-up."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from genpd.agents.detection import Detection
from genpd.agents.ultralytics_guard import guarded_import
from genpd.core.size import MAX_SIDE

with guarded_import():
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers import BYTETracker
    from ultralytics.utils import ROOT, YAML


class ByteTracker:
    """ByteTrack with its stock settings. A new object gets its id a frame late, and a fast, narrow one never."""

    def __init__(self) -> None:
        self._tracker = BYTETracker(SimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml")))

    def update(self, detections: Sequence[Detection]) -> list[Detection]:
        rows = np.array([(*detection.box, detection.score, 0) for detection in detections], np.float32).reshape(-1, 6)
        tracks = self._tracker.update(Boxes(rows, (MAX_SIDE, MAX_SIDE)))
        return [replace(detections[int(index)], id=int(track)) for *_, track, _, _, index in tracks]
