"""Scoring every displayed picture and every new object, straight into the journal."""

import math
import uuid
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from lightning import Callback, LightningModule, Trainer

from genpd.datamodules.simulation import Episode, Moment
from genpd.metrics.clip import ClipMetric
from genpd.metrics.recovery import RECOVERED_S, Event, Recovery
from genpd.metrics.screen import ScreenScore
from genpd.modules.simulation import Step
from genpd.reporting.filming import Film, Filming
from genpd.runs.run_folder import Record, RunFolder
from genpd.simulation.lockstep import Screen
from genpd.simulation.senders import CONDITIONING_FRAMES, SEGMENT_FRAMES
from genpd.simulation.traces.trace import BIN_S

MAX_TRANSMIT_MS = 1e9  # in place of infinity, on a link that never carries anything


class ScreenScoring(Callback):
    """Hands each frame to the scorer of its clip.

    Args:
        run: The run's folder.
        metrics: What to measure, by name.
        filming: Which episodes are filmed, and where.
    """

    def __init__(self, run: RunFolder, metrics: Mapping[str, ClipMetric], filming: Filming) -> None:
        self.run = run
        self.metrics = metrics
        self.filming = filming
        self._clip: ClipScorer | None = None

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Moment,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if outputs is None:
            return
        if batch.index == 0:
            self._abandon()
            self._clip = ClipScorer(batch, self.run, self.metrics, self.filming)
        assert self._clip
        self._clip.update(batch, outputs["step"])

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._abandon()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._abandon()

    def _abandon(self) -> None:
        """Drop the half-written videos of a clip that did not reach its end."""
        for film in self._clip.films.values() if self._clip else ():
            film.abandon()


