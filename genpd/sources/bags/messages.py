"""Parsing messages. A type's definition is parsed only once a message of it is needed."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from genpd.core.errors import InputError
from genpd.sources.bags.compression import ZstdError, unpacked_message
from genpd.sources.bags.storage import Topic

ENCODINGS = ("cdr", "ros1")
TIME, HEADER = "builtin_interfaces/Time", "std_msgs/Header header"
_MOTION = "float32 speed; float32 acceleration; float32 jerk"
_REPORTS = {
    "VelocityReport": f"{HEADER}; float32 longitudinal_velocity; float32 lateral_velocity; float32 heading_rate",
    "SteeringReport": f"{TIME} stamp; float32 steering_tire_angle",
}
#: The fields of types that are not ROS's own, for bags that hold no definitions, as Humble's `.db3`.
FIELDS = {
    **{f"autoware{old}_vehicle_msgs/msg/{name}": text for name, text in _REPORTS.items() for old in ("", "_auto")},
    "autoware_control_msgs/msg/Control": f"{TIME} stamp; {TIME} control_time; "
    "Lateral lateral; Longitudinal longitudinal",
    "autoware_control_msgs/msg/Lateral": f"{TIME} stamp; {TIME} control_time; float32 steering_tire_angle; "
    "float32 steering_tire_rotation_rate; bool is_defined_steering_tire_rotation_rate",
    "autoware_control_msgs/msg/Longitudinal": f"{TIME} stamp; {TIME} control_time; float32 velocity; "
    "float32 acceleration; float32 jerk; bool is_defined_acceleration; bool is_defined_jerk",
    "autoware_auto_control_msgs/msg/AckermannControlCommand": f"{TIME} stamp; "
    "AckermannLateralCommand lateral; LongitudinalCommand longitudinal",
    "autoware_auto_control_msgs/msg/AckermannLateralCommand": f"{TIME} stamp; float32 steering_tire_angle; "
    "float32 steering_tire_rotation_rate",
    "autoware_auto_control_msgs/msg/LongitudinalCommand": f"{TIME} stamp; {_MOTION}",
    "ackermann_msgs/msg/AckermannDrive": f"float32 steering_angle; float32 steering_angle_velocity; {_MOTION}",
    "ackermann_msgs/msg/AckermannDriveStamped": f"{HEADER}; AckermannDrive drive",
    "foxglove_msgs/msg/CompressedVideo": f"{TIME} timestamp; string frame_id; uint8[] data; string format",
    "foxglove_msgs/msg/CompressedImage": f"{TIME} timestamp; string frame_id; uint8[] data; string format",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": f"{HEADER}; int32 width; int32 height; string encoding; "
    "uint64 pts; uint8 flags; bool is_bigendian; uint8[] data",
}


def parse(topic: Topic, data: bytes | memoryview) -> Any:
    """Return a message's fields.

    Raises:
        InputError: If the bytes are not of the topic's type, or the type is unknown.
    """
    store = _types(topic.type, topic.definition, topic.encoding)
    try:
        if topic.encoding == "ros1":
            return store.deserialize_ros1(data, topic.type)
        return store.deserialize_cdr(unpacked_message(data), topic.type)
    except (SerdeError, ZstdError, KeyError, ValueError, IndexError, AssertionError) as error:
        raise InputError(f"A message on {topic.name} is not a sound {topic.type} ({error}).") from error


def stamp_ns(message: Any) -> int:
    """Return when a message was captured; 0 if it does not say."""
    holder = getattr(message, "header", message)
    stamp = getattr(holder, "stamp", None) or getattr(holder, "timestamp", None)
    return stamp.sec * 10**9 + stamp.nanosec if stamp else 0


@lru_cache(64)
def _types(name: str, definition: str, encoding: str) -> Typestore:
    if definition.strip():
        with suppress(TypesysError, KeyError, ValueError, AssertionError):
            store = get_typestore(Stores.EMPTY)
            store.register(_parsed(name, definition))
            store.get_msgdef(name)
            return store
    return _known_types(encoding)


def _parsed(name: str, definition: str) -> dict[str, Any]:
    idl = definition.split("=" * 80 + "\nIDL: ")[1:]
    if not idl:
        return get_types_from_msg(definition, name)
    return {key: fields for text in idl for key, fields in get_types_from_idl(text.partition("\n")[2]).items()}


@lru_cache(2)
def _known_types(encoding: str) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.LATEST)
    for name, text in FIELDS.items():
        store.register(get_types_from_msg(text.replace("; ", "\n"), name))
    return store
