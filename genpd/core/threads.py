"""OpenCV's pool of threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2


@contextmanager
def opencv_threads(count: int) -> Iterator[None]:
    """Let OpenCV use `count` threads in the block, or one at least. The setting is the whole process's."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(max(1, count))
    try:
        yield
    finally:
        cv2.setNumThreads(before)
