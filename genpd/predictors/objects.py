"""Objects that a trigger announced, and drawing them as moving layers."""

from dataclasses import dataclass

import cv2
import numpy as np

Box = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class AnnouncedObject:
    """What the vehicle said of a new object.

    Attributes:
        id: Its track. A later announcement with the same id replaces this one.
        label: Its class, such as "car"; empty if unknown.
        time_s: The capture time of the frame that it was cut from.
        box: Left, top, right and bottom, as fractions of the picture.
        mask: uint8 coverage (h, w), 0 to 255, stretched over `box`.
        crop: uint8 RGB, stretched over `box`; None for a bare mask.
        velocity: How fast each edge of `box` moves, in fractions of the picture a second.
        lifetime_s: How long after `time_s` it may be drawn.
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
        left, top, right, bottom = np.add(self.box, np.multiply(self.velocity, t_s - self.time_s)).tolist()
        return left, top, right, bottom

    def draw(self, image: np.ndarray, t_s: float) -> None:
        """Paint `crop` onto uint8 RGB `image`, in place, where the object is at `t_s`."""
        height, width = image.shape[:2]
        left, top, right, bottom = np.multiply(self.box_at(t_s), (width, height, width, height)).tolist()
        x0, y0, x1, y1 = max(0, round(left)), max(0, round(top)), min(width, round(right)), min(height, round(bottom))
        if self.crop is None or x1 <= x0 or y1 <= y0:
            return

        def placed(layer: np.ndarray) -> np.ndarray:
            scale_x, scale_y = (right - left) / layer.shape[1], (bottom - top) / layer.shape[0]
            matrix = np.array([[scale_x, 0, left - x0 + (scale_x - 1) / 2], [0, scale_y, top - y0 + (scale_y - 1) / 2]])
            return cv2.warpAffine(layer, matrix, (x1 - x0, y1 - y0), borderMode=cv2.BORDER_REPLICATE)

        coverage = placed(self.mask).astype(np.float32) / 255
        image[y0:y1, x0:x1] = cv2.blendLinear(placed(self.crop), image[y0:y1, x0:x1], coverage, 1 - coverage)
