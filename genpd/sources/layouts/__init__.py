"""Data sets' layouts. To add one, subclass `FramesDrive` in a file here, and list it before the general ones."""

from genpd.sources.frames import FramesDrive
from genpd.sources.layouts.cityscapes import CityscapesDrive
from genpd.sources.layouts.donkey import DonkeyDrive
from genpd.sources.layouts.kitti import KittiDrive
from genpd.sources.layouts.nuscenes import NuScenesDrive
from genpd.sources.layouts.timestamps import TimestampsDrive
from genpd.sources.layouts.udacity import UdacityCarDrive, UdacitySimulatorDrive

#: The first that fits is used. EuRoC's names hold their times, and CARLA's hold none, so neither needs its own.
LAYOUTS: tuple[type[FramesDrive], ...] = (
    CityscapesDrive,
    NuScenesDrive,
    DonkeyDrive,
    UdacitySimulatorDrive,
    UdacityCarDrive,
    KittiDrive,
    TimestampsDrive,
    FramesDrive,
)
