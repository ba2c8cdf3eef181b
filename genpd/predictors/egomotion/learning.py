"""Improving a calibration as the vehicle drives, by comparing the signals with the motion in the pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from genpd.core.signals import Series, Signals
from genpd.predictors.egomotion.calibration import Calibration, ChannelFit, PendingCheck
from genpd.predictors.egomotion.channels import CHANNELS, SEEN_TRAVEL, Channel, Motion
from genpd.predictors.egomotion.mounting import Mounting
from genpd.predictors.egomotion.odometry import Odometry, measure_motion
from genpd.predictors.egomotion.pair import FramePair
from genpd.predictors.egomotion.response import Response
from genpd.predictors.egomotion.skill import Outcome, Skill
from genpd.predictors.egomotion.ticks import Ticks
from genpd.predictors.egomotion.trajectory import Step

CHECK_S = 0.4  # how far ahead signals are tested
SETTLING_S = 0.1  # a step is learned from this long after it, when signals that are stamped late have come
MAX_ACCELERATION = 100.0  # in travel a second squared; anything more is a glitch
SAME_TIME_S = 1e-6


def after_pairs(calibration: Calibration, pairs: Sequence[FramePair]) -> tuple[Calibration, Odometry]:
    """Take in the pairs, oldest first, that follow those seen. Also returns the fit of the newest."""
    newest = pairs[-1]
    if newest.end_s < calibration.trajectory.end_s - SAME_TIME_S:  # another stream, or a clock that stepped back
        calibration = Calibration(calibration.mounting, calibration.fits)
    mounting = calibration.mounting
    if mounting is None or not mounting.grid.is_like(newest.grid):
        mounting = Mounting.untrained(newest.grid)
        calibration = replace(calibration, mounting=mounting)
    for pair in pairs:
        is_new = pair.start_s > calibration.trajectory.end_s - SAME_TIME_S
        if is_new or pair is newest:
            odometry = measure_motion(calibration.camera, pair, mounting.is_open)
        if is_new:
            step = Step.measured(pair, odometry)
            mounting = mounting.learned(calibration.camera, pair, odometry, step.moving)
            calibration = replace(calibration, mounting=mounting, trajectory=calibration.trajectory.extended(step))
    return calibration, odometry


def after_signals(calibration: Calibration, signals: Signals) -> Calibration:
    """Fit each channel to the steps that it has not seen, and settle the checks that are due."""
    trajectory, fits = calibration.trajectory, dict(calibration.fits)
    series = {**signals, **trajectory.series}
    fed = {name: channel for name, channel in CHANNELS.items() if channel.is_fed(series, trajectory.end_s)}
    for name in fed.keys() - fits.keys():
        fits[name] = ChannelFit(Response.untrained(fed[name]), Skill())
    first_s = min((one.times_s[0] for one in signals.values()), default=np.inf)
    after_s, until_s = max(calibration.learned_s, first_s), trajectory.end_s - SETTLING_S + SAME_TIME_S
    steps = [step for step in trajectory.steps if after_s < step.end_s <= until_s]
    for step in (step for step in steps if step.moving):  # at rest, nothing tells one signal from another
        ticks = Ticks.between(series, step.start_s, step.end_s)
        for name, channel in fed.items():
            rate = _seen_rate(calibration, channel, step, series)
            fits[name] = fits[name]._replace(response=fits[name].response.learned(ticks, rate, step.duration_s))
    due = [check for check in calibration.pending if check.start_s + CHECK_S <= trajectory.end_s + SAME_TIME_S]
    for check in due:
        for name, outcome in _outcomes(calibration, check, signals, fed.keys() & check.fits.keys()).items():
            skill = fits[name].skill.checked(outcome, check.duration_s, fed[name].motion == Motion.TRAVEL)
            fits[name] = fits[name]._replace(skill=skill)
    learned_s = steps[-1].end_s if steps else calibration.learned_s
    given = {name: trajectory.end_s - float(one.times_s[-1]) for name, one in signals.items()}
    return replace(calibration, fits=fits, given=given, learned_s=learned_s, pending=calibration.pending[len(due) :])


def with_pending_check(calibration: Calibration, start_s: float, turn: np.ndarray) -> Calibration:
    """Note the yaw, pitch and roll that the pictures alone foretell for the `CHECK_S` after `start_s`."""
    pending, trajectory = calibration.pending, calibration.trajectory
    last_s = pending[-1].start_s if pending else start_s - trajectory.steps[-1].duration_s
    if start_s <= last_s:
        return calibration
    check = PendingCheck(start_s, min(CHECK_S, start_s - last_s), turn / CHECK_S, trajectory, calibration.fits)
    return replace(calibration, pending=(*pending, check))


def _outcomes(calibration: Calibration, check: PendingCheck, signals: Signals, names: set[str]) -> dict[str, Outcome]:
    """Compare what followed a forecast with what each channel, as it was then, makes of the signals."""
    actual, recent = calibration.trajectory.over(check.start_s, check.start_s + CHECK_S), check.trajectory.recent
    if actual is None or not actual.moving:
        return {}
    known, seen = {**signals, **check.trajectory.series}, {**signals, **calibration.trajectory.series}
    after, before = (Ticks.between(known, step.start_s, step.end_s) for step in (actual, recent))
    by_pictures = [*check.turn_rates, recent.rates[Motion.TRAVEL], 0.0]
    outcomes = {}
    for name in names:
        response = check.fits[name].response
        offset = _seen_rate(calibration, response.channel, recent, known) - response.predict(before).mean()
        rate = _seen_rate(calibration, response.channel, actual, seen)
        outcomes[name] = Outcome(rate, by_pictures[response.channel.motion], response.predict(after).mean(), offset)
    return outcomes


def _seen_rate(calibration: Calibration, channel: Channel, step: Step, series: Mapping[str, Series]) -> float:
    """Return the rate of a channel's motion. A change of speed is read off the speedometer, if there is one."""
    if channel.motion != Motion.SPEED:
        return step.rates[channel.motion]
    name, gain = SEEN_TRAVEL, 1.0
    if "speed" in calibration.fits and "speed_mps" in series:
        name, gain = "speed_mps", calibration.fits["speed"].response.gains[0]
    before, after = np.interp([step.start_s, step.end_s], *series[name])
    return float(np.clip(gain * (after - before) / step.duration_s, -MAX_ACCELERATION, MAX_ACCELERATION))
