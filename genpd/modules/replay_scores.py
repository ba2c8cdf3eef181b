"""Scoring every displayed picture and every new object of a replayed clip."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from genpd.datamodules.simulation import Episode, EpisodeFrame
from genpd.metrics.clip import ClipMetric
from genpd.metrics.fvd import fvd_columns
from genpd.metrics.judges import GroundTruth
from genpd.metrics.recovery import RECOVERED_S, Event, Recovery
from genpd.metrics.screen import PictureMeasures, ScreenScore
from genpd.modules.replay import ScreenKey
from genpd.runs.run_folder import Record
from genpd.simulation.episode import Screen
from genpd.simulation.scenario import CONDITIONING_FRAMES, SEGMENT_FRAMES
from genpd.simulation.traces.trace import BIN_S

MAX_TRANSMIT_MS = 1e9  # in place of infinity, on a link that never carries anything
NOT_MEASURES = ("frame", "segment", "time_s", "object")


class Result(NamedTuple):
    """A screen's `segment` of frames, or its `event` of a new object."""

    kind: str
    key: ScreenKey
    record: Record


class ReplayScorer:
    """Scores the screens of one clip. It holds one segment of 20 frames, whatever the clip's length."""

    def __init__(self, first: EpisodeFrame, metrics: Mapping[str, ClipMetric]) -> None:
        window = first.window
        self._interval_s = 1 / window.fps
        self._video_features = metrics.get("fvd")
        self._measures = PictureMeasures(
            {name: one for name, one in metrics.items() if name not in ("mad", "psnr", "fvd")}
        )
        self._recovery = Recovery(CONDITIONING_FRAMES / window.fps, (len(window.indices) - 1) / window.fps)
        self._scores = defaultdict[ScreenKey, ScreenScore](lambda: ScreenScore(self._interval_s))
        self._rows = defaultdict[ScreenKey, list[Record]](list)
        self._pictures = defaultdict[Hashable, list[np.ndarray]](list)

    def update(
        self, frame: EpisodeFrame, screens: Mapping[ScreenKey, Screen], truth: GroundTruth | None
    ) -> list[Result]:
        """Take the next frame's screens, and return the results that it completes."""
        charged = {key: screen for key, screen in screens.items() if not key.is_free}
        results, new_objects = [], None
        if truth:
            images: dict[Hashable, np.ndarray] = {key: screen.image for key, screen in screens.items()}
            events = self._recovery.update(truth, frame.time_s, images)
            results = [Result("event", key, self._event_columns(event, key)) for event in events for key in charged]
            new_objects = truth.mask_of(young) if (young := self._recovery.young(frame.time_s)) else None
        measures = self._measures.of([screen.image for screen in charged.values()], frame.image)
        for (key, screen), measured in zip(charged.items(), measures, strict=True):
            row = self._scores[key].update(screen.shown, frame.image, frame.time_s, new_objects, measured)
            if truth:
                row["objects_missing"] = len(self._recovery.missing(key))
                row["phantoms"] = self._scores[key].new_phantoms(screen.shown, truth.road_users, frame.time_s)
            if frame.index >= CONDITIONING_FRAMES:
                self._rows[key].append(_frame_columns(frame, key.episode, screen) | row)
            if self._video_features:
                self._pictures[key].append(screen.image)
        if self._video_features:
            self._pictures["truth"].append(frame.image)
        if (frame.index + 1) % SEGMENT_FRAMES == 0 or frame.is_last:
            results += self._end_segment()
        return results

    def missing(self, key: ScreenKey) -> set[int]:
        """Return the new objects in view that a screen has not shown yet."""
        return self._recovery.missing(key)

    def _event_columns(self, event: Event, key: ScreenKey) -> Record:
        """An object that was never shown has no recovery time."""
        episode, recovery_s = key.episode, event.shown_after_s(key)
        start_s = episode.offset_s + event.start_s
        row: Record = {"object": event.id, "label": event.label, "time_s": event.start_s}
        row["link_mbps"] = round(episode.trace.mean_mbps(start_s, start_s + RECOVERED_S), 6)
        row |= {"outcome": event.outcome(key), "recovered": int(event.is_recovered(key)), "srt_ms": _ms(recovery_s)}
        if episode.scenario.repeats_free:
            left_s = (SEGMENT_FRAMES - round(event.start_s / self._interval_s) % SEGMENT_FRAMES) * self._interval_s
            row["srt_within_segment_ms"] = _ms(recovery_s and min(recovery_s, left_s))
            row["srt_compute_free_ms"] = _ms(event.shown_after_s(key._replace(is_free=True)))
        return row

    def _end_segment(self) -> list[Result]:
        results = []
        for key, rows in self._rows.items():
            record: Record = {"frames": rows}
            if self._video_features and len(self._pictures["truth"]) == SEGMENT_FRAMES:
                record |= self._video_features.of_clip(self._pictures[key], self._pictures["truth"])
            results.append(Result("segment", key, record))
        self._rows.clear()
        self._pictures.clear()
        return results


@dataclass
class Totals:
    """What is logged of one strategy in one episode: sums that join up over episodes and processes."""

    sums: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    features: list[Record] = field(default_factory=list)

    def add(self, result: Result) -> None:
        is_event = result.kind == "event"
        for row in [result.record] if is_event else result.record["frames"]:
            for name, value in row.items():
                if isinstance(value, int | float) and name not in (*NOT_MEASURES, *["link_mbps"] * is_event):
                    self.sums[name] += value  # type: ignore[assignment]
                    self.counts[name] += 1
        if not is_event and len(result.record) > 1:
            self.features.append({name: value for name, value in result.record.items() if name != "frames"})

    @staticmethod
    def means(parts: Iterable["Totals"]) -> dict[str, float]:
        """Return each column's mean over frames or over objects, with how many of the objects there were."""
        whole = Totals()
        for part in parts:
            whole.sums.update(part.sums)
            whole.counts.update(part.counts)
            whole.features += part.features
        means = {name: whole.sums[name] / count for name, count in whole.counts.items()}
        counts = {"frames": "mad", "events": "recovered", "events_shown": "srt_ms"}
        return means | {name: whole.counts[column] for name, column in counts.items()} | fvd_columns(whole.features)


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(1000 * seconds, 3)


def _frame_columns(frame: EpisodeFrame, episode: Episode, screen: Screen) -> Record:
    trace, trace_s = episode.trace, episode.offset_s + frame.time_s
    transmit_s = trace.finish_s(trace_s, screen.offered_bytes) - trace_s if screen.offered_bytes else 0.0
    return {
        "frame": int(frame.window.indices[frame.index]),
        "segment": frame.index // SEGMENT_FRAMES,
        "time_s": frame.time_s,
        "link_mbps": round(trace.mean_mbps(trace_s - BIN_S, trace_s), 6),
        "received_age_ms": _ms(frame.time_s - screen.received_s),
        "offered_bytes": screen.offered_bytes,
        "message_bytes": screen.message_bytes,
        "uplink_bytes": screen.carried_bytes,
        "transmit_ms": 1000 * transmit_s if math.isfinite(transmit_s) else MAX_TRANSMIT_MS,
        "compute_ms": 1000 * screen.compute_s,
    }
