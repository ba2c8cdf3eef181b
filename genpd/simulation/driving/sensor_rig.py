"""A car on a street with its camera and sensors, and the lead-in on which its signals are calibrated."""

import math
from typing import TYPE_CHECKING

import numpy as np

from genpd.core.frame import Frame
from genpd.core.signals import Signals
from genpd.core.size import Size
from genpd.scenes import Pose
from genpd.simulation.driving.car import Car
from genpd.simulation.driving.street import Street, choose_streets
from genpd.sources.scene_signals import GYRO_BIAS_RPS, GYRO_NOISE_RPS, SPEED_NOISE_MPS

if TYPE_CHECKING:
    from genpd.predictors import Predictor
    from genpd.predictors.egomotion import Calibration

CALIBRATION_S, CALIBRATION_FPS, CALIBRATION_SIZE = 12.0, 15, Size(256, 160)
WEAVE_RAD, WEAVE_RATES = 0.035, (2.3, 5.1)


class SensorRig:
    """What a vehicle has to send: pictures from its pose, and a noisy speedometer and gyro."""

    def __init__(self, street: Street, start_s: float) -> None:
        self.street = street
        self.car = Car(street.at, start_s)
        self.car.on_step = self._measure
        self._random = np.random.default_rng(street.seed)
        self._measured_s = start_s
        self._samples: list[tuple[float, float, float]] = []

    @property
    def pose(self) -> Pose:
        car = self.car
        return Pose(car.point.real, car.point.imag, car.yaw_rad, car.speed_mps, car.yaw_rate_rps)

    def picture(self, t_s: float, size: Size, pose: Pose) -> np.ndarray:
        return self.street.scene.render(self.street.start_s + t_s, size, pose)

    def take_signals(self) -> Signals:
        """Return the measurements since the last call."""
        (times_s, speed_mps, yaw_rate_rps), self._samples = np.reshape(self._samples, (-1, 3)).T, []
        return Signals.from_columns(times_s, speed_mps=speed_mps, yaw_rate_rps=yaw_rate_rps)

    def _measure(self) -> None:
        car, noise = self.car, self._random.normal((0, GYRO_BIAS_RPS), (SPEED_NOISE_MPS, GYRO_NOISE_RPS))
        middle_s, self._measured_s = (self._measured_s + car.time_s) / 2, car.time_s  # the rates are a step's means
        self._samples.append((middle_s, car.speed_mps + noise[0], car.yaw_rate_rps + noise[1]))


def calibrated(predictor: "Predictor", command_s: float, size: Size = CALIBRATION_SIZE) -> "Calibration | None":
    """Return what a loaded predictor learns while the autopilot weaves along a street that is never scored."""
    from genpd.predictors.calibrating import calibrate
    from genpd.predictors.egomotion import Calibration

    rig = SensorRig(choose_streets("calibration", 1, CALIBRATION_S)[0], 0.0)
    times_s, frames, steering = np.arange(0, CALIBRATION_S, 1 / CALIBRATION_FPS), [], []
    for t_s in times_s.tolist():
        rig.car.drive_until(t_s)
        frames.append(Frame(rig.picture(t_s, size, rig.pose), t_s))
        steering.append(rig.car.autopilot_rad() + WEAVE_RAD * sum(math.sin(rate * t_s) for rate in WEAVE_RATES))
        rig.car.steer(t_s + command_s, steering[-1])
    signals = Signals({**rig.take_signals(), **Signals.from_columns(times_s, steering=steering)})
    learned = calibrate(predictor, frames, signals, CALIBRATION_FPS)
    return learned and Calibration(learned.mounting, learned.fits)
