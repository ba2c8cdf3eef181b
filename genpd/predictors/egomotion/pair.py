"""What odometry is given."""

from dataclasses import dataclass

import numpy as np

from genpd.predictors.egomotion.camera import Grid


@dataclass(frozen=True)
class FramePair:
    """Two frames, and the flow between them.

    Attributes:
        start_s: When the older was captured.
        end_s: When the newer was.
        grid: The cells that were measured.
        older: uint8 grey, a few pixels to a cell.
        newer: The same.
        flow: (rows, columns, 2): where each cell of the newer was in the older, in cells.
        texture: (2, rows, columns): the mean squared gradient across and down.
        mismatch: (rows, columns): the grey levels that the flow leaves unexplained.
    """

    start_s: float
    end_s: float
    grid: Grid
    older: np.ndarray
    newer: np.ndarray
    flow: np.ndarray
    texture: np.ndarray
    mismatch: np.ndarray

    @property
    def pixels(self) -> Grid:
        """The grid whose cells are the pixels of the grey frames."""
        return Grid(self.newer.shape[1], self.newer.shape[0], self.grid.aspect)
