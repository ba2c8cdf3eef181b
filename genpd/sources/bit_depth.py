"""Pictures of 16 bits, of which a sensor may fill only the low 10 or 12."""

from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np

from genpd.core.errors import InputError

DEPTHS = (8, 10, 12, 14, 16)
SAMPLES = 8


class BitDepth:
    """Scales all of a drive's pictures alike, by the bits that a few of them, spread over it, use."""

    def __init__(self) -> None:
        self._bits: int | None = None

    def to_8_bits(self, read: Callable[[int], np.ndarray], index: int, count: int) -> np.ndarray:
        """Return `read(index)` as uint8, where `read` gives any of `count` pictures as it is stored."""
        image = read(index)
        if image.dtype == np.uint8:
            return image
        if self._bits is None:
            brightest = []
            for sample in np.unique(np.linspace(0, count - 1, SAMPLES).astype(int)).tolist():
                with suppress(InputError):
                    brightest.append(int(read(sample).max()))
            self._bits = next(bits for bits in DEPTHS if max(brightest, default=0xFFFF) < 1 << bits)
        return cv2.convertScaleAbs(image, alpha=255 / ((1 << self._bits) - 1))
