"""One progress bar for a test run."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from genpd.core.progress import progress_bar


class Progress(Callback):
    """Counts batches against the `remaining()` of the data module or the loader, on the first process."""

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data: Any = trainer.datamodule or trainer.test_dataloaders  # type: ignore[attr-defined]
        self.bar = progress_bar(data.label, data.remaining(), trainer.is_global_zero)

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()
