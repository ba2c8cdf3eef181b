"""Resampling of pictures and of fields that point from each pixel to another."""

from functools import lru_cache

import cv2
import numpy as np

from genpd.core.size import Size

NEIGHBOURS = np.ones((3, 3), np.uint8)  # the kernel that grows or shrinks a mask by one


def size_of(image: np.ndarray) -> Size:
    """Return the size of an (H, W, ...) array."""
    return Size(image.shape[1], image.shape[0])


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize (H, W, ...), averaging when it shrinks and interpolating linearly when it grows."""
    while image.shape[1] > 2 * size.width and image.shape[0] > 2 * size.height:  # halving is OpenCV's fast path
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    if size_of(image) == size:
        return image
    shrinks = image.shape[1] >= size.width and image.shape[0] >= size.height
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def resize_flow(flow: np.ndarray, size: Size) -> np.ndarray:
    """Move a flow (h, w, 2) in its own pixels to a grid of `size`, in that grid's pixels."""
    return resize(cv2.multiply(flow, (size.width / flow.shape[1], size.height / flow.shape[0])), size)


@lru_cache(maxsize=8)
def pixel_grid(size: Size) -> np.ndarray:
    """Return each pixel's (x, y) as read-only float32 (H, W, 2)."""
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
    grid.flags.writeable = False
    return grid


def warp(image: np.ndarray, flow: np.ndarray, outside: int | None = None) -> np.ndarray:
    """Read `image` (H, W, ...) where `flow` (h, w, 2) points. Beyond its edge lies `outside`, or else the border."""
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    offsets = resize_flow(flow, size_of(image))
    return cv2.remap(image, offsets, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, None, border, outside or 0)


def inpaint(image: np.ndarray, known: np.ndarray, row_distance: float = 1.0) -> np.ndarray:
    """Interpolate `image` (H, W, C) from its `known` (H, W) pixels, as float32, by inverse square distance.

    The greater the `row_distance`, the more each row is continued on its own.
    """
    down, across = (np.subtract.outer(*[np.arange(side, dtype=np.float32)] * 2) for side in known.shape)
    weights = known + np.float32(1e-12)  # with nothing known, it is a blur
    planes = np.concatenate([image.transpose(2, 0, 1) * weights, weights[None]])
    sums = (1 / (1 + (down * row_distance) ** 2)) @ planes @ (1 / (1 + across**2))
    return np.ascontiguousarray((sums[:-1] / sums[-1]).transpose(1, 2, 0))


def length(vectors: np.ndarray) -> np.ndarray:
    """Return |x| + |y| of (..., 2)."""
    return np.abs(vectors[..., 0]) + np.abs(vectors[..., 1])


def median_motion(flow: np.ndarray) -> np.ndarray:
    """Return the median (x, y) of a flow (h, w, 2), from a sample of its cells."""
    samples = flow[::2, ::2].reshape(-1, 2)
    return np.sort(samples, axis=0)[len(samples) // 2]
