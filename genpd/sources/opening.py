"""Opening the one source of `predict` or `live`."""

import logging
from pathlib import Path

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources.address import find_address
from genpd.sources.capture import CaptureFeed
from genpd.sources.discover import SYNTHETIC, find_footage
from genpd.sources.drive import Drive
from genpd.sources.feed import DriveFeed, Feed
from genpd.sources.settings import DataSettings

logger = logging.getLogger(__name__)


def open_drive(source: str, settings: DataSettings) -> Drive:
    """Open a video, a bag, a folder of frames, or `synthetic`."""
    if address := find_address(source):
        raise InputError(f"{address.name} is not a recording. Watch it with `genpd live`.")
    if source != SYNTHETIC and not (source and Path(source).expanduser().exists()):
        name = source.rpartition("@")[2] if ":" in source else source  # it may be a URL that lacks its scheme
        raise InputError(f"There is no file {name!r}. Check the path; a stream's starts like rtsp://.")
    footage = find_footage([source], settings)
    drives = footage.drives
    if len(drives) > 1:
        raise InputError(f"{source} holds {len(drives)} recordings. Name one, or choose a camera with `data.topic`.")
    if len(drives[0].times_s) < 2:
        raise InputError(f"{source} has fewer than two frames. Use a longer recording.")
    for skipped in footage.skipped:
        logger.warning("Left out %s: %s", skipped.name, skipped.reason)
    return drives[0]


def open_feed(source: str, settings: DataSettings, size: Size | None, latency_s: float | None = None) -> Feed:
    """Open a camera, a stream, or whatever `open_drive` does. Nothing is read yet.

    `latency_s` is a camera's or a stream's own delay, if that is known. A recording has none.
    """
    address = find_address(source)
    return CaptureFeed(address, size, latency_s) if address else DriveFeed(open_drive(source, settings), size)