class ClipScorer:
    """Scores the episodes that share a clip. It holds one segment of 20 frames, whatever the clip's length.

    Records carry the id of their take, and count only once an `episode` record says that the take finished.
    """

    def __init__(self, first: Moment, run: RunFolder, metrics: Mapping[str, ClipMetric], filming: Filming) -> None:
        self.run = run
        self.window = window = first.window
        self.interval_s = 1 / window.fps
        self.video_features = metrics.get("fvd")
        per_frame = {name: metric for name, metric in metrics.items() if name not in ("mad", "psnr", "fvd")}
        self.films: dict[Episode, Film] = {one: film for one in first.episodes if (film := filming.start(one))}
        self._takes = {episode: uuid.uuid4().hex[:12] for episode in first.episodes}
        self._recovery = Recovery(CONDITIONING_FRAMES / window.fps, (len(window.indices) - 1) / window.fps)
        self._scores = defaultdict[Hashable, ScreenScore](lambda: ScreenScore(per_frame, self.interval_s))
        self._rows = defaultdict[tuple[Episode, str], list[Record]](list)
        self._pictures = defaultdict[Hashable, list[np.ndarray]](list)
        self._figures = defaultdict[str, float](float)

    def update(self, moment: Moment, step: Step) -> None:
        screens = {(episode, name): one for episode, named in step.screens.items() for name, one in named.items()}
        new_objects = self._follow_objects(moment, step, screens)
        for key, screen in screens.items():
            row = self._scores[key].update(screen.shown, moment.image, moment.time_s, new_objects)
            if step.judge:
                row["objects_missing"] = len(self._recovery.missing(key))
                row["phantoms"] = self._scores[key].new_phantoms(screen.shown, step.judge.road_users, moment.time_s)
            if moment.index >= CONDITIONING_FRAMES:
                self._rows[key].append(_frame_columns(moment, key[0], screen) | row)
            if self.video_features:
                self._pictures[key].append(screen.image)
        if self.video_features:
            self._pictures["truth"].append(moment.image)
        for episode, film in self.films.items():
            missing = {name: self._recovery.missing((episode, name)) for name in step.screens[episode]}
            masks = {name: step.judge.mask_of(ids) for name, ids in missing.items() if step.judge and ids}
            film.add(moment.image, step.screens[episode], masks)
        for name, value in step.figures.items():
            self._figures[name] = self._figures[name] + value if name == "seconds" else max(self._figures[name], value)
        if (moment.index + 1) % SEGMENT_FRAMES == 0 or moment.is_last:
            self._write_segment()
        if moment.is_last:
            self._finish()

    def _follow_objects(self, moment: Moment, step: Step, screens: Mapping[Any, Screen]) -> np.ndarray | None:
        """Record the events that this frame settles, and return the mask of the objects that are still new."""
        if not step.judge:
            return None
        images: dict[Hashable, np.ndarray] = {key: screen.image for key, screen in screens.items()}
        for episode, named in step.free_screens.items():
            images |= {(episode, name, "free"): screen.image for name, screen in named.items()}
        for event in self._recovery.update(step.judge, moment.time_s, images):
            for episode, name in screens:
                columns = self._event_columns(event, episode, name, is_paper_gap=episode in step.free_screens)
                self.run.append("event", {"take": self._takes[episode], "strategy": name, **columns})
        young = self._recovery.young(moment.time_s)
        return step.judge.mask_of(young) if young else None

    def _event_columns(self, event: Event, episode: Episode, name: str, is_paper_gap: bool) -> Record:
        key, start_s = (episode, name), episode.offset_s + event.start_s
        recovery_s = event.recovery_s(key, self.interval_s)
        row: Record = {"object": event.id, "label": event.label, "time_s": event.start_s}
        row["link_mbps"] = round(episode.trace.mean_mbps(start_s, start_s + RECOVERED_S), 6)
        row |= {"outcome": event.outcome(key), "recovered": int(event.is_recovered(key))}
        row["srt_ms"] = round(1000 * recovery_s, 3)
        if is_paper_gap:
            frames_left = SEGMENT_FRAMES - round(event.start_s / self.interval_s) % SEGMENT_FRAMES
            row["srt_within_segment_ms"] = round(1000 * min(recovery_s, frames_left * self.interval_s), 3)
            row["srt_compute_free_ms"] = round(1000 * event.recovery_s((*key, "free"), self.interval_s), 3)
        return row

    def _write_segment(self) -> None:
        for (episode, name), rows in self._rows.items():
            record = {"take": self._takes[episode], "strategy": name, "frames": rows}
            if self.video_features and len(self._pictures["truth"]) == SEGMENT_FRAMES:
                record |= self.video_features.of_clip(self._pictures[episode, name], self._pictures["truth"])
            self.run.append("segment", record)
        self._rows.clear()
        self._pictures.clear()

    def _finish(self) -> None:
        window, films, self.films = self.window, self.films, {}
        for film in films.values():
            film.finish()
        figures = dict(self._figures) | {"seconds": self._figures["seconds"] / len(self._takes)}
        clip = {"drive_id": window.drive.identity, "frames": len(window.indices), "fps": window.fps}
        for episode, take in self._takes.items():
            record = {"take": take, **episode.key, "trace_id": episode.trace.identity, **clip}
            self.run.append("episode", record | figures)  # last, so that it implies the rows and the pictures


def _frame_columns(moment: Moment, episode: Episode, screen: Screen) -> Record:
    traffic, trace_s = screen.traffic, episode.offset_s + moment.time_s
    return {
        "frame": int(moment.window.indices[moment.index]),
        "segment": moment.index // SEGMENT_FRAMES,
        "time_s": moment.time_s,
        "link_mbps": round(episode.trace.mean_mbps(trace_s - BIN_S, trace_s), 6),
        "received_age_ms": round(1000 * (moment.time_s - traffic.newest_s), 3),
        "offered_bytes": traffic.offered_bytes,
        "message_bytes": traffic.message_bytes,
        "uplink_bytes": traffic.carried_bytes,
        "transmit_ms": 1000 * traffic.transmit_s if math.isfinite(traffic.transmit_s) else MAX_TRANSMIT_MS,
        "compute_ms": 1000 * screen.compute_s,
    }
