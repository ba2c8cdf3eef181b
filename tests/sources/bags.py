"""Writing small bags."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.footage import moving_frames

FRAMES = moving_frames(40, px_per_frame=3)
START_S = 1_700_000_000
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.LATEST)
STAMP = "builtin_interfaces/Time stamp\n"
STAMPS = STAMP + "builtin_interfaces/Time control_time\n"
TIRE = "float32 steering_tire_angle\nfloat32 steering_tire_rotation_rate"
MOTION = "float32 speed\nfloat32 acceleration\nfloat32 jerk"
for name, fields in {
    "foxglove_msgs/msg/CompressedVideo": "builtin_interfaces/Time timestamp\nstring frame_id\n"
    "uint8[] data\nstring format",
    "autoware_vehicle_msgs/msg/SteeringReport": "builtin_interfaces/Time stamp\nfloat32 steering_tire_angle",
    "autoware_vehicle_msgs/msg/VelocityReport": "std_msgs/Header header\nfloat32 longitudinal_velocity\n"
    "float32 lateral_velocity\nfloat32 heading_rate",
    "ackermann_msgs/msg/AckermannDrive": "float32 steering_angle\nfloat32 steering_angle_velocity\n" + MOTION,
    "autoware_auto_control_msgs/msg/AckermannLateralCommand": STAMP + TIRE,
    "autoware_auto_control_msgs/msg/LongitudinalCommand": STAMP + MOTION,
    "autoware_auto_control_msgs/msg/AckermannControlCommand": STAMP
    + "AckermannLateralCommand lateral\nLongitudinalCommand longitudinal",
    "autoware_control_msgs/msg/Lateral": STAMPS + TIRE + "\nbool is_defined_steering_tire_rotation_rate",
    "autoware_control_msgs/msg/Longitudinal": STAMPS + MOTION + "\nbool has_acceleration\nbool has_jerk",
    "autoware_control_msgs/msg/Control": STAMPS + "Lateral lateral\nLongitudinal longitudinal",
}.items():
    ROS2.register(get_types_from_msg(fields, name))


def make(kind, *fields, store=ROS2):
    return store.types[kind.replace("/", "/msg/")](*fields)


def header(stamp_s, store=ROS2, frame="base_link"):
    stamp = make("builtin_interfaces/Time", *divmod(round(stamp_s * 1e6) * 1000, 10**9), store=store)
    return make("std_msgs/Header", *[0] * (store is ROS1), stamp, frame, store=store)


def packed(stamp_s, data, form="png", store=ROS2):
    return make("sensor_msgs/CompressedImage", header(stamp_s, store), form, np.frombuffer(data, np.uint8), store=store)


def png(image):
    return cv2.imencode(".png", image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()


def at(index):
    return START_S + index / 10


def camera(indices=range(40), stamp=at, topic="/camera", store=ROS2):
    """Return the topic, time of logging and message of frames at 10 FPS."""
    return [(topic, at(index) + 0.03, packed(stamp(index), png(FRAMES[index]), store=store)) for index in indices]


def write_bag(path, rows, storage="SQLITE3", compression="NONE", prepare=None):
    """Write ROS 1's format for `storage` None."""
    store = ROS2 if storage else ROS1
    if storage:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer if storage else rosbag1.Writer(path) as writer:
        if prepare:
            prepare(writer)
        kinds = {topic: message.__msgtype__ for topic, _, message in rows}
        connections = {topic: writer.add_connection(topic, kind, typestore=store) for topic, kind in kinds.items()}
        for topic, logged_s, message in sorted(rows, key=lambda row: row[1]):
            data = (store.serialize_cdr if storage else store.serialize_ros1)(message, kinds[topic])
            writer.write(connections[topic], round(logged_s * 1e6) * 1000, data)
    return path
