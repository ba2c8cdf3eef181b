"""Whatever the newest frame shows stays in the picture: whole, once, and at full contrast."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genpd.core.size import Size
from genpd.predictors import Frame, History
from genpd.predictors.motion.bounds import MAX_SHEAR, MAX_SQUEEZE, MAX_STRETCH, bounded
from genpd.predictors.motion.keyframes import Keyframes
from genpd.scenes import StreetScene
from genpd.sources.video import VideoDrive
from tests.footage import moving_frames

SIZE, FPS, NOW = (256, 160), 15, 8


@pytest.fixture(scope="module")
def street():
    """A drive in grey, so that anything coloured is a figure."""
    scene = StreetScene(3)
    greys = [cv2.cvtColor(scene.render(2 + index / FPS, SIZE), cv2.COLOR_RGB2GRAY) for index in range(NOW + 1)]
    return [cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) for grey in greys]


def with_figure(frames, left, speed, size=(12, 30), top=80, channel=1):
    """Return copies of the frames with a coloured block, which is at `left` in the newest."""
    sprite = cv2.resize(np.random.default_rng(0).integers(30, 130, (5, 4), np.uint8), size)[..., None].repeat(3, -1)
    sprite[..., channel] += 120
    placements = (np.array([[1.0, 0, left + speed * (index - NOW)], [0, 1, top]]) for index in range(len(frames)))
    return [
        cv2.warpAffine(sprite, placement, SIZE, frame.copy(), cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
        for frame, placement in zip(frames, placements, strict=True)
    ]


def figure(picture, channel=1):
    """Return where a figure has nearly all of its colour."""
    return picture[..., channel].astype(int) - np.delete(picture, channel, -1).max(-1) > 100


def forecast(predictor, frames):
    return predictor.forecast(History([Frame(image, (index - NOW) / FPS) for index, image in enumerate(frames)]))


@pytest.mark.parametrize("speed", [-9, -3, 0, 2, 7])
@pytest.mark.parametrize("size", [(12, 30), (44, 22)])
def test_a_figure_arrives_whole_once_and_in_its_place(predictor, street, speed, size):
    shown = figure(forecast(predictor, with_figure(street, 110, speed, size)).at(5 / FPS).pixels)
    true = figure(with_figure(street, 110 + 5 * speed, 0, size)[NOW])
    assert cv2.connectedComponents(shown.view(np.uint8))[0] - 1 == 1
    assert (shown & true).sum() > 0.6 * (shown | true).sum()


@pytest.mark.parametrize("speed", [-16, 22])
def test_a_figure_too_quick_to_place_is_kept(predictor, street, speed):
    shown = figure(forecast(predictor, with_figure(street, 120, speed)).at(4 / FPS).pixels)
    assert shown.sum() > 0.6 * 12 * 30


@pytest.mark.parametrize("frames_in_view", [1, 2, 4])
def test_a_figure_that_has_just_entered_is_kept(predictor, street, frames_in_view):
    frames = with_figure(street, 6 * frames_in_view - 12, 6)
    assert figure(forecast(predictor, frames).at(5 / FPS).pixels).sum() > 0.6 * figure(frames[-1]).sum()


@pytest.mark.parametrize("frames_in_view", [1, 2])
def test_a_figure_that_has_just_stepped_out_is_kept(predictor, street, frames_in_view):
    frames = street[:-frames_in_view] + with_figure(street, 120, 3)[-frames_in_view:]
    assert figure(forecast(predictor, frames).at(5 / FPS).pixels).sum() > 0.6 * 12 * 30


@pytest.mark.parametrize("speed", [-4, 1, 5])
def test_a_figure_stays_through_a_long_outage(predictor, street, speed):
    assert figure(forecast(predictor, with_figure(street, 120, speed)).at(60).pixels).sum() > 0.75 * 12 * 30


def test_a_small_figure_is_not_covered_by_a_large_one(predictor, street):
    frames = with_figure(with_figure(street, 60, 6, (50, 44), top=72, channel=2), 140, -5)
    assert figure(forecast(predictor, frames).at(6 / FPS).pixels).sum() > 0.75 * 12 * 30


def test_a_nearer_figure_is_not_covered_by_a_somewhat_smaller_one(predictor, street):
    frames = with_figure(with_figure(street, 70, 6, (24, 24), top=78, channel=2), 132, -5, (32, 32), top=74)
    assert figure(forecast(predictor, frames).at(6 / FPS).pixels).sum() > 0.9 * 32 * 32


def test_the_background_around_one_figure_does_not_cover_another(predictor, street):
    frames = with_figure(with_figure(street[:1] * 9, 80, 5, (12, 28), top=80, channel=2), 146, -4, (14, 34))
    assert figure(forecast(predictor, frames).at(6 / FPS).pixels, 2).sum() > 0.8 * 12 * 28


@pytest.mark.parametrize("drift", [-1.5, 2])
def test_a_painted_line_is_not_lifted_off_the_road(predictor, street, drift):
    frames = [frame.copy() for frame in street]
    for index, frame in enumerate(frames):
        foot = round(128 + drift * (index - NOW))
        cv2.fillConvexPoly(frame, np.array([(128, 84), (foot - 7, 159), (foot + 7, 159)]), (40, 240, 40))
    shown = figure(forecast(predictor, frames).at(8 / FPS).pixels)
    assert cv2.connectedComponents(shown[95:130].view(np.uint8))[0] - 1 == 1


def footage(path, stride, count):
    drive = VideoDrive(path, path.stem)
    return [drive.pictures(index * stride, [Size(512, 320)])[0] for index in range(count)]


def test_the_dashes_of_a_line_stay_on_the_road(predictor, test_data):
    frames = footage(test_data / "footage" / "udacity_highway_white.mp4", 2, 40)
    for start in range(0, 31, 3):
        movers = forecast(predictor, frames[start : start + 9]).canvas.movers
        assert [mover.outline for mover in movers if mover.outline[:, 1].min() > 105] == []


def test_an_overtaking_car_does_not_carry_a_strip_of_road_over_the_one_ahead(predictor, test_data):
    frames = footage(test_data / "footage" / "udacity_highway_white.mp4", 2, 49)[40:]
    assert min(mover.outline[:, 0].max() for mover in forecast(predictor, frames).canvas.movers) < 16


def test_a_striped_kerb_does_not_sweep_over_the_road(predictor, test_data):
    frames = footage(test_data / "footage" / "udacity_sim_lake_track.mp4", 1, 9)
    assert [mover.velocity for mover in forecast(predictor, frames).canvas.movers if mover.velocity[0] < -5] == []


@settings(max_examples=30)
@given(steps=st.lists(st.floats(0, 16), min_size=1, max_size=5))
def test_keyframes_follow_steady_motion_exactly_and_ask_for_none_twice(steps):
    asked = []

    def flows(ahead):
        asked.extend(ahead)
        return np.multiply.outer(ahead, np.ones((2, 3, 2))).astype(np.float32)

    np.testing.assert_allclose(Keyframes(flows)(steps)[:, 0, 0, 0], steps, atol=1e-5)
    assert len(set(asked)) == len(asked)


def test_no_colour_is_favoured(predictor, street):
    green, red = (forecast(predictor, with_figure(street, 110, 5, channel=c)).at(5 / FPS).pixels for c in (1, 0))
    assert (figure(green) ^ figure(red, 0)).sum() < 0.15 * 12 * 30


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), cells=st.floats(0.01, 50), blur=st.floats(0.1, 5))
def test_no_bounded_flow_squeezes_folds_or_shears_too_far(seed, cells, blur):
    noise = np.random.default_rng(seed).standard_normal((20, 32, 2), np.float32)
    flow = bounded(cv2.GaussianBlur(noise, (0, 0), blur) * cells, bonnet=np.zeros((20, 32)))
    for component, stretch, shear in zip((flow[..., 0], flow[..., 1].T), MAX_STRETCH, MAX_SHEAR, strict=True):
        assert -stretch - 1e-3 < np.diff(component).min() <= np.diff(component).max() < MAX_SQUEEZE + 1e-3
        assert np.abs(np.diff(component, axis=0)).max() < shear + 1e-3


def test_a_flow_within_the_bounds_is_left_alone():
    zoom_and_pan = np.dstack(np.meshgrid(np.arange(32), np.arange(20))).astype(np.float32) * -0.3 + 12
    np.testing.assert_allclose(bounded(zoom_and_pan), zoom_and_pan, atol=1e-4)


def test_the_road_passes_behind_a_bonnet_but_not_behind_a_narrow_still_thing():
    road = np.zeros((40, 64, 2), np.float32)
    road[20:, :, 1] = np.arange(20)[:, None] * -0.5
    with_bonnet, with_walker = road.copy(), road.copy()
    with_bonnet[34:], with_walker[34:, 28:36] = 0, 0
    np.testing.assert_allclose(bounded(with_bonnet)[:30], road[:30], atol=1e-4)
    assert not bounded(with_bonnet)[34:].round(3).any()
    assert np.diff(bounded(with_walker)[..., 1], axis=0).max() < MAX_SQUEEZE + 1e-3


def test_a_road_that_shows_no_motion_is_not_taken_for_a_bonnet():
    flow = np.zeros((40, 64, 2), np.float32)
    flow[:28, :, 1] = -4
    assert np.diff(bounded(flow)[..., 1], axis=0).max() < MAX_SQUEEZE + 1e-3


def test_a_correction_cannot_squash_a_figure(predictor, street):
    def crush(flow, _t_s):
        flow[:, :32, 0], flow[:, 32:, 0] = -6, 6
        return flow

    frames = with_figure(street[:1] * 9, 122, 0)
    assert figure(forecast(predictor, frames).corrected(crush).at(0.3).pixels).sum() > 0.6 * 12 * 30


def test_a_figure_follows_a_correction_and_a_bonnet_does_not(predictor, street):
    frames, bonnet = with_figure(street, 110, 5), np.zeros((40, 64), np.uint8)
    bonnet[34:] = 1
    plain = forecast(predictor, frames)
    turned = plain.corrected(lambda flow, _t_s: flow + np.float32([10, 0]), bonnet).at(5 / FPS).pixels
    before, after = (np.nonzero(figure(picture))[1].mean() for picture in (plain.at(5 / FPS).pixels, turned))
    assert after - before == pytest.approx(-40, abs=1)
    np.testing.assert_array_equal(turned[140:], frames[-1][140:])


def test_nothing_is_unseen_in_the_newest_frame(predictor, street):
    assert not forecast(predictor, with_figure(street, 110, 5)).unseen(0).any()


def test_what_a_pan_brings_into_view_is_unseen(predictor):
    unseen = forecast(predictor, moving_frames(9, (512, 320), 4)).unseen(5 / FPS)
    assert (unseen.shape, unseen.dtype) == ((320, 512), bool)
    assert unseen[10:-10].sum(1).mean() == pytest.approx(20, abs=4)
    assert not unseen[10:-10, 30:-30].any()


def test_what_a_figure_uncovers_is_unseen_and_the_figure_is_not(predictor, street):
    frames = with_figure(street[:1] * 9, 110, 6)
    predicted = forecast(predictor, frames)
    unseen = predicted.unseen(5 / FPS)
    assert unseen[figure(frames[-1])].all()
    assert not unseen[figure(predicted.at(5 / FPS).pixels)].any()


def test_each_picture_is_the_callers_own(predictor, street):
    predicted = forecast(predictor, street)
    predicted.at(0).pixels[:] = 0
    np.testing.assert_array_equal(predicted.at(0).pixels, street[NOW])
    assert street[NOW].any()
