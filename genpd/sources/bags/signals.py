"""The signals in a bag's topics, in ROS's axes."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from genpd.core.errors import InputError
from genpd.core.signals import Series, Signals
from genpd.sources.bags.messages import ENCODINGS, parse, stamp_ns
from genpd.sources.bags.storage import Storage, Topic

COMMAND_TOPIC = re.compile(r"cmd|command|teleop|joy|target|desired|setpoint")
PLANAR_ONLY = ("roll_rate_rps", "pitch_rate_rps")  # which wheel odometry fills with zeros


def _rates(x: float, y: float, z: float) -> dict[str, float]:
    return {"roll_rate_rps": x, "pitch_rate_rps": y, "yaw_rate_rps": z}


def _imu(message: Any) -> dict[str, float]:
    rate, frame = message.angular_velocity, message.header.frame_id.lower()
    if message.angular_velocity_covariance[0] == -1:
        return {}
    if "optical" in frame:  # z forward, x right, y down
        return _rates(rate.z, -rate.x, -rate.y)
    return _rates(rate.x, -rate.y, -rate.z) if frame.endswith(("_ned", "_frd")) else _rates(rate.x, rate.y, rate.z)


def _twist(message: Any) -> dict[str, float]:
    while hasattr(message, "twist"):
        message = message.twist
    return {"speed_mps": message.linear.x} | _rates(message.angular.x, message.angular.y, message.angular.z)


def _velocity_report(message: Any) -> dict[str, float]:
    return {"speed_mps": message.longitudinal_velocity, "yaw_rate_rps": message.heading_rate}


def _steering(message: Any) -> dict[str, float]:
    return {"steering": getattr(message, "lateral", message).steering_tire_angle}


def _ackermann(message: Any) -> dict[str, float]:
    return {"steering": getattr(message, "drive", message).steering_angle}


#: Where several topics have a signal, it is taken from the first type here, then from the most frequent topic.
READERS: dict[str, Callable[[Any], dict[str, float]]] = {
    "sensor_msgs/msg/Imu": _imu,
    "autoware_vehicle_msgs/msg/VelocityReport": _velocity_report,
    "autoware_auto_vehicle_msgs/msg/VelocityReport": _velocity_report,
    "autoware_control_msgs/msg/Control": _steering,
    "autoware_auto_control_msgs/msg/AckermannControlCommand": _steering,
    "autoware_vehicle_msgs/msg/SteeringReport": _steering,
    "autoware_auto_vehicle_msgs/msg/SteeringReport": _steering,
    "ackermann_msgs/msg/AckermannDriveStamped": _ackermann,
    "ackermann_msgs/msg/AckermannDrive": _ackermann,
    "nav_msgs/msg/Odometry": _twist,
    "geometry_msgs/msg/TwistWithCovarianceStamped": _twist,
    "geometry_msgs/msg/TwistStamped": _twist,
    "geometry_msgs/msg/Twist": _twist,
}


def read_bag_signals(parts: Iterable[Storage], to_clock: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Signals:
    """Read a bag's signals. `to_clock` turns messages' stamps, which may be 0, and times of logging into times."""
    logs: dict[tuple[Topic, str], array[float]] = defaultdict(lambda: array("d"))
    for part in parts:
        for topic, logged_ns, _, data in part.scan(lambda one: one.type in READERS and one.encoding in ENCODINGS):
            try:
                message = parse(topic, data)
                values = READERS[topic.type](message)
            except (InputError, AttributeError):  # a version of the type that the bag does not define
                continue
            if READERS[topic.type] is _twist and COMMAND_TOPIC.search(topic.name.lower()):
                values = {"steering": values["yaw_rate_rps"], "throttle": values["speed_mps"]}
            for name, value in values.items():
                logs[topic._replace(definition=""), name].extend((stamp_ns(message) / 1e9, logged_ns / 1e9, value))
    series: dict[str, Series] = {}
    for topic, name in sorted(logs, key=lambda key: (list(READERS).index(key[0].type), -len(logs[key]))):
        stamps_s, logged_s, values = np.array(logs[topic, name]).reshape(-1, 3).T
        is_filler = not values.any() and name in PLANAR_ONLY and READERS[topic.type] is _twist
        if name not in series and not is_filler:
            series.update(Signals.from_columns(to_clock(stamps_s, logged_s), **{name: values}))
    return Signals(series)
