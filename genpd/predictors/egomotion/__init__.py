"""The vehicle's own motion: measured in the pictures, related to its signals, and reckoned ahead from them."""

from genpd.predictors.egomotion.calibration import Calibration

__all__ = ["Calibration"]
