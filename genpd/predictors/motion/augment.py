"""Gives clean training clips the faults of real cameras, and motion that the clips themselves lack.

Clips are uint8 grey (T, H, W). Each function draws its own strength, from ranges written where they are used.
"""

import cv2
import numpy as np
from numpy.random import Generator

from genpd.predictors.motion.fields import resize, size_of
from genpd.size import Size


def roughen(clip: np.ndarray, size: Size, rng: Generator) -> np.ndarray:
    """Return a random variation of `clip`, of `size`."""
    if rng.random() < 0.04:
        clip = clip[::-1]
    is_parked = rng.random() < 0.08
    frames = (clip[:1].repeat(len(clip), axis=0) if is_parked else clip).astype(np.float32)
    if is_parked or rng.random() < 0.25:
        for _ in range(rng.integers(1, 5)):
            _add_passer_by(frames, rng)
    frames = _relit(_handheld(frames, size, rng, unrest=0.03 if is_parked else 1), rng)
    if rng.random() < 0.3:
        _add_dashboard(frames, rng)
    if rng.random() < 0.15:
        _add_caption(frames, rng)
    return _recorded(frames, rng)


def mistime(times_s: np.ndarray, rng: Generator) -> np.ndarray:
    """Return capture times that are sometimes wrong, as those of footage converted between frame rates are."""
    intervals_s = np.diff(times_s)
    if rng.random() < 0.2:
        period = rng.integers(3, 8)
        intervals_s[rng.integers(period) :: period] *= rng.choice([0.75, 0.75, 1.6])
    if rng.random() < 0.2:
        intervals_s *= np.exp(rng.normal(0, 0.06, len(intervals_s)))
    return np.append(0, intervals_s.cumsum())


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _oscillation(rng: Generator, count: int, period_steps: float, damping: float, bumpy: bool = False) -> np.ndarray:
    """Return the path of a damped spring that is kicked at random, with steps of about unit size."""
    run_in = 40
    kicks = rng.standard_t(2 if bumpy else 30, run_in + count)
    phase = np.arange(1, run_in + 1) * 2 * np.pi / period_steps
    path = np.convolve(kicks, np.exp(-damping * phase) * np.sin(phase))[: run_in + count]
    return path[run_in:] / np.diff(path).std()


def _smooth_noise(rng: Generator, size: Size, blobs: int | np.integer) -> np.ndarray:
    return cv2.resize(rng.standard_normal((blobs, blobs), np.float32), size, interpolation=cv2.INTER_CUBIC)


def _patch(frame: np.ndarray, size: Size, rng: Generator) -> np.ndarray:
    """Cut a random piece from a frame, as a texture of `size`."""
    height, width = (max(2, round(side * rng.uniform(0.15, 0.5))) for side in frame.shape)
    top, left = rng.integers(frame.shape[0] - height + 1), rng.integers(frame.shape[1] - width + 1)
    return resize(frame[top : top + height, left : left + width], size) * rng.uniform(0.3, 1.3)


def _add_passer_by(frames: np.ndarray, rng: Generator) -> None:
    """Draw a textured blob that crosses the picture, as a nearby cyclist does."""
    count, height, width = frames.shape
    sprite = Size(*(max(4, round(height * _log_uniform(rng, *span))) for span in ((0.07, 0.9), (0.14, 0.45))))
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in sprite))
    cover = np.clip(8 * (0.7 - x**4 - y**4 + 0.15 * _smooth_noise(rng, sprite, 5)), 0, 1)
    layers = _patch(frames[0], sprite, rng) * cover, cover
    time = np.arange(count) - count / 2
    velocity = width * _log_uniform(rng, 0.002, 0.06) * rng.choice([-1, 1]) * np.array([1, rng.normal(0, 0.08)])
    start = np.array([width * rng.random(), height * rng.uniform(0.45, 0.75)])
    progress = time + rng.normal(0, 0.015) * time**2
    for frame, along, scale in zip(frames, progress, np.exp(rng.normal(0, 0.015) * time), strict=True):
        placement = np.column_stack([scale * np.eye(2), start + along * velocity - scale * np.array(sprite) / 2])
        colour, alpha = (cv2.warpAffine(layer, placement, Size(width, height)) for layer in layers)
        frame += colour - frame * alpha


