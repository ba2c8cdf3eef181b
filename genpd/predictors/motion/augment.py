"""Gives clean training clips the faults of real cameras, and motion that the clips themselves lack.

Clips are uint8 grey (T, H, W). Each function draws its own strength, from ranges written where they are used.
"""

import cv2
import numpy as np
from numpy.random import Generator

from genpd.core.size import Size
from genpd.predictors.motion.fields import resize, size_of


def augment_clip(clip: np.ndarray, size: Size, rng: Generator) -> np.ndarray:
    """Return a random variation of `clip`, of `size`."""
    if rng.random() < 0.04:
        clip = clip[::-1]
    is_parked = rng.random() < 0.14
    pans = rng.random() < (0.5 if is_parked else 0.08)
    frames = clip[:1].repeat(len(clip), axis=0) if is_parked else clip.copy()
    if (is_parked and not pans) or rng.random() < 0.2:
        for _ in range(rng.integers(1, 5)):
            _add_passer_by(frames, rng)
    frames = _relit(_handheld(frames, size, rng, 0.03 if is_parked else 1, pans), rng)
    if rng.random() < 0.3:
        _add_dashboard(frames, rng)
    if rng.random() < 0.15:
        _add_caption(frames, rng)
    return _recorded(frames, rng)


def jitter_intervals(intervals: np.ndarray, rng: Generator) -> np.ndarray:
    """Return frame intervals that are sometimes wrong, as those of footage converted between frame rates are."""
    intervals = intervals.copy()
    if rng.random() < 0.2:
        period = rng.integers(3, 8)
        intervals[rng.integers(period) :: period] *= rng.choice([0.75, 0.75, 1.6])
    if rng.random() < 0.2:
        intervals *= np.exp(rng.normal(0, 0.06, len(intervals)))
    return intervals


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _oscillation(rng: Generator, count: int, period_steps: float, damping: float, bumpy: bool = False) -> np.ndarray:
    """Return the path of a damped spring that is kicked at random, with steps of about unit size."""
    run_in = 80
    kicks = rng.standard_t(2 if bumpy else 30, run_in + count)
    phase = np.arange(1, run_in + 1) * 2 * np.pi / period_steps
    path = np.convolve(kicks, np.exp(-damping * phase) * np.sin(phase))[: run_in + count]
    return path[run_in:] / np.diff(path).std()


def _steering(rng: Generator, count: int) -> np.ndarray:
    """Return a heading whose rate of turn wanders smoothly, by about a unit a step."""
    turn = _oscillation(rng, count + 40, _log_uniform(rng, 16, 70), rng.uniform(0.4, 1.0))
    return np.cumsum(turn[:count] / np.sqrt(np.mean(turn**2)))


def _smooth_noise(rng: Generator, size: Size, blobs: int | np.integer) -> np.ndarray:
    return cv2.resize(rng.standard_normal((blobs, blobs), np.float32), size, interpolation=cv2.INTER_CUBIC)


def _patch(frame: np.ndarray, size: Size, rng: Generator) -> np.ndarray:
    """Cut a random piece from a frame, as a float texture of `size`."""
    height, width = (max(2, round(side * rng.uniform(0.15, 0.5))) for side in frame.shape)
    top, left = rng.integers(frame.shape[0] - height + 1), rng.integers(frame.shape[1] - width + 1)
    return resize(frame[top : top + height, left : left + width], size) * np.float32(rng.uniform(0.3, 1.3))


def _add_passer_by(frames: np.ndarray, rng: Generator) -> None:
    """Draw a textured blob that crosses the picture, as a nearby cyclist does."""
    count, height, width = frames.shape
    sprite = Size(*(max(4, round(height * _log_uniform(rng, *span))) for span in ((0.07, 0.9), (0.14, 0.45))))
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in sprite))
    cover = np.clip(8 * (0.7 - x**4 - y**4 + 0.15 * _smooth_noise(rng, sprite, 5)), 0, 1)
    texture = _patch(frames[0], sprite, rng) + np.float32(_log_uniform(rng, 2, 120))
    layers = cv2.convertScaleAbs(texture * cover), cv2.convertScaleAbs(cover, alpha=255)
    time = np.arange(count) - count / 2
    velocity = width * _log_uniform(rng, 0.002, 0.08) * rng.choice([-1, 1]) * np.array([1, rng.normal(0, 0.08)])
    start = np.array([width * rng.random(), height * rng.uniform(0.45, 0.75)])
    progress = time + rng.normal(0, 0.012) * time**2
    for frame, along, scale in zip(frames, progress, np.exp(rng.normal(0, 0.015) * time), strict=True):
        placement = np.column_stack([scale * np.eye(2), start + along * velocity - scale * np.array(sprite) / 2])
        colour, alpha = (cv2.warpAffine(layer, placement, Size(width, height)) for layer in layers)
        cv2.add(cv2.multiply(frame, cv2.bitwise_not(alpha), scale=1 / 255), colour, frame)


