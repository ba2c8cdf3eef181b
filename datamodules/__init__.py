"""Windows of frames, and the LightningDataModules that serve them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genpd.datamodules.drives import CarlaDataModule, CityscapesDataModule, DriveDataModule

__all__ = ["CarlaDataModule", "CityscapesDataModule", "DriveDataModule"]


def __getattr__(name: str) -> Any:
    """Import Lightning only when a name needs it: cutting windows does not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("genpd.datamodules.drives"), name)
