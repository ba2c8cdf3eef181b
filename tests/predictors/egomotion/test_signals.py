"""Signals, through the display, in a world whose lens and car it is not told of."""

import math
from functools import cache

import numpy as np
import pytest

from genpd import Calibration, Frame, History, InputError, PredictiveDisplay, Signals, load_predictor
from genpd.predictors.calibrating import calibrate
from tests.predictors.egomotion.proving_ground import BONNET_COLOUR, Car, Driver, World, drive

FPS, LATE = 15, 6
WORLD = World(focal_px=150, height_m=1.4, tilt_rad=0.06, ahead_m=1.0, bends=((0.0, 1.0),), has_bonnet=True)
STEERING_GAIN, GYRO_BIAS = 20.0, 0.03


def weaving(t_s):
    return 0.05 * math.sin(2.1 * t_s) + 0.04 * math.sin(4.7 * t_s + 1)


@cache
def recording(seconds=9, speed_mps=7.0, steering=weaving, acceleration=lambda t_s: 0.0):
    car, frames, rows = Car(speed_mps, lag_s=0.12), [], []
    for tick in range(seconds * FPS * 4):
        t_s = tick / FPS / 4
        if tick % 4 == 0:
            frames.append(WORLD.render(car.x, car.y, car.heading))
        pushed = acceleration(t_s)
        commands = STEERING_GAIN * steering(t_s), max(0, pushed) / 3, max(0, -pushed) / 8
        rows.append((t_s, car.speed_mps, car.yaw_rate_rps + GYRO_BIAS, *commands))
        car.advance(steering(t_s), 1 / FPS / 4, pushed)
    names = "times_s", "speed_mps", "yaw_rate_rps", "steering", "throttle", "brake"
    return frames, dict(zip(names, np.array(rows).T, strict=True))


def only(columns, *names):
    return Signals.from_columns(columns["times_s"], **{name: columns[name] for name in names})


@cache
def predictor(name="flow"):
    return load_predictor(name)


def play(frames, signals, calibration=None, model="flow"):
    """Return the pictures shown with the video 400 ms late, by the frame that they depict, and the calibration."""
    shown, waiting = {}, signals.samples()[::-1]
    with PredictiveDisplay(predictor(model), fps=FPS, calibration=calibration) as display:
        for index in range(LATE, len(frames)):
            while waiting and waiting[-1][0] <= index / FPS:
                t_s, values = waiting.pop()
                display.push_signals(t_s, **values)
            display.push(frames[index - LATE], (index - LATE) / FPS)
            display.wait()
            shown[index] = display.render(index / FPS).image
        return shown, display.calibration


def error(shown, frames, first=4 * FPS):
    return np.mean([np.abs(shown[index].astype(int) - frames[index]).mean() for index in shown if index >= first])


@pytest.fixture(scope="module")
def error_alone():
    frames, _ = recording()
    return error(play(frames, Signals())[0], frames)


@pytest.fixture(scope="module")
def calibrated():
    frames, columns = recording()
    return play(frames, only(columns, "speed_mps", "yaw_rate_rps", "steering"))


def test_signals_halve_the_error_of_a_weaving_drive(calibrated, error_alone):
    assert error(calibrated[0], recording()[0]) < 0.5 * error_alone


def test_it_finds_the_lens_and_the_mounting(calibrated):
    camera = calibrated[1].camera
    assert camera.focal * 256 == pytest.approx(WORLD.focal_px, rel=0.05)
    assert camera.heading[1] * 256 == pytest.approx(-WORLD.focal_px * math.tan(WORLD.tilt_rad), abs=2)


def test_it_finds_the_steering_lag_and_the_scale(calibrated):
    signals = calibrated[1].signals
    assert signals["steering"].lag_s == pytest.approx(0.12, abs=0.04)
    assert signals["speed_mps"].gain == pytest.approx(256 / WORLD.focal_px / WORLD.height_m, rel=0.15)


def test_the_bonnet_stays(calibrated):
    assert all((image[-6:, 40:-40] == BONNET_COLOUR).all() for index, image in calibrated[0].items() if index > 4 * FPS)


@pytest.mark.parametrize(("name", "factor"), [("steering", -100.0), ("yaw_rate_rps", -180 / math.pi)])
def test_a_reversed_signal_in_another_unit_helps_as_much(name, factor, error_alone):
    frames, columns = recording()
    shown, calibration = play(frames, only(columns | {name: columns[name] * factor}, name))
    assert error(shown, frames) < 0.6 * error_alone
    assert calibration.signals[name].gain < 0


