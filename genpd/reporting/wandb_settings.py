"""The `--wandb-*` options, apart from the library, which is slow to import."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WandbSettings:
    """How a command's W&B runs are filed.

    Attributes:
        name: Names a training's run, and comes first in the names of the others.
        tags: Given to each run.
        uploads_model: Log the trained model as an artifact.
    """

    name: str | None = None
    tags: tuple[str, ...] = ()
    uploads_model: bool = False