def _handheld(frames: np.ndarray, size: Size, rng: Generator, unrest: float, pans: bool) -> np.ndarray:
    """Film the clip through a smaller window, with a barrelled lens, that steers, bounces, rolls and may pan."""
    count, full = len(frames), np.array(size_of(frames[0]))
    window = full / _log_uniform(rng, 1.35 if pans else 1.06, 1.6)
    bounce, roll = (
        _oscillation(rng, count, _log_uniform(rng, 3.5, 20), _log_uniform(rng, 0.1, 1.2), rng.random() < 0.6)
        for _ in "yr"
    )
    steering = unrest * _log_uniform(rng, 3e-4, 0.008) * (rng.random() < 0.75)
    bouncing = unrest * _log_uniform(rng, 4e-4, 0.008) * (rng.random() < 0.7)
    slope = _steering(rng, count) * steering * rng.random() / 3
    jitter = rng.normal(0, unrest * _log_uniform(rng, 3e-5, 1e-3), (count, 2)) * [0.5, 1]
    path = (np.column_stack([_steering(rng, count) * steering, bounce * bouncing + slope]) + jitter) * window
    if pans:  # at a steady rate, in any direction
        heading = rng.integers(4) * np.pi / 2 + rng.normal(0, _log_uniform(rng, 0.02, 2))
        velocity = np.array([np.cos(heading), np.sin(heading)]) * _log_uniform(rng, 1e-3, 0.02) * window[0]
        path += np.arange(count)[:, None] * velocity
    path -= path.min(axis=0)
    path *= np.minimum(1, (full - window) / (path.max(axis=0) + 1e-6))
    centres = window / 2 + path + rng.random(2) * (full - window - path.max(axis=0))
    rays = np.dstack(np.meshgrid(*(np.linspace(-0.5, 0.5, side, dtype=np.float32) for side in size)))
    barrel = max(0.0, rng.uniform(-0.5, 0.6))
    rays *= (1 + barrel * (rays[..., :1] ** 2 + 0.4 * rays[..., 1:] ** 2)) / (1 + barrel * 0.35)
    filmed = []
    for frame, centre, angle in zip(frames, centres, roll * bouncing * rng.random(), strict=True):
        placement = np.column_stack([np.array([[1, -angle], [angle, 1]]) * window, centre])
        filmed.append(
            cv2.remap(frame, cv2.transform(rays, placement), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        )
    return np.stack(filmed)


def _relit(clip: np.ndarray, rng: Generator) -> np.ndarray:
    """Change the tone, and add what stays with the camera: headlights, vignetting, reflections and auto-exposure."""
    size = size_of(clip[0])
    tones = np.linspace(0, 1, 256, dtype=np.float32) ** _log_uniform(rng, 0.8, 2.4)
    tones *= 255 / (tones[clip[:, ::8, ::8]].mean() + 0.05) * rng.uniform(0.2, 0.65)
    lighting = np.exp(_smooth_noise(rng, size, rng.integers(3, 7)) * _log_uniform(rng, 0.02, 0.4))
    glare = np.abs(_smooth_noise(rng, size, rng.integers(4, 24))) * _log_uniform(rng, 2, 20) * (rng.random() < 0.4)
    if rng.random() < 0.12:  # night, with a few pools of light
        lighting *= np.clip(_smooth_noise(rng, size, rng.integers(3, 7)) - rng.uniform(-0.3, 0.8), 0.02, 1)
        glare *= 0.2
    exposure = _oscillation(rng, len(clip), rng.uniform(20, 60), 0.6) * _log_uniform(rng, 5e-4, 0.015)
    frames = np.empty(clip.shape, np.float32)
    for frame, image, gain in zip(frames, clip, np.exp(exposure - exposure.mean()), strict=True):
        cv2.addWeighted(cv2.LUT(image, tones) * lighting, gain, glare, gain, 0, frame)
    return frames


def _add_dashboard(frames: np.ndarray, rng: Generator) -> None:
    """Cover the bottom of the picture with something still, in which the scene may be faintly mirrored."""
    size = size_of(frames[0])
    x, y = np.linspace(-1, 1, size.width), np.arange(size.height)[:, None]
    edge = size.height * (rng.uniform(0.65, 0.92) + rng.uniform(0, 0.12) * x**2 + rng.normal(0, 0.03) * x)
    cover = np.clip((y - edge) / rng.uniform(1, 4), 0, 1).astype(np.float32)
    panel, gloss = _patch(frames[0], size, rng) * 0.6, max(0.0, rng.uniform(-0.15, 0.15))
    for frame in frames:
        frame += cover * (panel + frame[::-1] * gloss - frame)


def _add_caption(frames: np.ndarray, rng: Generator) -> None:
    height, width = frames.shape[1:]
    origin = int(rng.integers(width * 2 // 3)), int(height * rng.choice([0.08, 0.95, rng.random()]))
    ink = np.zeros((height, width), np.uint8)
    cv2.putText(ink, str(rng.integers(10**5, 10**14)), origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, 0.5), 255)
    frames[:, ink > 127] = 240


def _recorded(frames: np.ndarray, rng: Generator) -> np.ndarray:
    """Add a lens's blur or a camera's sharpening, a sensor's noise, and a codec's loss of faint texture."""
    softness, noise_levels = rng.uniform(-0.9, 0.5), _log_uniform(rng, 0.2, 2.0)
    kernel = np.array([softness / 4, 1 - softness / 2, softness / 4], np.float32)
    flattening_levels = _log_uniform(rng, 3, 20) * (rng.random() < 0.5)
    quality = int(rng.integers(55, 150))  # from 100 up, there is no codec
    noise = rng.standard_normal((2 * frames.shape[1], frames.shape[2]), np.float32) * np.float32(noise_levels)
    recorded = []
    for frame in frames:
        frame = cv2.sepFilter2D(frame, -1, kernel, kernel)
        if flattening_levels:
            detail = frame - cv2.blur(frame, (5, 5))
            frame -= detail / (1 + np.square(cv2.blur(np.abs(detail), (5, 5)) * (3 / flattening_levels)))
        image = cv2.add(frame, noise[rng.integers(len(frame)) :][: len(frame)], dtype=cv2.CV_8U)
        if quality < 100:
            encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
        recorded.append(image)
    return np.stack(recorded)
