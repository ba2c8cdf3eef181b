"""Keeping a simulation's results in the run's journal, and filming its screens."""

import uuid
from collections import defaultdict
from typing import Any

from lightning import Callback, LightningModule, Trainer

from genpd.datamodules.simulation import Episode
from genpd.modules.pipeline_config import PipelineConfig
from genpd.modules.simulation import Step
from genpd.reporting.filming import Film, Filming
from genpd.runs.identity import clip_digest
from genpd.runs.run_folder import Record, RunFolder
from genpd.simulation.rationing import budget_of


class EpisodeJournal(Callback):
    """Records what an `AgentPipelineModule` finds in each frame.

    Records carry the id of their take, and count only once an `episode` record says that the take finished.

    Args:
        run: The run's folder.
        config: What is simulated.
        filming: Which episodes are filmed, and where.
    """

    def __init__(self, run: RunFolder, config: PipelineConfig, filming: Filming) -> None:
        self.run = run
        self.config = config
        self.filming = filming
        self._films: dict[Episode, Film] = {}

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        if outputs is None:
            return
        step: Step = outputs["step"]
        if step.frame.index == 0:
            self._abandon()
            self._takes = {episode: uuid.uuid4().hex[:12] for episode in step.frame.episodes}
            self._films = {episode: film for episode in self._takes if (film := self.filming.start(episode))}
            self._figures = defaultdict[str, float](float)
        for kind, key, record in step.results:
            self.run.append(kind, {"take": self._takes[key.episode], "strategy": key.strategy, **record})
        for episode, film in self._films.items():
            keys = [key for key in step.screens if key.episode is episode and not key.is_free]
            masks = {
                key.strategy: step.truth.mask_of(step.missing[key]) for key in keys if step.truth and step.missing[key]
            }
            film.add(step.frame.image, {key.strategy: step.screens[key] for key in keys}, masks)
        for name, value in step.figures.items():
            if name == "rollout_s":
                self._figures["seconds"] += value / len(self._takes)
            else:
                self._figures[name] = max(self._figures[name], value)
        if step.frame.is_last:
            self._finish(step)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._abandon()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._abandon()

    def _finish(self, step: Step) -> None:
        films, self._films = self._films, {}
        for film in films.values():
            film.finish()
        for episode, take in self._takes.items():
            filmed = {"film_from_s": films[episode].from_s} if episode in films and films[episode].sample else {}
            steered = sorted({key.strategy for key in step.with_signals if key.episode is episode})
            record = {"take": take, **self._describe(episode), "used_signals": steered, **filmed, **self._figures}
            self.run.append("episode", record)  # last, so that it implies the rows and the pictures

    def _describe(self, episode: Episode) -> Record:
        """Return what tells whether two results had the same clip, link and budget."""
        window, link = episode.window, self.config.link
        clip = {"drive_id": window.drive.identity, "clip_id": clip_digest(window), "journey": window.drive.journey}
        budgets = {strategy.name: budget_of(strategy, episode.scenario, link) for strategy in self.config.strategies}
        uplink = {"trace_id": episode.trace.identity, "delay_ms": link.delay_ms, "loss": link.loss, "budgets": budgets}
        return episode.key | clip | {"frames": len(window.indices), "fps": window.fps} | uplink

    def _abandon(self) -> None:
        """Drop the half-written videos of a clip that did not reach its end."""
        films, self._films = self._films, {}
        for film in films.values():
            film.abandon()
