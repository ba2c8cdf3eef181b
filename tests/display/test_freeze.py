from functools import cache

import av
import cv2
import numpy as np
import pytest

import genpd
from genpd.display.executors import VirtualExecutor
from genpd.scenes import StreetScene
from tests.footage import save_video

FPS, SIZE, MOVING = 15, (256, 160), 12


@cache
def street(t_s):
    return StreetScene(1).render(2 + t_s, SIZE)


def driven(speeds):
    return [street(round(t_s, 6)) for t_s in np.cumsum(speeds) / FPS]


def decoded(path, count=None):
    with av.open(str(path)) as container:
        frames = zip(range(count or 10**6), container.decode(video=0), strict=False)
        return [frame.to_ndarray(format="rgb24") for _, frame in frames]


def as_is(frames, folder):
    return frames


def behind_h264(frames, folder):
    options = {"crf": "24", "g": "10", "tune": "zerolatency", "preset": "veryfast"}
    return decoded(save_video(folder / "coded.mp4", frames, FPS, options=options))


def under_a_clock(frames, folder):
    scale = frames[0].shape[1] / 640
    stamps = (f"12:00:{index / FPS:06.3f}" for index in range(len(frames)))
    place = (8, round(40 * scale))
    return [
        cv2.putText(one.copy(), text, place, 0, scale, (255,) * 3, 2) for one, text in zip(frames, stamps, strict=True)
    ]


def with_sensor_noise(frames, folder):
    random = np.random.default_rng(0)
    return [(one + random.normal(0, 2, one.shape)).round().clip(0, 255).astype(np.uint8) for one in frames]


def watched(frames, delay_s=0.0, model=None):
    predictor = model and genpd.load_predictor(model)
    display, shown = genpd.PredictiveDisplay(predictor, FPS, executor=VirtualExecutor(lambda *_: 0)), []
    for index, frame in enumerate(frames):
        display.push(frame, index / FPS)
        display.wait()
        shown.append(display.render(index / FPS + delay_s))
    return shown


def assert_frozen(shown, first, last, delay_s=0.0):
    for index in range(first + 3, last + 1):
        assert (shown[index].state, "frozen" in (shown[index].fault or "")) == ("stale", True), index
        assert shown[index].age_s == pytest.approx((index - first) / FPS + delay_s)


@pytest.mark.parametrize("disguise", [as_is, behind_h264, under_a_clock])
@pytest.mark.parametrize(("model", "delay_s"), [(None, 0.0), ("flow", 0.3)])
def test_a_frozen_camera_is_stale_within_three_frames_until_it_moves_again(disguise, model, delay_s, tmp_path):
    frames = driven([1] * MOVING + [0] * 40 + [1] * 6)
    shown = watched(disguise(frames, tmp_path), delay_s, model)
    assert_frozen(shown, MOVING - 1, MOVING + 39, delay_s)
    assert (shown[-1].state, shown[-1].fault) == ("predicted" if model else "live", None)


@pytest.mark.parametrize("disguise", [as_is, behind_h264, under_a_clock, with_sensor_noise])
def test_a_vehicle_that_stops_is_not_frozen(disguise, tmp_path):
    frames = driven([1] * MOVING + [*np.linspace(1, 0, 10)] + [0] * 25)
    assert {(one.state, one.fault) for one in watched(disguise(frames, tmp_path))} == {("live", None)}


def test_a_sudden_stop_is_told_by_its_sensor_noise(tmp_path):
    assert {one.state for one in watched(with_sensor_noise(driven([1] * MOVING + [0] * 8), tmp_path))} == {"live"}


def test_a_slower_cameras_repeated_frames_are_no_freeze():
    assert {one.fault for one in watched(driven([1, 0, 0] * MOVING))} == {None}


def test_a_vehicle_may_have_stopped_during_an_outage():
    display, frames = genpd.PredictiveDisplay(None, FPS), driven([1] * MOVING)
    for index, frame in enumerate(frames):
        display.push(frame, index / FPS)
    for index in range(8):
        display.push(street(3), 5 + index / FPS)
    assert display.render(5 + 7 / FPS).state == "live"


@pytest.mark.parametrize("name", ["footage/dada_parked_cars", "footage/kitti_residential", "walkers/jaad_0148"])
@pytest.mark.parametrize("disguise", [as_is, behind_h264, under_a_clock])
def test_real_footage_that_freezes(name, disguise, test_data, tmp_path):
    frames = decoded(test_data / f"{name}.mp4", 16)
    shown = watched(disguise(frames + frames[-1:] * 8, tmp_path))
    assert_frozen(shown, 15, 23)
    assert {one.fault for one in shown[:16]} == {None}
