"""Several models in one pass over the footage, as `evaluate` runs them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule

from genpd.callbacks.results import PredictedClip
from genpd.core.progress import duration, say
from genpd.datamodules.batches import Batch, clips_of
from genpd.datamodules.windows import Clip
from genpd.modules.predictor import PredictorModule
from genpd.predictors.pretrained.memory import GIB
from genpd.runs.problems import ProblemLog


class Comparison(LightningModule):
    """Gives each of `PendingClips` to its model's `PredictorModule`. A prediction's label is its row's name.

    A model loads when its first clip arrives, so a finished one never does. One that raises is recorded and dropped;
    the others go on.

    Args:
        rows: For each name in the results, a module and one of its `labels`.
        problems: Where failures go.
        clips_each: How many clips a model has at each size in this process, for the time estimate.
    """

    def __init__(self, rows: Mapping[str, tuple[PredictorModule, str]], problems: ProblemLog, clips_each: int) -> None:
        super().__init__()
        self.rows = rows  # not submodules: each places its own weights
        self.problems = problems
        self.clips_each = clips_each
        self._held_bytes = Counter[PredictorModule]()
        self._started: set[tuple[str, str]] = set()

    def setup(self, stage: str) -> None:
        for module, _ in self.rows.values():
            module.trainer = self.trainer

    def teardown(self, stage: str) -> None:
        for module, _ in self.rows.values():
            module.teardown(stage)
        self.rows, self._held_bytes = {}, Counter()  # the Trainer outlives the pass, and must not keep its weights

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def test_step(self, batch: Batch) -> dict[str, list[PredictedClip]] | None:
        name, (clip,) = batch["model"], clips_of(batch)
        if self.problems.has_failed(name, str(clip.size)):
            return None
        try:
            dataset = self.trainer.test_dataloaders.dataset  # type: ignore[union-attr]
            return {"predictions": [self._score(name, dataset.with_window(clip))]}
        except Exception as error:
            self.problems.fail(name, str(clip.size) if self.rows[name][0].predictor.is_loaded else "", error)
            return None

    def _score(self, name: str, clip: Clip) -> PredictedClip:
        (module, label), before_bytes = self.rows[name], self._allocated_bytes()
        others_bytes, is_first = before_bytes - self._held_bytes[module], (name, str(clip.size)) not in self._started
        if is_first:
            self.problems.note_weights(name, module.loaded().provenance)
            self._started.add((name, str(clip.size)))
        prediction = module.score(clip, label)
        self._held_bytes[module] += self._allocated_bytes() - before_bytes
        if "peak_vram_gib" in prediction.figures:  # the other models, and the measures' networks, share the device
            prediction.figures["peak_vram_gib"] -= others_bytes / GIB
        if is_first and module.predictor.slow and self.trainer.is_global_zero:
            seconds = prediction.figures["rollout_s"]
            total = f"about {duration(seconds * self.clips_each)} for {self.clips_each} clips"
            say(f"{name} at {clip.size}: {duration(seconds)} a rollout, so {total}.")
        return replace(prediction, label=name)

    def _allocated_bytes(self) -> int:
        return torch.cuda.memory_allocated(self.device) if self.on_gpu else 0
