"""A seeded street renderer with ground truth: instance masks, depth and optical flow."""

from genpd.scenes.camera import Pose
from genpd.scenes.scene import DrivingScene, StreetScene, View
from genpd.scenes.shot import SKY_DEPTH_M

__all__ = ["SKY_DEPTH_M", "DrivingScene", "Pose", "StreetScene", "View"]
