"""A seeded street renderer with ground truth: instance masks, depth and optical flow."""

from genpd.scenes.scene import StreetScene, View
from genpd.scenes.shot import SKY_DEPTH_M

__all__ = ["SKY_DEPTH_M", "StreetScene", "View"]