SPOILERS = {
    "stuck": lambda values: np.full_like(values, 0.3),
    "noise": lambda values: np.random.default_rng(0).normal(0, 1, len(values)),
    "garbage": lambda values: np.random.default_rng(0).normal(0, 1e200, len(values)),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_useless_signal_does_no_harm_and_is_reported(spoil, error_alone):
    frames, columns = recording()
    names = {"steering", "yaw_rate_rps"}
    shown, calibration = play(frames, only(columns | {name: spoil(columns[name]) for name in names}, *names))
    assert error(shown, frames) <= 1.001 * error_alone
    assert set(calibration.ignored) == names


def test_signals_on_another_clock_are_reported():
    frames, columns = recording()
    with PredictiveDisplay(predictor(), fps=FPS) as display:
        for index, frame in enumerate(frames):
            display.push_signals(index / FPS - 3600, yaw_rate_rps=columns["yaw_rate_rps"][4 * index])
            display.push(frame, index / FPS)
            display.wait()
        assert "clock" in display.calibration.ignored["yaw_rate_rps"]


def test_a_signal_that_reverses_on_the_way_soon_loses_its_say(calibrated, error_alone):
    frames, columns = recording()
    shown, _ = play(frames, only(columns | {"steering": -columns["steering"]}, "steering"), calibrated[1])
    assert error(shown, frames) <= 1.02 * error_alone


def test_a_saved_calibration_gives_an_immediate_start(calibrated, error_alone, tmp_path):
    frames, columns = recording()
    calibrated[1].save(tmp_path / "car.json")
    loaded = Calibration.load(tmp_path / "car.json")
    assert loaded.signals == calibrated[1].signals
    shown, _ = play(frames[: 2 * FPS], only(columns, "speed_mps", "yaw_rate_rps", "steering"), loaded)
    assert error(shown, frames, first=LATE + 3) < 0.5 * error_alone


@pytest.mark.parametrize(
    "text", ["{}", '{"format_version": 1}', '{"format_version": 1, "mounting": null, "fits": {"speed": [[1], []]}}']
)
def test_another_file_is_not_taken_for_a_calibration(text, tmp_path):
    (tmp_path / "car.json").write_text(text)
    with pytest.raises(InputError, match=r"car\.json"):
        Calibration.load(tmp_path / "car.json")


def straight(t_s):
    return 0.0


def shown_after(calibration, speed_mps, later, model="flow"):
    """Return the picture 0.7 s into an outage on a straight road, with `later(t_s)` pushed since the last frame."""
    frames, columns = recording(1, speed_mps, straight)
    last_s = (len(frames) - 1) / FPS
    with PredictiveDisplay(predictor(model), fps=FPS, calibration=calibration) as display:
        for index, frame in enumerate(frames):
            display.push_signals(
                index / FPS, **{name: column[4 * index] for name, column in columns.items() if name != "times_s"}
            )
            display.push(frame + np.uint8(index % 2), index / FPS)  # a live camera never repeats itself
            display.wait()
        for t_s in np.arange(0.01, 1.5, 0.02):
            display.push_signals(last_s + t_s, **later(t_s))
        return display.render(last_s + 0.7).image, speed_mps * last_s


def nearest_distance_m(image, start_m):
    """Return how far ahead of `start_m` the true picture is that the road in `image` is most like."""
    distances_m, road = np.arange(0, 7, 0.1), np.s_[85:130, 60:200]
    errors = [
        np.abs(WORLD.render(start_m + ahead, 0, 0)[road].astype(int) - image[road]).mean() for ahead in distances_m
    ]
    return distances_m[np.argmin(errors)]


@pytest.mark.parametrize("model", ["flow", "warpnet"])
def test_the_wheel_turns_the_view_with_no_new_frame(calibrated, model):
    image, start_m = shown_after(calibrated[1], 7.0, lambda t_s: {"steering": 0.1 * STEERING_GAIN}, model)
    car = Car(7.0, lag_s=0.12, x=start_m)
    for _ in range(69):
        car.advance(0.1, 0.01)
    true = WORLD.render(car.x, car.y, car.heading)
    for distance_m in (5, 15):
        assert WORLD.bearing_of_line(image, distance_m) == pytest.approx(
            WORLD.bearing_of_line(true, distance_m), rel=0.15
        )


def test_a_signal_from_after_the_time_shown_has_no_effect(calibrated):
    calm, _ = shown_after(calibrated[1], 7.0, lambda t_s: {"steering": 0.5})
    swerving, _ = shown_after(calibrated[1], 7.0, lambda t_s: {"steering": 0.5 if t_s < 0.7 else 9.0})
    assert (calm == swerving).all()


def test_a_history_that_runs_past_the_time_shown_has_no_effect(calibrated):
    frames, columns = recording()
    context = [Frame(frame, index / FPS) for index, frame in enumerate(frames[:9])]
    signals, t_s = only(columns, "yaw_rate_rps", "steering"), 0.6
    histories = (History(context, signals=known, calibration=calibrated[1]) for known in (signals, signals.until(t_s)))
    first, second = (predictor().forecast(history).at(t_s).pixels for history in histories)
    assert (first == second).all()


def stop_and_go(t_s):
    return (2.0, 0.0, -3.0, 0.0, 1.0, -1.0)[int(t_s / 0.7) % 6] + 0.15


@pytest.fixture(scope="module")
def knows_the_pedals():
    frames, columns = recording(9, 5.0, weaving, stop_and_go)
    timed = [Frame(frame, index / FPS) for index, frame in enumerate(frames)]
    return calibrate(predictor(), timed, only(columns, *list(columns)[1:]), FPS)


@pytest.mark.parametrize(
    ("speed_mps", "later", "distance_m"),
    [
        (3.0, lambda t_s: {"speed_mps": 3.0}, 2.1),
        (3.0, lambda t_s: {"speed_mps": max(0, 3 - 8 * t_s)}, 0.56),
        (3.0, lambda t_s: {"brake": 1.0}, 0.56),
        (0.0, lambda t_s: {"speed_mps": 4 * t_s}, 0.98),
        (0.0, lambda t_s: {"throttle": 4 / 3}, 0.98),
        (0.0, lambda t_s: {"brake": 1.0}, 0.0),
    ],
    ids=["cruising", "stopping", "braking", "starting", "throttle", "brake at rest"],
)
def test_a_change_of_speed_is_shown(knows_the_pedals, speed_mps, later, distance_m):
    assert nearest_distance_m(*shown_after(knows_the_pedals, speed_mps, later)) == pytest.approx(distance_m, abs=0.35)


def test_steering_at_rest_turns_nothing(knows_the_pedals):
    image, _ = shown_after(knows_the_pedals, 0.0, lambda t_s: {"steering": 5.0})
    assert WORLD.bearing_of_line(image, 15) == pytest.approx(0, abs=0.003)


def test_a_driver_keeps_the_line_through_800_ms():
    world, offsets_m = World(110, 1.2, 0.08, 1.2, 8, ((4, 25),), has_bonnet=True), []
    for model, delay_s in ((None, 0), (predictor("warpnet"), 0.8)):
        with PredictiveDisplay(model, fps=FPS) as display:
            offsets_m.append(drive(display, world, Car(7, 2.0, 0.2), Driver(7), delay_s, 16)[10 * FPS :])
    undelayed, delayed = (np.sqrt(np.mean(offsets**2)) for offsets in offsets_m)
    assert delayed < undelayed + 0.1


@pytest.mark.parametrize("model", ["flow", "warpnet"])
@pytest.mark.parametrize("pixels_per_frame", [-5, -1, 0, 2])
def test_a_road_user_stays_whole_through_a_swerve(calibrated, model, pixels_per_frame):
    frames, columns = recording(1, 7.0, straight)
    context = []
    for index, frame in enumerate(frames):
        left, frame = 140 + pixels_per_frame * (index - len(frames)), frame.copy()
        frame[70:100, left : left + 10] = np.array([200, 40, 200]) + np.arange(30)[:, None, None] % 7 * 6
        context.append(Frame(frame, index / FPS))
    signals = only(columns | {"steering": (columns["times_s"] > context[-1].time_s) * -2.5}, "speed_mps", "steering")
    history = History(context, signals=signals, calibration=calibrated[1])
    image = predictor(model).forecast(history).at(context[-1].time_s + 0.53).pixels.astype(int)
    assert (image[..., ::2].min(axis=-1) - image[..., 1] > 120).sum() > 0.75 * 300


def test_a_straight_road_blames_no_signal():
    frames, columns = recording(6, 7.0, straight)
    timed = [Frame(frame, index / FPS) for index, frame in enumerate(frames)]
    assert calibrate(predictor(), timed, only(columns, *list(columns)[1:]), FPS).ignored == {}
