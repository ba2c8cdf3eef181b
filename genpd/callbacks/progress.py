"""One progress bar for a test run."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from genpd.core.progress import progress_bar


class Progress(Callback):
    """Counts batches against the data module's `remaining()`, on the first process."""

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        self.bar = progress_bar(data.label, data.remaining(), trainer.is_global_zero)

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()
