"""Predictive display for teleoperation: predict the present from delayed video."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from genpd.core.errors import InputError, PredictionError

if TYPE_CHECKING:
    from genpd.agents.detectors import load_detector
    from genpd.agents.trigger import Trigger
    from genpd.core.signals import Signals
    from genpd.display.display import PredictiveDisplay, Shown
    from genpd.predictors import Forecast, Frame, GridPredictor, History, Predictor
    from genpd.predictors.egomotion import Calibration
    from genpd.predictors.network import NetworkPredictor
    from genpd.registry import load_predictor
    from genpd.teleop.operator import Operator
    from genpd.teleop.vehicle import Vehicle

__version__ = "0.2.0"
if Path(__file__).with_name("configs").is_file():  # a clone without symlinks has a text file for each link
    __path__.append(str(Path(__file__).parents[1]))

__all__ = [
    "Calibration",
    "Forecast",
    "Frame",
    "GridPredictor",
    "History",
    "InputError",
    "NetworkPredictor",
    "Operator",
    "PredictionError",
    "PredictiveDisplay",
    "Predictor",
    "Shown",
    "Signals",
    "Trigger",
    "Vehicle",
    "load_detector",
    "load_predictor",
]
_MODULES = {
    "load_detector": "agents.detectors",
    "Trigger": "agents.trigger",
    "load_predictor": "registry",
    "PredictiveDisplay": "display.display",
    "Shown": "display.display",
    "Frame": "core.frame",
    "Signals": "core.signals",
    "Calibration": "predictors.egomotion",
    "NetworkPredictor": "predictors.network",
    "Operator": "teleop.operator",
    "Vehicle": "teleop.vehicle",
}


def __getattr__(name: str) -> Any:
    """Import torch only when a name needs it, so that `--help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module 'genpd' has no attribute {name!r}")
    return getattr(import_module(f"genpd.{_MODULES.get(name, 'predictors')}"), name)
