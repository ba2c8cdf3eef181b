"""Finding video that repeats its pictures, because it was saved at a higher rate than its camera's."""

from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np

SAMPLE_FRAMES = 31
THUMBNAIL = (64, 36)
SMALL_PIXELS = 128 * 128  # up to here, a packet's size is mostly its header's, and decoding costs nothing
TINY_SHARE = 0.1  # of a large packet's size
MIN_CHANGE = 0.5  # grey levels between two pictures of a moving camera
REPEAT_SHARE = 0.2  # of that change
MAX_NEW_SHARE = 0.86  # 25 FPS saved as 30 has five new pictures in six


def may_repeat(sizes_bytes: np.ndarray, is_key: np.ndarray, pixels: int) -> bool:
    """Tell from the packets alone whether decoding a sample is worth it: a repeat is tiny, or the same size again."""
    if len(sizes_bytes) < SAMPLE_FRAMES:
        return False
    if is_key.all():
        return bool(np.mean(np.diff(sizes_bytes) == 0) > 1 - MAX_NEW_SHARE)
    sizes_bytes = sizes_bytes[~is_key]
    is_tiny = sizes_bytes < TINY_SHARE * np.quantile(sizes_bytes, 0.9)
    return pixels <= SMALL_PIXELS or bool(is_tiny.mean() > 1 - MAX_NEW_SHARE)


def frames_per_picture(images: Iterable[np.ndarray]) -> float:
    """Return how often consecutive frames show each picture: 1 unless they repeat in a steady rhythm."""
    thumbnails = [cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA) for image in images]
    changes = np.array([cv2.absdiff(*pair).mean() for pair in pairwise(thumbnails)])
    usual = np.quantile(changes, 0.9)
    is_new = changes > REPEAT_SHARE * usual
    if usual < MIN_CHANGE or not 3 < is_new.sum() <= MAX_NEW_SHARE * len(changes):
        return 1.0
    beats = np.diff(np.flatnonzero(is_new if is_new.mean() <= 0.5 else ~is_new))
    if len(beats) < 3 or np.ptp(beats) > 1 or changes[is_new].min() < 2 * changes[~is_new].max():
        return 1.0
    return float(np.diff(np.flatnonzero(is_new)).mean())
