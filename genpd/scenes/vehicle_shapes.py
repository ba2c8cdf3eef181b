"""The dimensions of each kind of vehicle."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Shape:
    """A vehicle's dimensions in metres.

    Attributes:
        name: Its COCO class.
        width: Across the body.
        waist: The height above which the sides lean in.
        lean: How far each side has leant in at the roof.
        wheel: The wheels' radius.
        outline: (distance from the tail, height) over the top from tail to nose.
        panels: What lies between each two points: Tail, Nose, Glass, Doors or plain Paint.
        windows: The side windows, as (left, right) at the bottom, then at the top.
        glazing: The heights of the side windows' bottom and top.
    """

    name: str
    width: float
    waist: float
    lean: float
    wheel: float
    outline: tuple[tuple[float, float], ...]
    panels: str
    windows: tuple[tuple[float, float, float, float], ...]
    glazing: tuple[float, float]


SHAPES = (
    Shape("car", 1.8, 0.98, 0.22, 0.33,
          ((0, 0), (0, 0.98), (0.6, 1.02), (1.3, 1.44), (2.65, 1.44), (3.45, 0.98), (4.5, 0.78), (4.5, 0)),
          "TPGPGPN", ((0.95, 2.0, 1.4, 2.0), (2.1, 3.22, 2.1, 2.62)), (1.01, 1.37)),
    Shape("car", 1.74, 0.98, 0.19, 0.31,
          ((0, 0), (0, 0.98), (0.45, 1.48), (2.25, 1.48), (3.05, 0.98), (3.95, 0.78), (3.95, 0)),
          "TGPGPN", ((0.45, 1.55, 0.75, 1.55), (1.65, 2.82, 1.65, 2.22)), (1.01, 1.4)),
    Shape("car", 1.88, 1.14, 0.17, 0.38,
          ((0, 0), (0, 1.14), (0.3, 1.72), (2.8, 1.72), (3.45, 1.14), (4.6, 0.98), (4.6, 0)),
          "TGPGPN", ((0.3, 1.05, 0.5, 1.05), (1.17, 2.05, 1.17, 2.05), (2.15, 3.25, 2.15, 2.76)),
          (1.17, 1.63)),
    Shape("truck", 1.96, 1.2, 0.1, 0.35,
          ((0, 0), (0, 1.2), (0.06, 2.2), (3.65, 2.2), (4.4, 1.2), (5.1, 0.98), (5.1, 0)),
          "TDPGPN", ((3.05, 4.2, 3.05, 3.7),), (1.27, 1.95)),
    Shape("truck", 2.3, 1.25, 0.0, 0.46,
          ((0, 0), (0, 1.25), (0, 3.2), (5.1, 3.2), (5.1, 2.45), (6.65, 2.4), (7.0, 1.25), (7.0, 0)),
          "TDPPPGN", ((5.6, 6.75, 5.6, 6.52),), (1.45, 2.2)),
    Shape("bus", 2.45, 1.3, 0.04, 0.48,
          ((0, 0), (0, 1.3), (0, 1.7), (0.05, 3.0), (9.85, 3.0), (10.0, 1.3), (10.0, 0)),
          "TPGPGN", tuple((x, x + 1.4, x, x + 1.4) for x in 0.4 + 1.55 * np.arange(6)), (1.45, 2.6)),
)  # fmt: skip
