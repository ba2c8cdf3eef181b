"""Captions and marks drawn onto pictures."""

import math
from functools import lru_cache

import cv2
import numpy as np

from genpd.core.size import Size

Colour = tuple[int, int, int]

STATE_COLOURS = {"live": (23, 105, 47), "predicted": (21, 88, 184), "stale": (179, 38, 30)}
HATCH_LINES, HATCH_LEVELS = 90, 40  # lines down the picture, and how much lighter or darker they are
TRUTH_COLOUR, TEXT_COLOUR = (50, 56, 62), (255, 255, 255)
LABEL_FONT = cv2.FONT_HERSHEY_SIMPLEX
LABEL_FULL_SIZE = Size(900, 640)  # the panel in which the font has its own size


def labelled(image: np.ndarray, text: str, colour: Colour, scale: float | None = None) -> np.ndarray:
    """Draw a label in the top left corner, in place. By default its font grows with the picture."""
    scale = scale or min(image.shape[1] / LABEL_FULL_SIZE.width, image.shape[0] / LABEL_FULL_SIZE.height)
    thickness = math.ceil(1.5 * scale)
    (width, height), _ = cv2.getTextSize(text, LABEL_FONT, scale, thickness)
    margin = height // 2
    cv2.rectangle(image, (0, 0), (width + 2 * margin, height + 2 * margin), colour, cv2.FILLED)
    cv2.putText(image, text, (margin, height + margin), LABEL_FONT, scale, TEXT_COLOUR, thickness, cv2.LINE_AA)
    return image


def mark_unseen(image: np.ndarray, unseen: np.ndarray | None) -> np.ndarray:
    """Hatch the pixels of bool `unseen` (H, W) in place, with lines too thin and faint to hide anything."""
    if unseen is not None:
        rows, columns, flat = _hatching(*unseen.shape)
        chosen = np.flatnonzero(unseen.reshape(-1).take(flat))
        marked = rows[chosen], columns[chosen]
        pixels = image[marked].astype(np.int16)
        image[marked] = (pixels + np.where(pixels[:, 1:2] < 128, HATCH_LEVELS, -HATCH_LEVELS)).clip(0, 255)
    return image


@lru_cache(maxsize=4)
def _hatching(height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, columns and flat indices of a picture's diagonal lines."""
    spacing = max(6, height // HATCH_LINES)
    flat = np.flatnonzero(np.add.outer(np.arange(height), np.arange(width)) % spacing == 0)
    return *np.divmod(flat, width), flat
