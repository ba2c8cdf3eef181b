"""How two frames differ, measured in a fraction of a millisecond at any size."""

import cv2
import numpy as np

SAMPLES, CELLS = (256, 160), (64, 40)
MIN_NOISY_SHARE, MAX_NOISE_LEVELS, MAX_NOISE_CORRELATION = 0.5, 4.0, 0.15


class Signature:
    """A frame reduced for comparison.

    Attributes:
        samples: uint8 grey, at most (160, 256), of single pixels, which keep the sensor's noise.
        cells: float32 grey (2560,), their means on a grid of 64x40.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        size = min(SAMPLES[0], pixels.shape[1]), min(SAMPLES[1], pixels.shape[0])
        self.samples = cv2.cvtColor(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        self.cells = cv2.resize(self.samples.astype(np.float32), CELLS, interpolation=cv2.INTER_AREA).ravel()

    def change_from(self, other: "Signature") -> np.ndarray:
        """Return how far each cell differs, in levels of 255, beyond a change of overall brightness."""
        difference = self.cells - other.cells
        return np.abs(difference - np.partition(difference, difference.size // 2)[difference.size // 2])

    def differs_by_sensor_noise(self, other: "Signature") -> bool:
        """Whether most pixels differ, each independently of its neighbour. A codec's errors are sparse or smooth."""
        if np.count_nonzero(self.samples != other.samples) < MIN_NOISY_SHARE * self.samples.size:
            return False
        noise = (self.samples.astype(np.float32) - other.samples).clip(-MAX_NOISE_LEVELS, MAX_NOISE_LEVELS)
        noise -= noise.mean()
        return bool(abs((noise[:, 1:] * noise[:, :-1]).mean()) < MAX_NOISE_CORRELATION * noise.var())
