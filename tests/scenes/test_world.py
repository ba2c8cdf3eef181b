import itertools

import cv2
import numpy as np
import pytest

from genpd.scenes import StreetScene
from genpd.scenes.quads import Layer
from genpd.scenes.sight import Sight
from genpd.scenes.town import right_of
from genpd.scenes.world import World

SIZE = (128, 80)
STEP_S = 0.1
TIMES_S = np.arange(0, 400, STEP_S)


@pytest.mark.parametrize("seed", range(12))
def test_every_drive_is_smooth_and_has_stops_and_turns(seed):
    route = World(seed).route
    distance_m = route.distance_m(TIMES_S)
    speed_mps = np.diff(distance_m) / STEP_S
    heading = np.degrees(np.arctan2(*route.place(distance_m)[1].T))
    assert speed_mps.min() > -1e-9
    assert 0.02 < np.mean(speed_mps < 1e-9) < 0.3
    assert np.abs(np.diff(speed_mps)).max() / STEP_S < 3.2
    assert np.ptp(heading) > 85
    assert np.abs(np.diff(heading)).max() / STEP_S < 50


def test_seeds_range_from_town_to_fast_road():
    top_mps = [np.diff(World(seed).route.distance_m(TIMES_S)).max() / STEP_S for seed in range(16)]
    assert min(top_mps) < 8 < 20 < max(top_mps)


@pytest.mark.parametrize("seed", range(3))
def test_at_a_stop_the_empty_street_does_not_change(seed):
    world, scene = World(seed), StreetScene(seed)
    waiting = world.route.distance_m(TIMES_S + 0.8) - world.route.distance_m(TIMES_S - 0.3) < 1e-9
    start_s = TIMES_S[waiting][0]
    ids = set()
    for t in (start_s, start_s + 0.5):
        ids |= set(world.classes(world.lay_out(t, SIZE).visible))
    assert np.array_equal(scene.render(start_s, SIZE, ids), scene.render(start_s + 0.5, SIZE, ids))
    assert np.abs(scene.flow(start_s, start_s + 0.5, SIZE, ids)).max() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_uncovering_road_users_gives_the_pixels_of_a_render_without_them(seed):
    scene = StreetScene(seed)
    view, uncover = scene.layered_view(3, SIZE)
    assert view.classes
    for ids in (list(view.classes)[::2], list(view.classes)[:1]):
        inside = np.isin(view.instances, ids)
        assert np.array_equal(uncover(ids)[inside], scene.render(3, SIZE, ids)[inside])


@pytest.mark.parametrize("seed", range(4))
def test_the_camera_pitches_on_its_suspension(seed):
    rig, fps = World(seed).rig, 30
    pitch = np.degrees([np.arcsin(rig.at(frame / fps, SIZE).projection[2, 1]) for frame in range(900)])
    hertz = np.fft.rfftfreq(len(pitch), 1 / fps)
    power = np.abs(np.fft.rfft((pitch - pitch.mean()) * np.hanning(len(pitch)))) ** 2 * (hertz > 0.7)
    assert 0.02 < pitch.std() < 0.8
    assert power[hertz < 2.8].sum() > 0.55 * power.sum()
    assert power[hertz > 3.5].sum() > 0.005 * power.sum()


def footprints(world, t_s):
    """Return the outline on the ground of every road user within 40 m, and of the camera's own car."""
    camera = world.rig.at(t_s, SIZE)
    all_round = Sight(camera, np.empty((0, 3, 3)))
    all_round.may_see = lambda ground, *_: np.flatnonzero(np.hypot(*(ground - camera.eye[::2]).T) < 40)
    cast = world.lay_out(t_s, (8, 8)).visible
    everyone = type(cast)(
        cast.walls, cast.props, world.traffic.near(all_round, t_s), world.pedestrians.near(all_round, t_s)
    )
    quads = world.follow(everyone, t_s, SIZE)[0]
    corners = (np.array([(0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1)]) @ quads.frame)[..., ::2] - camera.eye[::2]
    standing = quads.owner * (quads.layer == Layer.STANDING) * (quads.opacity > 0)
    outlines = {key: corners[standing == key].reshape(-1, 2) for key in set(standing) - {0}}
    own = [ahead * camera.forward + aside * right_of(camera.forward) for ahead in (-3, 1.3) for aside in (-0.9, 0.9)]
    vehicles = [np.array(own), *(outlines[key] for key in everyone.fleet.ids)]
    people = [outlines[key] for key in everyone.crowd.ids]
    return ([cv2.convexHull(points.astype(np.float32)) for points in group] for group in (vehicles, people))


@pytest.mark.parametrize("seed", range(8))
def test_no_vehicle_drives_through_anyone(seed):
    world, pairs = World(seed), 0
    for t_s in np.arange(0, 100, 0.4):
        vehicles, people = footprints(world, t_s)
        for first, second in [*itertools.combinations(vehicles, 2), *itertools.product(vehicles, people)]:
            pairs += 1
            if np.abs(first[0] - second[0]).max() < 15:
                assert cv2.intersectConvexConvex(first, second)[0] < 0.02, t_s
    assert pairs > 1000
