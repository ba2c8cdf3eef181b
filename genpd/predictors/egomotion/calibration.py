"""What a stream has learned about its camera and its signals."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from genpd.core.errors import InputError
from genpd.core.files import read_versioned_json, write_json
from genpd.core.signals import COMMANDS
from genpd.predictors.egomotion.camera import DEFAULT_FOCAL, Camera, Grid
from genpd.predictors.egomotion.channels import CHANNELS, GYRO, GYRO_CHANNELS, STEERING_CHANNELS, Motion
from genpd.predictors.egomotion.mounting import Mounting
from genpd.predictors.egomotion.response import Response
from genpd.predictors.egomotion.skill import Skill
from genpd.predictors.egomotion.trajectory import Trajectory

FORMAT_VERSION = 1
MIN_FOCAL, MAX_FOCAL = 0.25, 2.5  # fields of view of 127 and 23 degrees; a gyro in other units falls outside them
MIN_ADVANTAGE = 0.9  # a cruder model of steering is chosen only if it leaves under this share of the error
ROUGH_FIT, PRECISE_FIT = 0.75, 0.92  # shares of the yaw explained
MIN_TRUST, MIN_CONTRIBUTION, JUDGED_AFTER_S = 0.2, 0.15, 4.0
# By motion. A signal is not blamed while there has been less than this to predict, as on a straight, smooth road.
TELLING_SPREADS = (0.02, 0.015, 0.03, 0.5, 0.5)


class ChannelFit(NamedTuple):
    """A channel's response, and its skill."""

    response: Response
    skill: Skill


class PendingCheck(NamedTuple):
    """What was believed when a forecast was made, to be checked once the pictures have caught up.

    Attributes:
        start_s: The newest frame's time.
        duration_s: The time since the last check, which is this one's weight.
        turn_rates: The yaw, pitch and roll a second that the pictures alone foretold.
        trajectory: The motion seen by then.
        fits: The responses of then.
    """

    start_s: float
    duration_s: float
    turn_rates: np.ndarray
    trajectory: Trajectory
    fits: Mapping[str, ChannelFit]


