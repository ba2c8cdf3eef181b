import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from genpd.core.errors import InputError
from genpd.sources import DataSettings, find_footage
from tests.footage import distance, moving_frames

FRAMES = moving_frames(50, px_per_frame=3)


def mosaic(image, pattern):
    raw = np.zeros(image.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        raw[index // 2 :: 2, index % 2 :: 2] = image[index // 2 :: 2, index % 2 :: 2, "rgb".index(colour)]
    return raw


ENCODINGS = {
    "rgb8": lambda image: image,
    "bgr8": lambda image: image[..., ::-1],
    "bgra8": lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2BGRA),
    "rgb16": lambda image: image.astype("<u2") * 257,
    "mono8": lambda image: image[..., 0],
    "bayer_rggb8": lambda image: mosaic(image, "rggb"),
    "bayer_grbg8": lambda image: mosaic(image, "grbg"),
    "32FC1": lambda image: image[..., 0].astype(np.float32),
}


def save_bag(path, encoding="rgb8", topics=("/camera",), storage="SQLITE3"):
    """Write frames captured at 20 FPS and logged with jitter, so that neighbours swap places."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    kind = "sensor_msgs/msg/" + ("Image" if encoding in ENCODINGS else "CompressedImage")
    plugin = rosbag2.StoragePlugin[storage]
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for topic in topics:
            connection = writer.add_connection(topic, kind, typestore=store)
            for position in range(len(FRAMES)):
                index = position ^ 1
                stamp = store.types["builtin_interfaces/msg/Time"](1_700_000_000 + index // 20, index % 20 * 50_000_000)
                header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, stamp, "camera")
                if encoding in ENCODINGS:
                    rows = np.ascontiguousarray(ENCODINGS[encoding](FRAMES[index])).reshape(48, -1).view(np.uint8)
                    rows = np.pad(rows, [(0, 0), (0, 4)])
                    message = store.types[kind](header, 48, 64, encoding, 0, rows.shape[1], rows.ravel())
                else:
                    message = store.types[kind](
                        header, encoding, cv2.imencode(".png", FRAMES[index][..., ::-1])[1].ravel()
                    )
                serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
                writer.write(connection, 10**18 + position * 7_000_000, serialise(message, kind))
    return path


def open_bag(path, **settings):
    (drive,) = find_footage([str(path)], DataSettings(**settings)).drives
    return drive


@pytest.mark.parametrize(
    ("name", "storage", "inner"),
    [
        ("a.bag", "SQLITE3", ""),
        ("a", "SQLITE3", ""),
        ("a", "MCAP", ""),
        ("a", "SQLITE3", "a.db3"),
        ("a", "MCAP", "a.mcap"),
    ],
)
def test_each_format_is_timed_by_its_header_stamps(tmp_path, name, storage, inner):
    drive = open_bag(save_bag(tmp_path / name, storage=storage) / inner)
    assert (len(drive.times_s), drive.fps, drive.identity[:4]) == (50, 20, "bag:")
    assert all(np.array_equal(drive.frame(index), FRAMES[index]) for index in (0, 1, 2, 3, 49, 7, 7))


@pytest.mark.parametrize("encoding", ["bgr8", "bgra8", "rgb16", "png", "rgb8; png compressed bgr8"])
def test_lossless_encodings_equal_rgb(tmp_path, encoding):
    assert np.array_equal(open_bag(save_bag(tmp_path / "a.bag", encoding)).frame(5), FRAMES[5])


@pytest.mark.parametrize("encoding", ["bayer_rggb8", "bayer_grbg8", "mono8"])
def test_bayer_and_mono_become_rgb(tmp_path, encoding):
    expected = FRAMES[5][..., [0, 0, 0]] if encoding == "mono8" else FRAMES[5]
    assert distance(open_bag(save_bag(tmp_path / "a.bag", encoding)).frame(5), expected) < 4


def test_several_topics_are_listed_until_one_is_chosen(tmp_path):
    path = save_bag(tmp_path / "a.bag", topics=("/front", "/rear"))
    with pytest.raises(InputError, match=r"/front, /rear.*--data\.topic"):
        open_bag(path)
    assert open_bag(path, topic="rear").topic == "/rear"


def test_a_depth_topic_and_a_damaged_bag_are_refused(tmp_path):
    path = save_bag(tmp_path / "a.bag", "32FC1")
    with pytest.raises(InputError, match="32fc1"):
        open_bag(path).frame(0)
    for name in ("a.bag", "a.db3", "a.mcap"):
        (tmp_path / name).write_bytes(path.read_bytes()[:5000])
        with pytest.raises(InputError, match=f"{name} is not a readable bag"):
            open_bag(tmp_path / name)
