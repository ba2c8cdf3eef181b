"""Finding drives, and measuring their even runs."""

from genpd.sources import DataSettings, find_footage
from genpd.sources.thinning import even_runs


def find(path, **settings):
    return find_footage([str(path)], DataSettings(**settings))


def run_lengths(drive):
    return [len(run) for run, _ in even_runs(drive, drive.fps)]
