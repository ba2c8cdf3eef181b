"""Finds what moves against the scenery in the newest frame of a track, from motion alone: there is no detector."""

from functools import cmp_to_key

import cv2
import numpy as np

from genpd.predictors.motion.blobs import find_blobs
from genpd.predictors.motion.fields import NEIGHBOURS, median_motion
from genpd.predictors.motion.fitting import MotionFit, stays
from genpd.predictors.motion.mover import Mover, hull
from genpd.predictors.motion.newcomers import find_newcomers
from genpd.predictors.motion.search import Search, surroundings
from genpd.predictors.motion.thumbnail import CELL
from genpd.predictors.motion.track import Track

MIN_BLOB_SHARE = 0.6  # a blob is lifted whole, or not at all
MUCH_SMALLER = 0.3  # by area


def find_movers(track: Track) -> tuple[list[Mover], list[np.ndarray]]:
    """Return what moves against the scenery, and the cells (h, w) of each blob, whose measured flow means little.

    The movers are in the order in which to draw them.
    """
    movers, blobs = _tracked(track) if track.pairs > 1 else ([], [])
    cells, older = (track.thumbnail(index).cells for index in (0, min(2, track.pairs)))
    for newcomer in find_newcomers(cells, older, surroundings(track.pair(0).flow)):
        if not any((newcomer & taken).any() for taken in (*blobs, *(mover.cells for mover in movers))):
            movers.append(_held(newcomer, median_motion(track.pair(0).flow) * CELL / track.spans[0]))
    return sorted(movers, key=cmp_to_key(_is_in_front)), blobs


def _is_in_front(first: Mover, second: Mover) -> int:
    """Return over 0 for yes. What stands lower is nearer; what is much smaller goes on top, lest it be hidden."""
    if min(first.area, second.area) < MUCH_SMALLER * max(first.area, second.area):
        return second.area - first.area
    return int(first.outline[:, 1].max() - second.outline[:, 1].max())


def _held(cells: np.ndarray, whole_shift: np.ndarray) -> Mover:
    """Return a mover that stays where it was seen."""
    silhouette = cv2.resize(cells, None, fx=CELL, fy=CELL, interpolation=cv2.INTER_NEAREST)
    outline, body = hull(silhouette), cells / np.float32(cells.sum())
    return Mover(outline, silhouette, outline.mean(0), np.zeros(2), 0.0, whole_shift, body, cells)


def _tracked(track: Track) -> tuple[list[Mover], list[np.ndarray]]:
    search = Search(track)
    blobs = list(find_blobs(search.change, [track.thumbnail(index).cells for index in range(2)]))
    movers = []
    for candidate in search.candidates():
        shares = [share for blob in blobs if (share := cv2.mean(candidate.cells, blob)[0])]
        box = np.multiply(cv2.boundingRect(cv2.erode(candidate.cells, NEIGHBOURS)), CELL)
        if min(shares, default=1) < MIN_BLOB_SHARE or not stays(search, box, candidate.shift):
            continue
        if mover := MotionFit(track, search, candidate).mover(is_in_blob=bool(shares)):
            movers.append(mover)
            cv2.fillConvexPoly(search.free, mover.outline // CELL, 0)
    return movers, blobs
