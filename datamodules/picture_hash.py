"""A perceptual hash of frames, which outlasts re-encoding and resizing.

A frame is shrunk to 17x17 grey cells. The hash holds the mixed second difference between them, in five levels. That
is zero on flat areas, smooth gradients and straight borders, which unrelated footage has in common.
"""

import base64
import zlib
from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np

from genpd.core.errors import InputError
from genpd.core.size import Size
from genpd.sources import Drive

SIDE = 16
LENGTH = SIDE * SIDE
THUMBNAIL = Size(4 * (SIDE + 1), 4 * (SIDE + 1))
SATURATION_LEVELS = 12  # stronger contrast counts no more, so that a caption cannot outweigh the scene
MIN_ENERGY = 12  # a hash with less is of a blank picture, and matches nothing
MIN_COSINE = 0.75  # a copy at half the size and CRF 35 has about 0.9; unrelated drives have under 0.4
CLOSE_COSINE = 0.4
BANDS, MIN_BAND_AGREEMENT, BAND_NOISE = 4, 0.4, 12
MAX_HASHES = 1 << 20  # of one drive


def hash_frame(drive: Drive, index: int) -> np.ndarray:
    """Return int8 (LENGTH,); all zero for a blank frame, or one that cannot be decoded."""
    try:
        (picture,) = drive.pictures(index, [THUMBNAIL], stretch=True)
    except InputError:
        return np.zeros(LENGTH, np.int8)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    cells = cv2.resize(grey, (SIDE + 1, SIDE + 1), interpolation=cv2.INTER_AREA)
    cells = 20 * np.sqrt(cells + 4)  # brings out what there is to see at night
    levels = np.rint(2 * np.tanh(np.diff(np.diff(cells, axis=0), axis=1).ravel() / SATURATION_LEVELS))
    return (levels * (levels @ levels >= MIN_ENERGY)).astype(np.int8)


def encode(hashes: Sequence[np.ndarray]) -> str:
    """Spell hashes as text."""
    return base64.b64encode(zlib.compress(b"".join(one.tobytes() for one in hashes))).decode()


def decode(text: str) -> np.ndarray:
    """Read what `encode` wrote, as int8 (N, LENGTH).

    Raises:
        ValueError, zlib.error: If it is damaged.
    """
    packed = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), MAX_HASHES * LENGTH)
    return np.frombuffer(packed, np.int8).reshape(-1, LENGTH)


class Similarity(IntEnum):
    """How a picture compares with others. `CLOSE` is how a frame looks beside the next."""

    BLANK, UNLIKE, CLOSE, SAME = range(4)


class HashIndex:
    """Finds a picture among the hashes (N, LENGTH) of others."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes = hashes[hashes.any(axis=1)].astype(np.float32)
        self._norms = np.linalg.norm(self._hashes, axis=1)

    def similarity(self, query: np.ndarray) -> Similarity:
        """Tell how like the nearest of them a picture is."""
        if not query.any():
            return Similarity.BLANK
        query = query.astype(np.float32)
        cosines = self._hashes @ query / (self._norms * np.linalg.norm(query))
        near = self._hashes[cosines > MIN_COSINE]
        # Every horizontal band must agree, or a shared bonnet or caption could carry two dark pictures.
        near, query = near.reshape(-1, BANDS, LENGTH // BANDS), query.reshape(BANDS, -1)
        agreement = (2 * (near * query).sum(-1) + BAND_NOISE) / ((near**2).sum(-1) + (query**2).sum(-1) + BAND_NOISE)
        if (agreement > MIN_BAND_AGREEMENT).all(axis=1).any():
            return Similarity.SAME
        return Similarity.CLOSE if (cosines > CLOSE_COSINE).any() else Similarity.UNLIKE
