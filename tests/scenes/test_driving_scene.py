import numpy as np
import pytest

from genpd.core.errors import InputError
from genpd.scenes import DrivingScene, Pose
from genpd.scenes.world import World

SIZE = (128, 80)


@pytest.mark.parametrize("seed", range(3))
def test_the_routes_own_pose_gives_the_routes_camera(seed):
    rig = World(seed).rig
    for t_s in (5.0, 31.0, 77.0):
        posed, routed = rig.at(t_s, SIZE, DrivingScene(seed).on_route(t_s)), rig.at(t_s, SIZE)
        assert posed.eye == pytest.approx(routed.eye, abs=0.3)
        assert posed.forward == pytest.approx(routed.forward, abs=0.02)


def test_the_line_lies_to_the_right_of_a_vehicle_that_has_moved_or_turned_left():
    scene = DrivingScene(0)
    pose = scene.on_route(12.5)

    def column(pose):
        red, green, blue = scene.render(12.5, SIZE, pose)[-1].astype(int).T
        return (np.minimum(red, blue) - green).argmax()

    moved = pose._replace(x_m=pose.x_m - np.sin(pose.yaw_rad), y_m=pose.y_m + np.cos(pose.yaw_rad))
    assert column(moved) > column(pose) + 10
    assert column(pose._replace(yaw_rad=pose.yaw_rad + 0.2)) > column(pose) + 10


def test_a_pose_far_from_the_route_is_drawn_and_one_that_is_not_finite_is_refused():
    assert DrivingScene(0).render(1, SIZE, Pose(-500, 30, 3)).shape == (80, 128, 3)
    with pytest.raises(InputError, match="finite"):
        DrivingScene(0).render(1, SIZE, Pose(np.nan, 0, 0))
