"""What `flow` and `warpnet` both promise."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from genpd.predictors import Frame, History
from genpd.predictors.motion import track
from genpd.scenes import StreetScene
from tests.footage import distance, moving_frames

SIZE, FPS = (256, 160), 15


@pytest.fixture(scope="module")
def street():
    scene = StreetScene(3)
    return [scene.render(2 + index / FPS, SIZE) for index in range(17)]


def forecast(predictor, images, times_s=None):
    times_s = np.arange(len(images)) / FPS if times_s is None else times_s
    return predictor.forecast(History([Frame(image, t_s) for image, t_s in zip(images, times_s, strict=True)]))


def error_ratio(predictor, past, future):
    predicted = forecast(predictor, past)
    frames = [predicted.at((len(past) + step) / FPS).pixels for step in range(len(future))]
    return distance(frames, future) / distance(past[-1], future)


def nearest(picture, frames):
    return int(np.argmin([distance(picture[:, :200], frame[:, :200]) for frame in frames]))


@pytest.mark.parametrize("context", [2, 3, 9])
def test_beats_the_stale_frame_on_a_street(predictor, street, context):
    assert error_ratio(predictor, street[9 - context : 9], street[9:]) < 0.9


def test_sensor_noise_does_not_ripple_the_picture(predictor, street):
    rng = np.random.default_rng(0)
    noisy = [np.clip(frame + rng.normal(0, 3, (*SIZE[::-1], 1)), 0, 255).astype(np.uint8) for frame in street[:9]]
    (flow,) = predictor.extrapolate(track.find_track(History.evenly_spaced(noisy, FPS, 8)))([5.0])
    assert np.abs(np.diff(flow, 2, axis=0)).mean() < 0.12  # unsmoothed, flow gives 0.22


def test_draws_fractional_times(predictor):
    frames = moving_frames(50, SIZE)
    predicted = forecast(predictor, frames[:33:4])
    assert [nearest(predicted.at(index / 4 / FPS).pixels, frames) for index in (33, 34, 38)] == [33, 34, 38]


@pytest.mark.parametrize("velocity_px", [(2, 0), (0, 1), (0, -3), (-2, 2)])
def test_a_steady_pan_goes_on_in_any_direction(predictor, velocity_px):
    (view,) = moving_frames(1, (384, 288))
    corners = np.array([64, 64]) + np.arange(17)[:, None] * velocity_px
    frames = [view[top : top + 160, left : left + 256].copy() for left, top in corners]
    assert nearest(forecast(predictor, frames[:9]).at(14 / FPS).pixels, frames) == 14


@pytest.mark.parametrize("speed_px", [6, -9])
@pytest.mark.parametrize("steps", [4, 8])
def test_a_crossing_object_arrives_whole(predictor, street, speed_px, steps):
    def block(index):
        left = 108 + speed_px * (index - 8)
        return np.s_[70:120, left : left + 40]

    frames, sprite = [street[0].copy() for _ in range(17)], moving_frames(1, (40, 50))[0]
    for index, frame in enumerate(frames):
        frame[block(index)] = sprite
    arrived = forecast(predictor, frames[:9]).at((8 + steps) / FPS).pixels[block(8 + steps)]
    assert distance(arrived, sprite) < 0.4 * distance(street[0][block(8 + steps)], sprite)


def test_uneven_times_do_not_distort_the_motion(predictor):
    frames, ticks = moving_frames(40, SIZE), np.array([0, 2, 4, 9, 11, 13, 15, 21])
    predicted = forecast(predictor, [frames[tick] for tick in ticks], ticks / 30)
    assert nearest(predicted.at(25 / 30).pixels, frames) == 25


@pytest.mark.parametrize("fps", [0.5, 30, 60, 1000])
def test_works_at_any_rate(predictor, fps):
    frames = moving_frames(20, SIZE)
    assert nearest(forecast(predictor, frames[:9], np.arange(9) / fps).at(12 / fps).pixels, frames) == 12


@pytest.mark.parametrize("size", [(16, 16), (17, 33), (161, 255), (16, 2000), (3000, 16), (3840, 2160)])
def test_works_at_any_size(predictor, size):
    frames = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in moving_frames(4, (128, 80), 2)]
    picture = forecast(predictor, frames[:3]).at(3 / FPS).pixels
    assert picture.shape == frames[3].shape
    assert picture.dtype == np.uint8
    assert distance(picture[::3, ::3], frames[3][::3, ::3]) < 1.1 * distance(frames[2][::3, ::3], frames[3][::3, ::3])


def test_the_present_and_the_past_are_the_newest_frame(predictor, street):
    predicted = forecast(predictor, street[:9])
    for t_s in (0, 8 / FPS):
        np.testing.assert_array_equal(predicted.at(t_s).pixels, street[8])


def test_the_far_future_comes_to_rest(predictor, street):
    predicted = forecast(predictor, street[:9])
    np.testing.assert_array_equal(predicted.at(100).pixels, predicted.at(1e9).pixels)


@pytest.mark.parametrize("level", [None, 0, 255])
def test_a_still_scene_stays_exactly_still(predictor, street, level):
    image = street[0] if level is None else np.full_like(street[0], level)
    np.testing.assert_array_equal(forecast(predictor, [image] * 9).at(16 / FPS).pixels, image)


def test_sensor_noise_does_not_set_a_still_scene_moving(predictor, street):
    noise = np.random.default_rng(0).normal(0, 2, (9, *street[0].shape))
    frames = list((street[0] + noise).clip(0, 255).round().astype(np.uint8))
    assert distance(forecast(predictor, frames).at(16 / FPS).pixels, street[0]) < 1.2 * distance(frames[-1], street[0])


def test_the_first_frame_after_a_cut_is_held(predictor, street):
    before = moving_frames(8, SIZE, 4)
    np.testing.assert_array_equal(forecast(predictor, [*before, street[8]]).at(12 / FPS).pixels, street[8])


@pytest.mark.parametrize("cut", [3, 7])
def test_frames_before_a_cut_are_ignored(predictor, street, cut):
    with_cut = forecast(predictor, [*moving_frames(cut, SIZE, 4), *street[cut:9]])
    without = forecast(predictor, street[cut:9], np.arange(cut, 9) / FPS)
    np.testing.assert_array_equal(with_cut.at(12 / FPS).pixels, without.at(12 / FPS).pixels)


@pytest.mark.parametrize("index", [4, 7])
@pytest.mark.parametrize("levels", [25, 90, 255])
def test_a_flash_does_not_smear(predictor, street, index, levels):
    past = street[:9]
    past[index] = cv2.add(past[index], (levels,) * 3)
    assert error_ratio(predictor, past, street[9:]) < error_ratio(predictor, street[:9], street[9:]) + 0.1


@pytest.mark.parametrize("index", [4, 7, 8])
def test_a_repeated_frame_does_not_change_the_speed(predictor, index):
    frames = moving_frames(17, SIZE, 3)
    past = frames[:9]
    past[index] = past[index - 1].copy()
    assert nearest(forecast(predictor, past).at(11 / FPS).pixels, frames) == 11


@pytest.mark.parametrize("copies", [1, 2, 3])
def test_a_slow_camera_in_a_quicker_stream_keeps_moving(predictor, copies):
    frames = moving_frames(20, SIZE, 2)
    past = [frames[index // 3 * 3] for index in range(9 + copies)]
    assert nearest(forecast(predictor, past).at(13 / FPS).pixels, frames) == 13


@pytest.mark.parametrize("after", [1, 2])
def test_frames_lost_without_a_gap_in_time_do_not_change_the_speed(predictor, after):
    frames = moving_frames(20, SIZE, 2)
    past = frames[: 9 - after] + frames[12 - after : 12]
    assert nearest(forecast(predictor, past).at(12 / FPS).pixels, frames) == 15


def test_a_knock_to_a_parked_camera_is_not_continued(predictor):
    frames = moving_frames(40, SIZE)
    noise = np.random.default_rng(0).integers(0, 3, (9, *frames[0].shape), np.uint8)
    past = list(map(cv2.add, [frames[0]] * 8 + [frames[4]], noise))
    assert nearest(forecast(predictor, past).at(12 / FPS).pixels, frames) in (3, 4, 5)


def test_a_flickering_light_moves_nothing(predictor, street):
    past = [cv2.convertScaleAbs(street[0], alpha=0.8 + index % 2 * 0.15) for index in range(9)]
    predicted = forecast(predictor, past).at(14 / FPS).pixels
    assert distance(predicted, past[-1]) < 0.1 * distance(past[-2], past[-1])


def test_a_held_frame_is_a_prediction_only_if_the_scene_is_still(predictor, street):
    cut, frozen = [*moving_frames(8, SIZE, 4), street[8]], [*street[:7], street[6], street[6]]
    assert [forecast(predictor, past).is_blind for past in (cut, frozen, street[:1] * 9)] == [True, True, False]


def test_a_frozen_feed_is_held(predictor, street):
    past = [*street[:7], street[6], street[6]]
    np.testing.assert_array_equal(forecast(predictor, past).at(12 / FPS).pixels, street[6])


def test_motion_is_not_measured_across_an_outage(predictor):
    frames, ticks = moving_frames(30, SIZE, 2), np.array([0, 1, 20, 21])
    images = [frames[tick] for tick in (12, 13, 20, 21)]  # the vehicle stood for part of the outage
    assert nearest(forecast(predictor, images, ticks / 20).at(24 / 20).pixels, frames) == 24


@pytest.mark.parametrize("fps", [15, 30])
def test_a_stream_measures_only_each_new_frame(predictor, monkeypatch, fps):
    frames = [Frame(image, index / fps) for index, image in enumerate(moving_frames(22, SIZE))]
    cache, measured, measure = {}, [], track.measure_pair
    for end in (19, 20, 21):
        predictor.forecast(History(frames[:end], cache=cache))
    monkeypatch.setattr(track, "measure_pair", lambda *args: measured.append(args) or measure(*args))
    streamed = predictor.forecast(History(frames, cache=cache)).at(24 / fps)
    assert len(measured) == 1
    np.testing.assert_array_equal(streamed.pixels, predictor.forecast(History(frames)).at(24 / fps).pixels)


def test_warpnet_loads_no_heavy_library():
    script = "import sys, genpd; genpd.load_predictor('warpnet'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"lightning", "diffusers", "peft", "torch._dynamo"} & set(modules)
