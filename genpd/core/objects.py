"""Objects that a trigger announced, and drawing them as moving layers."""

from dataclasses import dataclass

import cv2
import numpy as np

Box = tuple[float, float, float, float]


def as_box(edges: np.ndarray) -> Box:
    """Return four numbers as a plain tuple."""
    left, top, right, bottom = edges.tolist()
    return left, top, right, bottom


@dataclass(frozen=True, eq=False)
class AnnouncedObject:
    """What the vehicle said of a new object.

    Attributes:
        id: Its track. A later announcement with the same id replaces this one.
        label: Its class, such as "car"; empty if unknown.
        time_s: The capture time of the frame that it was cut from.
        box: Left, top, right and bottom, as fractions of the picture; it may reach outside.
        mask: uint8 coverage (h, w), 0 to 255, stretched over `box`.
        crop: uint8 RGB, stretched over `box`; None for a bare mask.
        velocity: How fast each edge of `box` moves, in fractions of the picture a second.
        lifetime_s: How long after `time_s` it may be drawn; 0 withdraws the object.
    """

    id: int
    label: str
    time_s: float
    box: Box
    mask: np.ndarray
    crop: np.ndarray | None = None
    velocity: Box = (0.0, 0.0, 0.0, 0.0)
    lifetime_s: float = 1.0

    def box_at(self, t_s: float) -> Box:
        return as_box(np.add(self.box, np.multiply(self.velocity, t_s - self.time_s)))

    def draw(self, image: np.ndarray, t_s: float) -> None:
        """Paint `crop` onto uint8 RGB `image`, in place, where the object is at `t_s`."""
        if self.crop is not None and (region := self._region(image, t_s)):
            coverage = self._placed(self.mask, image, t_s, region).astype(np.float32) / 255
            crop = self._placed(self.crop, image, t_s, region)
            image[region] = cv2.blendLinear(crop, image[region], coverage, 1 - coverage)

    def draw_mask(self, coverage: np.ndarray, t_s: float) -> None:
        """Add `mask` to uint8 `coverage` (H, W), in place, where the object is at `t_s`."""
        if region := self._region(coverage, t_s):
            coverage[region] = np.maximum(coverage[region], self._placed(self.mask, coverage, t_s, region))

    def _pixel_box(self, canvas: np.ndarray, t_s: float) -> list[float]:
        return np.multiply(self.box_at(t_s), canvas.shape[1::-1] * 2).tolist()

    def _region(self, canvas: np.ndarray, t_s: float) -> tuple[slice, slice] | None:
        left, top, right, bottom = self._pixel_box(canvas, t_s)
        x0, y0 = max(0, round(left)), max(0, round(top))
        x1, y1 = min(canvas.shape[1], round(right)), min(canvas.shape[0], round(bottom))
        return (slice(y0, y1), slice(x0, x1)) if x0 < x1 and y0 < y1 else None

    def _placed(self, layer: np.ndarray, canvas: np.ndarray, t_s: float, region: tuple[slice, slice]) -> np.ndarray:
        left, top, right, bottom = self._pixel_box(canvas, t_s)
        rows, columns = region
        scale_x, scale_y = (right - left) / layer.shape[1], (bottom - top) / layer.shape[0]
        shift_x, shift_y = left - columns.start + (scale_x - 1) / 2, top - rows.start + (scale_y - 1) / 2
        matrix = np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y]])
        size = columns.stop - columns.start, rows.stop - rows.start
        return cv2.warpAffine(layer, matrix, size, borderMode=cv2.BORDER_REPLICATE)
