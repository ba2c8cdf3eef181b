"""Which signals can tell of which motion."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from genpd.core.signals import COMMANDS, Series

GYRO = ("yaw_rate_rps", "pitch_rate_rps", "roll_rate_rps")
SEEN_TRAVEL, SEEN_MOVING = "seen_travel", "seen_moving"  # made from the pictures, for a vehicle with no speedometer
SILENT_S = 0.5  # a sensor with no sample for this long has stopped


class Motion(IntEnum):
    """What a channel predicts the rate of."""

    YAW = 0
    PITCH = 1
    ROLL = 2
    TRAVEL = 3
    SPEED = 4


class Channel(NamedTuple):
    """Signals that may predict one motion. An absent one counts as 0.

    Attributes:
        motion: What they predict.
        signals: Their names.
        pace: A series that multiplies them, as speed does the effect of steering. It is also an input alone, which
            stands in for a bias: steering is seldom centred, yet turns nothing at rest.
    """

    motion: Motion
    signals: tuple[str, ...]
    pace: str | None = None

    @property
    def inputs(self) -> int:
        return len(self.signals) + (self.pace is not None)

    @property
    def has_bias(self) -> bool:
        return self.motion != Motion.TRAVEL and self.pace is None

    def is_fed(self, series: Mapping[str, Series], t_s: float) -> bool:
        """Return whether it has inputs at `t_s`. A command stands until the next, but a reading ages."""

        def is_current(name: str) -> bool:
            return name in series and (name in COMMANDS or series[name].times_s[-1] > t_s - SILENT_S)

        return any(map(is_current, self.signals)) and (self.pace is None or is_current(self.pace))


# Each rotation reads the whole gyro, which may be mounted any way round.
CHANNELS = {
    "gyro_yaw": Channel(Motion.YAW, GYRO),
    "gyro_pitch": Channel(Motion.PITCH, GYRO),
    "gyro_roll": Channel(Motion.ROLL, GYRO),
    "speed": Channel(Motion.TRAVEL, ("speed_mps",)),
    "pedals": Channel(Motion.SPEED, ("throttle", "brake")),
    "steering_by_speed": Channel(Motion.YAW, ("steering",), "speed_mps"),
    "steering_by_travel": Channel(Motion.YAW, ("steering",), SEEN_TRAVEL),
    "steering": Channel(Motion.YAW, ("steering",), SEEN_MOVING),
}
GYRO_CHANNELS = ("gyro_yaw", "gyro_pitch", "gyro_roll")
STEERING_CHANNELS = ("steering_by_speed", "steering_by_travel", "steering")  # from the truest to the crudest
