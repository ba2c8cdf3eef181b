"""Timed frames and signals from videos, folders, data sets, bags and the built-in scenes."""

from genpd.sources.discover import find_footage
from genpd.sources.drive import Drive, Skipped
from genpd.sources.footage import Footage
from genpd.sources.settings import DataSettings
from genpd.sources.splits import choose_split

__all__ = ["DataSettings", "Drive", "Footage", "Skipped", "choose_split", "find_footage"]
