"""Kept until the live page has moved."""

from genpd.simulation.scenario import LinkSettings  # noqa: F401
