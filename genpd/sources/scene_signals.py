"""What the sensors and the controls of a built-in scene's vehicle would log."""

import math

import numpy as np

from genpd.core.signals import Signals
from genpd.scenes.camera import CameraRig
from genpd.scenes.route import Route
from genpd.scenes.town import Town, right_of

RATE_HZ = 50
BLOCK_SAMPLES = 25
GYRO_LAG_S, SPEED_LAG_S = 0.012, 0.04
GYRO_NOISE_RPS, GYRO_BIAS_RPS = 0.002, 0.002
SPEED_NOISE_MPS, SPEED_GAIN_ERROR = 0.03, 0.01
STEERING_LEAD_S, STEERING_NOISE_RAD = 0.15, 0.0005
WHEELBASE_M = 2.7
FULL_THROTTLE_MPS2, FULL_BRAKE_MPS2, DRAG_MPS2_PER_MPS = 3.0, 6.0, 0.02
PEDAL_LEAD_S = 0.2
STEP_S = 0.1  # over which the route is differenced
SIZE = (2, 2)


class SceneSensors:
    """A gyro on the camera, a speedometer and the controls. A sample depends on the seed and its time alone."""

    def __init__(self, seed: int) -> None:
        self._town = Town(seed)
        self._route = Route(self._town)
        self._rig = CameraRig(self._town, self._route)
        self._seed = seed
        random = np.random.default_rng([seed])
        self._bias_rps = random.normal(0, GYRO_BIAS_RPS, 3)
        self._speed_gain = random.normal(1, SPEED_GAIN_ERROR)
        self._blocks: dict[int, np.ndarray] = {}

    def between(self, after_s: float, until_s: float) -> Signals:
        """Return the samples of (`after_s`, `until_s`], two finite times."""
        first, last = (math.floor(max(t_s, 0) * RATE_HZ / BLOCK_SAMPLES) for t_s in (after_s, until_s))
        blocks = {index: self._blocks.get(index) for index in range(first, max(first, last) + 1)}
        self._blocks = {index: self._block(index) if block is None else block for index, block in blocks.items()}
        times_s, *columns = np.concatenate(list(self._blocks.values()), axis=1)
        names = ("speed_mps", "roll_rate_rps", "pitch_rate_rps", "yaw_rate_rps", "steering", "throttle", "brake")
        return Signals.from_columns(times_s, **dict(zip(names, columns, strict=True))).between(after_s, until_s)

    def _block(self, index: int) -> np.ndarray:
        """Return the times and the seven signals, (8, BLOCK_SAMPLES)."""
        times_s = (index * BLOCK_SAMPLES + np.arange(BLOCK_SAMPLES)) / RATE_HZ
        noise = np.random.default_rng([self._seed, index + 1]).normal(size=(5, BLOCK_SAMPLES))
        speed_mps = self._speed_mps(times_s - SPEED_LAG_S)
        speed_mps = self._speed_gain * speed_mps + SPEED_NOISE_MPS * np.minimum(speed_mps, 1) * noise[0]
        rates_rps = self._rates_rps(times_s - GYRO_LAG_S) + self._bias_rps[:, None] + GYRO_NOISE_RPS * noise[1:4]
        steering = self._steering_rad(times_s + STEERING_LEAD_S) + STEERING_NOISE_RAD * noise[4]
        return np.vstack([times_s, speed_mps, rates_rps, steering, *self._pedals(times_s + PEDAL_LEAD_S)])

    def _poses(self, distances_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._town.poses(*self._route.place(distances_m))

    def _speed_mps(self, times_s: np.ndarray) -> np.ndarray:
        before, after = (self._poses(self._route.distance_m(times_s + side * STEP_S / 2))[0] for side in (-1, 1))
        return np.linalg.norm(after - before, axis=-1) / STEP_S

    def _rates_rps(self, times_s: np.ndarray) -> np.ndarray:
        """Return the mean roll, pitch and yaw rate about each time, (3, N)."""
        edges_s = np.append(times_s, times_s[-1] + 1 / RATE_HZ) - 0.5 / RATE_HZ
        axes = np.array([self._axes(t_s) for t_s in edges_s.tolist()])
        turns = axes[:-1] @ axes[1:].transpose(0, 2, 1)
        skew = (turns - turns.transpose(0, 2, 1)) * RATE_HZ / 2
        return np.array([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]])

    def _axes(self, t_s: float) -> np.ndarray:
        """Return the camera's forward, left and up, as rows."""
        camera = self._rig.at(t_s, SIZE)
        column, row, forward = camera.projection
        centre = (SIZE[0] - 1) / 2
        return np.array([forward, *((centre * forward - line) / camera.focal_px for line in (column, row))])

    def _steering_rad(self, times_s: np.ndarray) -> np.ndarray:
        distances_m = self._route.distance_m(times_s)
        behind, ahead = (self._poses(distances_m + side / 2)[1] for side in (-1, 1))
        return np.arctan(-WHEELBASE_M * (right_of(behind) * ahead).sum(axis=-1))

    def _pedals(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before_mps, after_mps = (self._speed_mps(times_s + side * STEP_S) for side in (-1, 1))
        wanted_mps2 = (after_mps - before_mps) / (2 * STEP_S) + DRAG_MPS2_PER_MPS * after_mps
        return np.clip(wanted_mps2 / FULL_THROTTLE_MPS2, 0, 1), np.clip(-wanted_mps2 / FULL_BRAKE_MPS2, 0, 1)
