"""nuScenes: a camera's key frames are in `samples/CAM_*`, and those between them in `sweeps/CAM_*`."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.sources.frames import IMAGE_SUFFIXES, FramesDrive
from genpd.sources.names import ImageSeries, numbered_series

PATTERN = re.compile(r".+__cam_\w+__#")
HALVES = ("samples", "sweeps")


class NuScenesDrive(FramesDrive):
    """One camera of one log, from both folders."""

    @classmethod
    def fits(cls, folder: Path, series: ImageSeries) -> bool:
        return (
            series.stamps_s is not None
            and bool(PATTERN.fullmatch(series.pattern))
            and folder.absolute().parent.name in HALVES
        )

    @classmethod
    def complete(cls, folder: Path, series: ImageSeries) -> tuple[Path, ImageSeries]:
        root = folder.absolute().parents[1] if len(folder.parts) < 2 else folder.parents[1]
        samples, sweeps = (root / half / folder.absolute().name for half in HALVES)
        keys, between = (_series_in(half).get(series.pattern) for half in (samples, sweeps))
        if between is None:
            raise InputError(f"{samples} holds only key frames, 0.5 s apart. Download nuScenes' sweeps beside it.")
        if keys is None:
            return sweeps, between
        names = between.names + [str(samples.absolute() / name) for name in keys.names]
        stamps_s = np.concatenate(
            [between.stamps_s, [int(Path(name).stem.rpartition("_")[2]) / 1e6 for name in keys.names]]
        )
        order = np.argsort(stamps_s)
        ticks = np.arange(len(names), dtype=float)
        return sweeps, ImageSeries(series.pattern, [names[place] for place in order], ticks, None, stamps_s[order])

    @classmethod
    def name_for(cls, place: Path, series: ImageSeries) -> str:
        return (place.parent.parent / series.pattern.removesuffix("__#")).as_posix()

    @classmethod
    def recording_for(cls, real_folder: Path, series: ImageSeries, has_company: bool) -> str:
        return str(real_folder.parent.parent / series.pattern)


def _series_in(folder: Path) -> dict[str, ImageSeries]:
    try:
        return _listed(folder.absolute(), folder.stat().st_mtime_ns)
    except OSError:
        return {}


@lru_cache(2)
def _listed(folder: Path, _changed_ns: int) -> dict[str, ImageSeries]:
    names = [path.name for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    return {series.pattern: series for series in numbered_series(folder, names)}
