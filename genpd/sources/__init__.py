"""Timed frames from videos, folders, data sets, bags and the built-in scenes."""

from genpd.sources.discover import Footage, find_footage
from genpd.sources.drive import Drive, Skipped
from genpd.sources.settings import DataSettings

__all__ = ["DataSettings", "Drive", "Footage", "Skipped", "find_footage"]
