"""Brings one seed's town, route, light and inhabitants together into frames."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from genpd.scenes.backdrop import Backdrop
from genpd.scenes.bonnet import Bonnet
from genpd.scenes.buildings import Buildings
from genpd.scenes.camera import Camera, CameraRig, Mount, Pose
from genpd.scenes.figures import figure_quads
from genpd.scenes.furniture import Furniture, Props
from genpd.scenes.light import Light
from genpd.scenes.pedestrians import Crowd, Pedestrians
from genpd.scenes.quads import Quads
from genpd.scenes.raster import paint
from genpd.scenes.route import Route
from genpd.scenes.route_line import paint_route_line
from genpd.scenes.shot import BONNET, Shot, bare_surfaces
from genpd.scenes.sight import Sight
from genpd.scenes.skyline import skyline_quads
from genpd.scenes.town import Array, Town
from genpd.scenes.traffic import Fleet, Traffic
from genpd.scenes.vehicles import Vehicles


@dataclass(frozen=True)
class VisibleSet:
    """Everything that may be in sight at one time."""

    walls: Quads
    props: Props
    fleet: Fleet
    crowd: Crowd


@dataclass(frozen=True)
class DrawList:
    """A frame that is ready to paint. `backdrop` is its sky and ground, float32 (H, W, 4)."""

    visible: VisibleSet
    sight: Sight
    quads: Quads
    backdrop: Array


class World:
    """Everything that a seed decides. A `mount` replaces its camera, with no bonnet."""

    def __init__(self, seed: int, mount: Mount | None = None) -> None:
        self.town = town = Town(seed)
        self.route = Route(town)
        self.rig = CameraRig(town, self.route, mount)
        self.traffic = Traffic(town, self.route)
        self.pedestrians = Pedestrians(town, self.route, self.traffic)
        self.light = light = Light(town)
        self._backdrop = Backdrop(town, light)
        self._buildings = Buildings(town, light)
        self._furniture = Furniture(town, light)
        self._vehicles = Vehicles(town, light, self.traffic)
        self._bonnet = Bonnet(town, light, may_show=mount is None)

    def lay_out(self, t_s: float, size: tuple[int, int], pose: Pose | None = None) -> DrawList:
        """Find what the camera may see. A `pose` shows the route."""
        camera = self.rig.at(t_s, size, pose)
        walls, sight = self._buildings.look(camera)
        fleet, crowd = self.traffic.near(sight, t_s), self.pedestrians.near(sight, t_s)
        visible = VisibleSet(walls, self._furniture.near(sight), fleet, crowd)
        backdrop = self._backdrop.paint(camera)
        if pose:
            paint_route_line(backdrop, camera, self.town, self.route, t_s)
        return DrawList(visible, sight, self._quads(visible, camera, t_s), backdrop)

    def rasterise(
        self, draw_list: DrawList, without: Collection[int] = (), *, labelled: bool = False, only: Array | None = None
    ) -> Shot:
        """Paint a frame, or `only` some boxes (M, 4) of it. If `labelled`, record which surface each pixel shows."""
        camera, quads, canvas = draw_list.sight.camera, draw_list.quads, draw_list.backdrop.copy()
        if len(without):
            quads = replace(quads, fade=quads.fade * ~np.isin(quads.owner, [key for key in without if key]))
        shown = bare_surfaces(camera) if labelled else np.empty((0, camera.size[0]), np.intp)
        paint(canvas, quads, draw_list.sight, self.light, shown if labelled else None, only)
        covered = self._bonnet.paint(canvas)
        if labelled:
            shown[len(shown) - len(covered) :][covered] = BONNET
        return Shot(camera, quads, canvas, shown)

    def follow(self, visible: VisibleSet, t_s: float, size: tuple[int, int]) -> tuple[Quads, Camera]:
        """Return the same quads, in the same order, and the camera, at another time."""
        camera = self.rig.at(t_s, size)
        return self._quads(visible, camera, t_s), camera

    def classes(self, visible: VisibleSet) -> dict[int, str]:
        """Return the class of every road user that may be in sight, by id."""
        return self._vehicles.classes(visible.fleet) | dict.fromkeys(visible.crowd.ids.tolist(), "person")

    def _quads(self, visible: VisibleSet, camera: Camera, t_s: float) -> Quads:
        return Quads.join([
            skyline_quads(self.light, camera),
            visible.walls,
            *self._furniture.quads(visible.props, camera),
            *self._vehicles.quads(visible.fleet, camera, t_s),
            *figure_quads(self.town, self.light, visible.crowd, camera, t_s),
        ])  # fmt: skip