def _handheld(frames: np.ndarray, size: Size, rng: Generator, unrest: float) -> np.ndarray:
    """Film the clip through a smaller window that steers, bounces and rolls."""
    count, full = len(frames), np.array(size_of(frames[0]))
    window = full / _log_uniform(rng, 1.04, 1.7)
    steer = _oscillation(rng, count, _log_uniform(rng, 14, 80), rng.uniform(0.3, 0.8))
    steer = np.convolve(np.pad(steer, 1, "reflect", reflect_type="odd"), [0.25, 0.5, 0.25], "valid")
    bounce, roll = (
        _oscillation(rng, count, rng.uniform(4.5, 13), _log_uniform(rng, 0.06, 0.5), rng.random() < 0.5) for _ in "yr"
    )
    steering, bouncing = (unrest * _log_uniform(rng, 2e-4, high) * (rng.random() < 0.4) for high in (0.01, 0.008))
    path = np.column_stack([steer * steering, bounce * bouncing]) * window
    path -= path.min(axis=0)
    path *= np.minimum(1, (full - window) / (path.max(axis=0) + 1e-6))
    centres = window / 2 + path + rng.random(2) * (full - window - path.max(axis=0))
    filmed = []
    for frame, centre, angle in zip(frames, centres, roll * bouncing * rng.random() / 2, strict=True):
        linear = np.array([[1, -angle], [angle, 1]]) * (window / size)
        placement = np.column_stack([linear, centre - linear @ np.array(size) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        filmed.append(cv2.warpAffine(frame, placement, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    return np.stack(filmed)


def _relit(frames: np.ndarray, rng: Generator) -> np.ndarray:
    """Change the tone, and add what stays with the camera: headlights, vignetting, reflections and auto-exposure."""
    size = size_of(frames[0])
    frames = cv2.pow(frames.reshape(-1, size.width) / 255, _log_uniform(rng, 0.8, 2.4)).reshape(frames.shape)
    frames *= 255 / (frames.mean() + 0.05) * rng.uniform(0.22, 0.62)
    frames *= np.exp(_smooth_noise(rng, size, rng.integers(3, 7)) * _log_uniform(rng, 0.02, 0.4))
    if rng.random() < 0.4:
        frames += np.abs(_smooth_noise(rng, size, rng.integers(4, 24))) * _log_uniform(rng, 2, 20)
    exposure = _oscillation(rng, len(frames), rng.uniform(20, 60), 0.6) * _log_uniform(rng, 5e-4, 0.015)
    frames *= np.exp(exposure - exposure.mean()).astype(np.float32)[:, None, None]
    return frames


def _add_dashboard(frames: np.ndarray, rng: Generator) -> None:
    """Cover the bottom of the picture with something still, in which the scene may be faintly mirrored."""
    size = size_of(frames[0])
    x, y = np.linspace(-1, 1, size.width), np.arange(size.height)[:, None]
    edge = size.height * (rng.uniform(0.65, 0.92) + rng.uniform(0, 0.12) * x**2 + rng.normal(0, 0.03) * x)
    cover = np.clip((y - edge) / rng.uniform(1, 4), 0, 1).astype(np.float32)
    panel = _patch(frames[0], size, rng) * 0.6 + frames[:, ::-1] * np.float32(max(0, rng.uniform(-0.15, 0.15)))
    frames += cover * (panel - frames)


def _add_caption(frames: np.ndarray, rng: Generator) -> None:
    height, width = frames.shape[1:]
    origin = int(rng.integers(width * 2 // 3)), int(height * rng.choice([0.08, 0.95, rng.random()]))
    ink = np.zeros((height, width), np.uint8)
    cv2.putText(ink, str(rng.integers(10**5, 10**14)), origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, 0.5), 255)
    frames += ink / np.float32(255) * (240 - frames)


def _recorded(frames: np.ndarray, rng: Generator) -> np.ndarray:
    """Add a lens's blur, a sensor's noise, and a codec's loss of faint texture."""
    blur_px, noise_levels = _log_uniform(rng, 0.25, 0.7), _log_uniform(rng, 0.2, 2.5)
    flattening_levels = _log_uniform(rng, 3, 20) * (rng.random() < 0.5)
    quality = int(rng.integers(50, 100))
    noise = rng.standard_normal((2 * frames.shape[1], frames.shape[2]), np.float32) * np.float32(noise_levels)
    recorded = []
    for frame in frames:
        frame = cv2.GaussianBlur(frame, (0, 0), blur_px)
        if flattening_levels:
            detail = frame - cv2.blur(frame, (7, 7))
            frame -= detail / (1 + np.square(cv2.blur(np.abs(detail), (5, 5)) * (3 / flattening_levels)))
        frame = frame + noise[rng.integers(len(frame)) :][: len(frame)]
        encoded = cv2.imencode(".jpg", cv2.convertScaleAbs(frame.clip(0)), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        recorded.append(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)))
    return np.stack(recorded)
