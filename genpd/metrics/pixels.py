"""Measures of one 8-bit RGB frame, (H, W, 3), against another."""

import math

import cv2
import numpy as np

PEAK = 255
ROUNDING_MSE = 1 / 12  # of 8-bit samples; it keeps the PSNR of identical frames finite
SSIM_WINDOW = cv2.getGaussianKernel(11, 1.5, cv2.CV_32F)
SSIM_C1, SSIM_C2 = (0.01 * PEAK) ** 2, (0.03 * PEAK) ** 2


def mad(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Mean absolute difference, 0 to 255 (Eq. 3)."""
    return cv2.norm(predicted, truth, cv2.NORM_L1) / truth.size


def mse(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Mean squared error, on the 0 to 255 scale."""
    return cv2.norm(predicted, truth, cv2.NORM_L2SQR) / truth.size


def psnr_db(mean_squared_error: float) -> float:
    """Peak signal-to-noise ratio of an error on the 0 to 255 scale."""
    return 10 * math.log10(PEAK**2 / max(mean_squared_error, ROUNDING_MSE))


def gradient(image: np.ndarray) -> float:
    """Mean absolute difference between horizontal neighbours, plus that between vertical ones."""
    return mad(image[:, 1:], image[:, :-1]) + mad(image[1:], image[:-1])


def ssim(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Structural similarity over RGB: Gaussian window of 11, sigma 1.5, reflected borders."""
    total = 0.0
    for x, y in zip(cv2.split(predicted), cv2.split(truth), strict=True):
        # The sum and the difference carry all five of the usual moments in four filters.
        # Centring the sum keeps float32 from losing small variances in bright areas.
        both = cv2.addWeighted(x, 1, y, 1, -PEAK, dtype=cv2.CV_32F)
        apart = cv2.subtract(x, y, dtype=cv2.CV_32F)
        mean_both, variance_both = _moments(both)
        mean_apart, variance_apart = _moments(apart)
        mean_both += PEAK
        luminance = _similarity(np.square(mean_both, out=mean_both), np.square(mean_apart, out=mean_apart), SSIM_C1)
        luminance *= _similarity(variance_both, variance_apart, SSIM_C2)
        total += cv2.sumElems(luminance)[0]
    return total / truth.size


def _moments(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = cv2.sepFilter2D(image, -1, SSIM_WINDOW, SSIM_WINDOW)
    variance = cv2.sepFilter2D(np.square(image, out=image), -1, SSIM_WINDOW, SSIM_WINDOW)
    variance -= np.square(mean, out=image)
    return mean, variance


def _similarity(of_sum: np.ndarray, of_difference: np.ndarray, constant: float) -> np.ndarray:
    """Return (2ab + c) / (a² + b² + c) from (a + b)² and (a - b)², reusing their memory."""
    of_sum += 2 * constant
    numerator = of_sum - of_difference
    of_sum += of_difference
    numerator /= of_sum
    return numerator


def displacement_px(predicted: np.ndarray, truth: np.ndarray) -> float:
    """How far content is misplaced: the mean length of the optical flow from the truth to the prediction."""
    pad_y, pad_x = (max(0, 64 - side) for side in truth.shape[:2])  # DIS needs room for its pyramid
    grey = [
        cv2.copyMakeBorder(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 0, pad_y, 0, pad_x, cv2.BORDER_REPLICATE)
        for image in (truth, predicted)
    ]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(grey[0], grey[1], np.empty(0))
    return float(cv2.magnitude(*cv2.split(flow[: truth.shape[0], : truth.shape[1]])).mean())
