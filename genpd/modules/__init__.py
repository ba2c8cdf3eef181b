"""LightningModules: one for any predictor, and one for the multi-agent pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genpd.modules.predictor import PredictorModule
    from genpd.modules.simulation import AgentPipelineModule

__all__ = ["AgentPipelineModule", "PredictorModule"]
_MODULES = {"AgentPipelineModule": "simulation", "PredictorModule": "predictor"}


def __getattr__(name: str) -> Any:
    """Import each only when it is asked for: the benchmark needs nothing of the simulator."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
