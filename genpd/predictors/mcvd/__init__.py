"""Masked conditional video diffusion (Voleti et al., 2022, arXiv:2205.09853)."""

from genpd.predictors.mcvd.architecture import Architecture
from genpd.predictors.mcvd.predictor import Mcvd

__all__ = ["Architecture", "Mcvd"]
