"""The driving study as a LightningModule, so that it runs on the same Trainer as the other jobs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from lightning import LightningModule

from genpd.reporting.driving import condition_of
from genpd.reporting.driving_film import filming
from genpd.runs.problems import ProblemLog
from genpd.runs.run_folder import Record, RunFolder
from genpd.simulation.driving.driver import Gains
from genpd.simulation.driving.study import HOLD, Condition, Study
from genpd.simulation.driving.trip import Trip, count_reversals

PATH_COLUMNS = ("time_s", "x_m", "y_m", "offset_m", "steering_rad")


@dataclass(frozen=True)
class Drives:
    """One process's batches: a condition, and the number of a street."""

    pending: Sequence[tuple[Condition, int]]
    label = "drives"

    def __iter__(self) -> Iterator[tuple[Condition, int]]:
        return iter(self.pending)

    def remaining(self) -> int:
        return len(self.pending)


class DrivingModule(LightningModule):
    """Tunes the driver for each condition, drives its streets, and keeps both in a run's journal.

    Args:
        study: What is driven.
        model: What to call its predictor.
        run: The folder. Gains that it already holds are used again.
    """

    def __init__(self, study: Study, model: str, run: RunFolder) -> None:
        super().__init__()
        self.study, self.model, self.run = study, model, run
        self._problems = ProblemLog(run)
        self._gains = {condition_of(record): Gains(*record["gains"]) for record in run.records("tuning")}

    def test_step(self, batch: tuple[Condition, int], batch_idx: int = 0) -> dict[str, Any] | None:
        """Drive one street, and return its `episode` record. Once the model has failed, only `hold` goes on."""
        condition, number = batch
        if condition.display == HOLD:
            return {"episode": self._drive(condition, number)}
        if self._problems.has_failed(self.model, ""):
            return None
        try:
            self._load()
            return {"episode": self._drive(condition, number)}
        except OSError:
            raise
        except Exception as error:
            self._problems.fail(self.model, "", error)
            return None

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def _load(self) -> None:
        predictor = self.study.predictor
        if predictor and not predictor.is_loaded:
            self._problems.note_weights(self.model, predictor.load(self.trainer.strategy.root_device).provenance)

    def _drive(self, condition: Condition, number: int) -> Record:
        if condition not in self._gains:
            self._gains[condition], trips = self.study.tune(condition)
            tried = [{"gains": trip.gains, "street": trip.street.seed, "cost": trip.cost} for trip in trips]
            self.run.append("tuning", {**condition._asdict(), "gains": self._gains[condition], "tried": tried})
        with ExitStack() as stack:
            on_sample = None if number else stack.enter_context(filming(self.run.path, condition))
            trip = self.study.drive(condition, self.study.streets[number], self._gains[condition], on_sample=on_sample)
        record = {**condition._asdict(), "street": trip.street.seed, "number": number, **_figures(trip)}
        self.run.append("episode", record)
        return record


def _figures(trip: Trip) -> Record:
    """Return a trip's figures, and its path."""
    path = {name: [round(getattr(sample, name), 4) for sample in trip.samples] for name in PATH_COLUMNS}
    offsets_m, seconds = np.array([sample.offset_m for sample in trip.samples]), len(trip.samples) / trip.fps
    ages_s = [sample.age_s for sample in trip.samples if np.isfinite(sample.age_s)]
    line = np.array([trip.street.at(sample.time_s).point for sample in trip.samples]).round(3)
    return {
        "seconds": seconds,
        "lane_rms_m": float(np.sqrt(np.mean(offsets_m**2))),
        "lane_max_m": float(np.abs(offsets_m).max()),
        "departures": int(trip.has_departed),
        "reversals_per_min": 60 * count_reversals(path["steering_rad"]) / seconds,
        "speed_mps": fmean(sample.speed_mps for sample in trip.samples),
        "age_ms": 1000 * fmean(ages_s) if ages_s else None,
        "predicted_share": fmean(sample.is_predicted for sample in trip.samples),
        **trip.gains._asdict(),
        "path": path | {"line_x_m": line.real.tolist(), "line_y_m": line.imag.tolist()},
    }