class SignalFit(NamedTuple):
    """What is known of one signal.

    Attributes:
        motion: What it predicts: the rate of `yaw`, `pitch`, `roll`, `travel` or `speed`.
        gain: That rate for one unit of the signal; negative if it is reversed. A turn is in picture widths a second,
            and travel in camera heights a second over the focal length.
        lag_s: How long the picture takes to follow it.
        trust: How far it is followed, from 0 to 1.
    """

    motion: str
    gain: float
    lag_s: float
    trust: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera's lens and mounting, and how the picture follows each signal. Each forecast gives a new one.

    Attributes:
        mounting: None before any motion has been seen.
        fits: By channel.
        given: How far each signal's newest sample trails the frames. This and what follows are one stream's own.
        trajectory: The last seconds of motion.
        learned_s: The end of the last step that the responses have seen.
        pending: Forecasts that are not yet checked, oldest first.
    """

    mounting: Mounting | None = None
    fits: Mapping[str, ChannelFit] = field(default_factory=dict)
    given: Mapping[str, float] = field(default_factory=dict)
    trajectory: Trajectory = field(default_factory=Trajectory)
    learned_s: float = -math.inf
    pending: tuple[PendingCheck, ...] = ()

    def __repr__(self) -> str:
        return f"Calibration(field_of_view_deg={self.field_of_view_deg:.0f}, signals={self.signals})"

    @cached_property
    def trust(self) -> dict[str, float]:
        """How far each channel that is in use is followed, from 0 to 1."""
        shares = {
            name: skill.trust(response.explained, response.channel.motion == Motion.TRAVEL)
            for name, (response, skill) in self.fits.items()
        }
        return {name: share for name, share in shares.items() if share >= MIN_TRUST}

    @cached_property
    def camera(self) -> Camera:
        """The lens and mounting. A gyro's gain is the focal length; with no gyro, a usual lens is assumed."""
        responses = [self.fits[name].response for name in GYRO_CHANNELS[:2] if name in self.trust]
        best = max(responses, key=lambda response: response.explained, default=None)
        gain = float(np.linalg.norm(best.gains[:-1])) if best else 0.0
        focal = gain if MIN_FOCAL < gain < MAX_FOCAL else DEFAULT_FOCAL
        return self.mounting.camera(focal) if self.mounting else Camera(focal)

    @cached_property
    def precision(self) -> float:
        """How exactly the signals give the vehicle's course, from 0 for roughly to 1."""
        yaws = (name for name in self.trust if CHANNELS[name].motion == Motion.YAW)
        explained = max((self.fits[name].response.explained for name in yaws), default=0.0)
        return float(np.interp(explained, (ROUGH_FIT, PRECISE_FIT), (0, 1)))

    @property
    def field_of_view_deg(self) -> float:
        """The picture's width, as an angle."""
        return math.degrees(2 * math.atan(0.5 / self.camera.focal))

    @cached_property
    def steering_channels(self) -> list[str]:
        """The trusted models of steering, best first."""

        def error(name: str) -> float:
            skill = self.fits[name].skill
            return skill.error_squared / skill.seconds / MIN_ADVANTAGE ** STEERING_CHANNELS.index(name)

        return sorted((name for name in STEERING_CHANNELS if name in self.trust), key=error)

    @cached_property
    def signals(self) -> dict[str, SignalFit]:
        """The signals that are in use, each with the motion that it tells most about."""
        found: dict[str, tuple[float, SignalFit]] = {}
        for name in [*(name for name in self.trust if name not in STEERING_CHANNELS), *self.steering_channels[:1]]:
            response = self.fits[name].response
            for signal, gain, spread in zip(response.channel.signals, response.gains, response.spreads, strict=False):
                contribution = abs(gain) * spread / (response.spreads[-1] + 1e-12)
                if contribution > found.get(signal, (MIN_CONTRIBUTION,))[0]:
                    fit = SignalFit(response.channel.motion.name.lower(), float(gain), response.lag_s, self.trust[name])
                    found[signal] = contribution, fit
        return {signal: fit for signal, (_, fit) in found.items()}

    @cached_property
    def ignored(self) -> dict[str, str]:
        """Why each signal that has been given for some seconds of driving is not used."""
        used = {*self.signals, *(CHANNELS[name].pace for name in self.steering_channels[:1])}
        reasons = {
            signal: "its samples are seconds older than the frames; check its clock"
            for signal, behind_s in self.given.items()
            if behind_s > JUDGED_AFTER_S and signal not in COMMANDS
        }
        for response, skill in self.fits.values():
            motion, signals = response.channel.motion, response.channel.signals
            if skill.age_s < JUDGED_AFTER_S or response.spreads[-1] < TELLING_SPREADS[motion]:
                continue
            for index in [motion] if signals == GYRO else range(len(signals)):
                size = math.sqrt(response.moments[0, index, index])
                is_untouched = motion == Motion.SPEED and not size
                if signals[index] in self.given and signals[index] not in used and not is_untouched:
                    is_stuck = response.spreads[index] <= 1e-6 * size
                    reasons.setdefault(
                        signals[index], "it never changes" if is_stuck else "it has not been predicting the pictures"
                    )
        return reasons

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON."""
        fits = {name: [response.moments.tolist(), list(skill)] for name, (response, skill) in self.fits.items()}
        mounting = self.mounting and {name: np.asarray(value).tolist() for name, value in asdict(self.mounting).items()}
        write_json(Path(path), {"format_version": FORMAT_VERSION, "mounting": mounting, "fits": fits})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote."""
        content = read_versioned_json(Path(path), FORMAT_VERSION)
        try:
            fits = {name: _fit(name, *saved) for name, saved in content["fits"].items()}
            return cls(content["mounting"] and _mounting(**content["mounting"]), fits)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path} is not a calibration that genpd saved ({error!r}). Record a new one.") from error


def _array(saved: Any, *shape: int) -> np.ndarray:
    return np.asarray_chkfinite(saved, float).reshape(shape)


def _fit(name: str, moments: Any, skill: Any) -> ChannelFit:
    shape = Response.untrained(CHANNELS[name]).moments.shape
    response = Response(CHANNELS[name], _array(moments, *shape))
    return ChannelFit(response, Skill(*_array(skill, len(Skill._fields)).tolist()))


def _mounting(grid: Any, seconds: float, heading: Any, heading_weight: Any, swing: Any, mismatches: Any) -> Mounting:
    columns, rows, aspect = grid
    return Mounting(
        Grid(int(columns), int(rows), float(aspect)),
        float(_array(seconds)),
        _array(heading, 2),
        _array(heading_weight, 2, 2),
        _array(swing, 2),
        _array(mismatches, 2, int(rows), int(columns)).astype(np.float32),
    )
