import math

import numpy as np
import pytest

import genpd
from genpd.core.size import Size
from genpd.scenes.camera import AHEAD_OF_AXLE_M
from genpd.simulation.compute import FREE, Compute
from genpd.simulation.driving.car import DEPARTURE_M, STEERING_LAG_S, Car
from genpd.simulation.driving.driver import RANGES_M, Gains, line_bearings
from genpd.simulation.driving.manual_control import ManualControl
from genpd.simulation.driving.street import RoutePoint, choose_streets
from genpd.simulation.driving.study import UNDELAYED, Condition, Study, StudySettings
from genpd.simulation.driving.trip import count_reversals
from genpd.sources.scene_signals import WHEELBASE_M

SMALL = Size(128, 80)
BRISK = Gains(0.45, 0.05, 0.001, 12.5)


def straight(t_s):
    return RoutePoint(10.0 * t_s + 0j, 1 + 0j, 10.0, 0.0, 0.0, 0.0)


def study(predictor=None, seconds=4, size=SMALL, compute=FREE, command_ms=20):
    return Study(StudySettings(["hold"], [0], command_ms, 5, 1, seconds, size, compute), predictor)


class Mirror(genpd.GridPredictor):
    def rollout(self, context, horizon, fps, generator):
        return context[-1].flip(-1).repeat(horizon, 1, 1, 1)


def test_a_command_acts_only_once_it_has_arrived_and_through_the_steering_lag():
    car = Car(straight, 0.0)
    car.steer(0.31, 0.05)
    car.drive_until(0.31)
    assert car.yaw_rad == 0
    car.drive_until(0.31 + STEERING_LAG_S)
    assert car.tyre_rad == pytest.approx(0.05 * (1 - 1 / math.e))
    car.drive_until(1.0)
    assert car.yaw_rate_rps == pytest.approx(10 * math.tan(0.05) / WHEELBASE_M, rel=0.01)
    assert car.offset_m > 0.2


def test_the_autopilot_keeps_to_the_line_and_the_schedule_through_stops_and_junctions():
    (street,) = choose_streets("test", 1, 6)
    car, gaps_m, speeds_mps = Car(street.at, 0.0), [], []
    for t_s in np.arange(0, 90, 0.1).tolist():
        car.drive_until(t_s)
        car.steer(t_s + 0.02, car.autopilot_rad())
        gaps_m.append(abs(car.point - street.at(t_s).point))
        speeds_mps.append(car.speed_mps)
    assert min(speeds_mps) < 0.1
    assert max(gaps_m) < 0.6


def test_no_town_serves_two_purposes_or_two_seeds():
    keys = [(purpose, seed) for purpose in ("test", "tuning", "calibration") for seed in (0, 1)]
    seeds = [street.seed for purpose, seed in keys for street in choose_streets(purpose, 3, 6, seed)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(("left_m", "yaw_rad"), [(0, 0), (1.0, 0), (-0.6, 0.2)])
def test_the_driver_reads_the_true_angles_off_the_pixels(left_m, yaw_rad):
    for street in choose_streets("test", 4, 6):
        pose = street.scene.on_route(street.start_s)
        point = complex(pose.x_m, pose.y_m) + 1j * left_m * np.exp(1j * pose.yaw_rad)
        pose = pose._replace(x_m=point.real, y_m=point.imag, yaw_rad=pose.yaw_rad + yaw_rad)
        seen = (street.line(0, np.arange(3, 40, 0.05)) - point) / np.exp(1j * pose.yaw_rad) - AHEAD_OF_AXLE_M
        true_rad = np.interp(RANGES_M[:6], np.abs(seen), np.angle(seen))
        found_rad = line_bearings(street.scene.render(street.start_s, (256, 160), pose))[:6]
        assert found_rad == pytest.approx(true_rad, abs=0.012)


def test_a_predictor_is_judged_by_what_it_draws():
    mirrored = study(Mirror())
    street = mirrored.streets[0]
    assert not mirrored.drive(Condition("hold", 100), street, BRISK).has_departed
    trip = mirrored.drive(Condition("predict", 100), street, BRISK)
    assert [abs(sample.offset_m) > DEPARTURE_M for sample in trip.samples[-2:]] == [False, True]


@pytest.mark.parametrize("delay_ms", [0, 150, 400])
def test_a_held_frame_is_exactly_as_old_as_the_delay(delay_ms):
    held = study(seconds=1, compute=Compute())
    trip = held.drive(Condition("hold", delay_ms), held.streets[0], BRISK)
    assert [sample.age_s for sample in trip.samples] == pytest.approx([delay_ms / 1000] * 10)


def test_compute_is_charged():
    def age_s(compute):
        flow = study(genpd.load_predictor("flow"), seconds=1, compute=compute)
        return flow.drive(Condition("predict", 200), flow.streets[0], BRISK).samples[-1].age_s

    assert (age_s(FREE), age_s(Compute(0, 0, 40, 0, 0))) == pytest.approx((0.2, 0.3))


def test_the_commands_way_down_is_charged():
    quick, slow = (one.drive(UNDELAYED, one.streets[0], BRISK).cost for one in (study(), study(command_ms=400)))
    assert slow > 2 * quick


def test_retuning_helps_the_held_frame_on_streets_that_it_was_not_tuned_on():
    held, late = study(seconds=6), Condition("hold", 600)
    (undelayed_gains, _), (gains, trips) = held.tune(UNDELAYED), held.tune(late)
    assert {trip.street.seed for trip in trips}.isdisjoint(street.seed for street in held.streets)
    retuned, straw_man = (held.drive(late, held.streets[0], one).cost for one in (gains, undelayed_gains))
    assert retuned < straw_man / 2


def test_signals_keep_a_brisk_driver_on_the_line_where_the_held_frame_loses_it():
    both = study(genpd.load_predictor("warpnet"), seconds=6, size=Size(256, 160))
    held, steered = (both.drive(Condition(name, 800), both.streets[0], BRISK) for name in ("hold", "signals"))
    assert held.has_departed
    assert steered.cost**0.5 < 0.45


@pytest.mark.parametrize(
    ("degrees", "reversals"), [([0, 1, 2, 3], 0), ([0, 0.3, -0.1, 0.3], 0), ([0, 2, 1.8, 3, 0], 1), ([0, -1, 1, -1], 2)]
)
def test_only_large_turns_of_the_wheel_are_reversals(degrees, reversals):
    assert count_reversals(np.radians(degrees).tolist()) == reversals


def test_the_autopilot_takes_over_at_a_departure_and_is_not_scored():
    car = Car(straight, 0.0)
    control, was_manual = ManualControl(car, 0.02), []
    for t_s in np.arange(0, 10, 0.05).tolist():
        control.advance(t_s, "hold")
        control.turn(float(1 < t_s < 3))
        control.command()
        was_manual.append(control.is_manual)
    score = control.scores["hold"]
    assert (score.departures, control.is_manual, control.is_recovering) == (1, False, False)
    assert score.seconds == pytest.approx(0.05 * sum(was_manual))
    assert abs(car.offset_m) < 0.1


def test_a_wheel_that_is_not_heard_of_centres_itself():
    control = ManualControl(Car(straight, 0.0), 0.02)
    control.turn(0.1)
    assert control.command() > 0
    control.advance(0.6, "hold")
    assert control.command() == 0
