import pickle
import sqlite3
import struct
from contextlib import closing
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from genpd.core.digests import fingerprint
from genpd.core.errors import InputError
from genpd.sources.bags import compression
from tests.footage import distance, save_video
from tests.sources.bags import FRAMES, ROS1, ROS2, START_S, at, camera, header, make, packed, png, write_bag
from tests.sources.drives import find, run_lengths


def open_bag(path, **settings):
    (drive,) = find(path, **settings).drives
    return drive


def shown(drive, indices=None):
    images = map(drive.frame, indices or range(len(drive.times_s)))
    return [int(np.argmin([cv2.norm(image, frame, cv2.NORM_L1) for frame in FRAMES])) for image in images]


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize(
    ("name", "storage", "packing", "inner"),
    [
        ("a.bag", None, "NONE", ""),
        ("a.bag", "SQLITE3", "NONE", ""),
        ("a #1", "SQLITE3", "MESSAGE", ""),
        ("a", "SQLITE3", "FILE", "a.db3.zstd"),
        ("a", "SQLITE3", "NONE", "a.db3"),
        ("a", "MCAP", "STORAGE", ""),
        ("a", "MCAP", "NONE", "a.mcap"),
    ],
)
def test_each_format_is_timed_by_its_stamps_though_neighbours_swap(tmp_path, name, storage, packing, inner):
    rows = camera([place ^ 1 for place in range(40)], store=ROS2 if storage else ROS1)
    rows = [(topic, START_S + 0.007 * place, message) for place, (topic, _, message) in enumerate(rows)]
    path = write_bag(tmp_path / "a", rows, storage, packing).rename(tmp_path / name) / inner
    drive = open_bag(path)
    assert (run_lengths(drive), drive.fps) == ([40], 10)
    assert shown(drive, [0, 1, 2, 39, 7, 7]) == [0, 1, 2, 39, 7, 7]
    assert drive.identity == f"bag:{fingerprint(drive.files([0]))}:/camera"
    drive.close()
    assert shown(pickle.loads(pickle.dumps(drive)), [5]) == [5]


@pytest.mark.parametrize(
    ("stamp", "runs"),
    [
        (lambda n: 5 + n % 25 / 10 + n // 25 / 20, [25, 15]),
        (lambda n: at(n) - 0.25 * (n >= 25), [25, 15]),
        (lambda n: (2**32 / 1e6 - 2 + n / 10) % (2**32 / 1e6), [40]),
        (lambda n: (86_398.05 + n / 10) % 86_400, [40]),
        (lambda n: 0, [40]),
        (lambda n: START_S, [40]),
        (lambda n: int(at(n)), [40]),
        (lambda n: at(n) * (n % 9 > 0), [40]),
        (lambda n: at(n) + 5000 * (n == 9), [40]),
    ],
    ids=["restart", "step back", "wrap", "midnight", "zero", "constant", "coarse", "some zero", "stray"],
)
def test_a_misbehaving_clock_keeps_the_order_of_recording(tmp_path, stamp, runs):
    drive = open_bag(write_bag(tmp_path / "a", camera(stamp=stamp)))
    assert (shown(drive), run_lengths(drive), drive.fps) == (list(range(40)), runs, 10)


def mosaic(image, pattern):
    raw = np.zeros(image.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        raw[index // 2 :: 2, index % 2 :: 2] = image[index // 2 :: 2, index % 2 :: 2, "rgb".index(colour)]
    return raw


def interleaved(image, order):
    planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    return np.vstack([planes[:48], planes[48:].reshape(2, -1)[::order].T.reshape(24, 64)])


#: How each encoding stores a picture, and how far from it the result may be.
ENCODINGS = {
    "rgb8": (lambda image: image, 0),
    "bgr8": (lambda image: image[..., ::-1], 0),
    "8UC3": (lambda image: image[..., ::-1], 0),
    "bgra8": (lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2BGRA), 0),
    "rgb16": (lambda image: image.astype("<u2") * 257, 0),
    "mono8": (lambda image: image[..., 0], 0),
    "8UC1": (lambda image: image[..., 0], 0),
    "mono16": (lambda image: image[..., 0].astype("<u2") * 16, 1),
    "bayer_rggb8": (lambda image: mosaic(image, "rggb"), 4),
    "bayer_grbg16": (lambda image: mosaic(image, "grbg").astype("<u2") * 4, 4),
    "yuyv": (lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2YUV_YUY2), 8),
    "nv12": (lambda image: interleaved(image, 1), 12),
    "nv21": (lambda image: interleaved(image, -1), 12),
}


def raw(index, pixels, encoding, topic="/camera"):
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, 4)])
    return (
        topic,
        at(index),
        make("sensor_msgs/Image", header(at(index)), 48, 64, encoding, 0, rows.shape[1], rows.ravel()),
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_raw_encodings_with_padded_rows_become_rgb(tmp_path, encoding):
    store, tolerance = ENCODINGS[encoding]
    expected = FRAMES[0][..., [0, 0, 0]] if encoding in ("mono8", "8UC1", "mono16") else FRAMES[0]
    drive = open_bag(write_bag(tmp_path / "a", [raw(0, store(FRAMES[0]), encoding)]))
    assert distance(drive.frame(0), expected) <= tolerance


def video_packets(codec, parameters):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 48, "yuv420p", Fraction(1, 10)
    encoder.options = {f"{codec[3:]}-params": f"keyint=10:scenecut=0:b-adapt=0:{parameters}"}
    frames = [*(av.VideoFrame.from_ndarray(frame, "rgb24") for frame in FRAMES), None]
    return [bytes(packet) for frame in frames for packet in encoder.encode(frame)]


@pytest.mark.parametrize(
    ("codec", "form", "parameters"),
    [("libx264", "h264", "bframes=0"), ("libx264", "h264", "bframes=2"), ("libx265", "h265", "log-level=none")],
)
@pytest.mark.parametrize("is_foxglove", [False, True])
def test_video_topics_read_in_any_order(tmp_path, codec, form, parameters, is_foxglove):
    messages = [packed(at(index), data, form) for index, data in enumerate(video_packets(codec, parameters))]
    if is_foxglove:
        messages = [make("foxglove_msgs/CompressedVideo", one.header.stamp, "", one.data, form) for one in messages]
    drive = open_bag(write_bag(tmp_path / "a", [("/video", at(n), one) for n, one in enumerate(messages)], "MCAP"))
    order = [39, 0, 1, 25, 19, 20, 9, 10, 31]
    assert (run_lengths(drive), shown(drive, order)) == ([40], order)


def test_a_video_topic_starts_at_a_keyframe_and_again_after_a_lost_message(tmp_path):
    packets = list(enumerate(video_packets("libx264", "bframes=0:keyint=6")))
    rows = [("/video", at(n), packed(at(n), data, "h264")) for n, data in packets[3:20] + packets[21:]]
    footage = find(write_bag(tmp_path / "a", rows))
    assert shown(footage.drives[0]) == [*range(6, 20), *range(24, 40)]
    assert "lost message" in footage.skipped[0].reason


def test_several_cameras_are_listed_until_one_or_all_are_chosen(tmp_path):
    path = write_bag(tmp_path / "a", camera(range(3), topic="/front") + camera(range(3), topic="/rear"))
    with pytest.raises(InputError, match=r"/front, /rear.*`topic`"):
        open_bag(path)
    assert open_bag(path, topic="rear").topic == "/rear"
    assert [(drive.name, drive.journey) for drive in find(path, topic="all").drives] == [
        ("a/front", "a"),
        ("a/rear", "a"),
    ]


def test_depth_and_labels_are_listed_and_the_only_camera_is_chosen(tmp_path):
    depth = FRAMES[0][..., 0].astype(np.uint16)
    others = [
        raw(0, depth.astype(np.float32), "32FC1", "/a"),
        ("/b", at(0), packed(at(0), png(depth), "16UC1; png compressed ")),
        ("/c", at(0), packed(at(0), bytes(12) + png(depth), "16UC1; compressedDepth png")),
        *camera([0], topic="/camera/compressed"),
        *camera([0], topic="/semantic_segmentation"),
    ]
    path = write_bag(tmp_path / "x", camera(range(3)) + others)
    footage = find(path)
    assert [drive.topic for drive in footage.drives] == ["/camera"]
    assert [skip.name for skip in footage.skipped] == [f"x{topic}" for topic, *_ in others]
    assert open_bag(path, topic="semantic_segmentation").topic == "/semantic_segmentation"
    for topic in "abc":
        with pytest.raises(InputError, match="holds depth"):
            find(path, topic=topic)


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("metadata", ["", "storage_identifier: ''", "[{"])
def test_neither_another_topics_type_nor_the_metadata_is_needed(tmp_path, storage, metadata):
    def add_service(writer):
        writer.add_connection("/ask", "demo/srv/Ask_Event", msgdef="bool a\n---\nbool b", rihs01="RIHS01_" + "0" * 64)

    path = write_bag(tmp_path / "a", camera(range(5)), storage, prepare=add_service)
    (path / "metadata.yaml").write_text(metadata)
    assert shown(open_bag(path)) == list(range(5))


def test_an_mcap_of_ros1_with_a_foreign_schema_and_no_index_is_read(tmp_path):
    def record(code, head, *texts):
        body = head + b"".join(struct.pack("<I", len(text)) + text for text in texts)
        return struct.pack("<BQ", code, len(body)) + body

    records = [
        record(3, b"\1\0", b"sensor_msgs/CompressedImage", b"ros1msg", b""),
        record(3, b"\2\0", b"a.B", b"protobuf", b"\xff"),
    ]
    records += [record(4, b"\1\0\1\0", b"/camera", b"ros1", b""), record(4, b"\2\0\2\0", b"/other", b"protobuf", b"")]
    for _, logged_s, message in camera(range(5), store=ROS1):
        data = bytes(ROS1.serialize_ros1(message, message.__msgtype__))
        records.append(record(5, struct.pack("<HIQQ", 1, 0, int(logged_s * 1e9), 0) + data))
    (tmp_path / "a.mcap").write_bytes(b"\x89MCAP0\r\n" + b"".join(records) + record(15, bytes(4)))
    footage = find(tmp_path)
    assert (shown(footage.drives[0]), footage.skipped) == (list(range(5)), [])


def test_numbered_files_are_one_drive_only_if_they_follow_each_other(tmp_path):
    (tmp_path / "all").mkdir()
    for name, indices in {"run_9": range(20), "run_10": range(20, 40), "run_11": range(20)}.items():
        (write_bag(tmp_path / name, camera(indices), "MCAP") / f"{name}.mcap").rename(tmp_path / "all" / f"{name}.mcap")
    joined, other = find(tmp_path / "all").drives
    assert (shown(joined), len(other.times_s), joined.journey != other.journey) == (list(range(40)), 20, True)
    assert open_bag(tmp_path / "all" / "run_10.mcap").identity in joined.identities


@pytest.mark.parametrize(("storage", "advice"), [("MCAP", "mcap recover"), ("SQLITE3", r".recover")])
def test_the_sound_part_of_a_cut_bag_is_read_and_the_cut_reported(tmp_path, storage, advice):
    rows = [raw(index, np.pad(FRAMES[index].reshape(48, -1), [(0, 0), (0, 1000)]), "rgb8") for index in range(40)]
    cut(next(write_bag(tmp_path / "a", rows, storage).glob("a.*")), 0.7)
    footage = find(tmp_path)
    assert shown(footage.drives[0])[:15] == list(range(15))
    assert [(advice in skip.reason, skip.is_damage) for skip in footage.skipped] == [(True, True)]


def test_a_missing_part_and_a_cut_archive_are_damage_beside_good_footage(tmp_path):
    cut(write_bag(tmp_path / "a", camera(), compression="FILE") / "a.db3.zstd", 0.5)
    (write_bag(tmp_path / "b", camera()) / "b.db3").rename(tmp_path / "b" / "b_1.db3")
    save_video(tmp_path / "good.mp4", FRAMES)
    footage = find(tmp_path)
    assert [drive.name for drive in footage.drives] == ["good", "b"]
    assert [(skip.name, skip.is_damage) for skip in footage.skipped] == [("a", True), ("b", True)]


def test_a_compressed_file_is_unpacked_once(tmp_path, monkeypatch):
    path, opened, unpack = write_bag(tmp_path / "a", camera(), compression="FILE"), [], compression.zstd.open
    monkeypatch.setattr(compression.zstd, "open", lambda file: opened.append(file) or unpack(file))
    for _ in range(2):
        with closing(open_bag(path)) as drive:
            drive.frame(3)
    assert len(opened) == 1


def test_a_bag_that_cannot_be_opened_gets_its_own_formats_repair(tmp_path):
    data = write_bag(tmp_path / "whole.bag", camera(store=ROS1), None).read_bytes()[:5000]
    for name, advice in {"a.bag.active": "rosbag reindex", "a.db3": "sqlite3", "a.mcap": "mcap recover"}.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"{name} is not a readable bag.*{advice}"):
            find(tmp_path / name)


def vector(*values):
    return make("geometry_msgs/Vector3", *values)


def twist(speed, yaw_rate):
    return make("geometry_msgs/Twist", vector(speed, 0, 0), vector(0, 0, yaw_rate))


UPRIGHT = make("geometry_msgs/Quaternion", 0, 0, 0, 1)


def imu(stamp_s, frame="imu_link", covariance=0.0):
    rates, unknown = vector(1, 2, 3), np.full(9, covariance)
    return make("sensor_msgs/Imu", header(stamp_s, frame=frame), UPRIGHT, unknown, rates, unknown, rates, unknown)


def control(stamp, angle):
    lateral = make("autoware_control_msgs/Lateral", stamp, stamp, angle, 0, False)
    longitudinal = make("autoware_control_msgs/Longitudinal", stamp, stamp, 8, 0, 0, True, False)
    return make("autoware_control_msgs/Control", stamp, stamp, lateral, longitudinal)


def older_control(stamp, angle):
    lateral = make("autoware_auto_control_msgs/AckermannLateralCommand", stamp, angle, 0)
    longitudinal = make("autoware_auto_control_msgs/LongitudinalCommand", stamp, 8, 0, 0)
    return make("autoware_auto_control_msgs/AckermannControlCommand", stamp, lateral, longitudinal)


def odometry(stamp_s):
    pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", 0, 0, 0), UPRIGHT)
    parts = ("Pose", pose), ("Twist", twist(8, 0.5))
    covariant = (make(f"geometry_msgs/{kind}WithCovariance", value, np.zeros(36)) for kind, value in parts)
    return make("nav_msgs/Odometry", header(stamp_s), "base_link", *covariant)


GYRO = {"roll_rate_rps": 1, "pitch_rate_rps": 2, "yaw_rate_rps": 3}


@pytest.mark.parametrize(
    ("topics", "t_s", "values"),
    [
        ({"/imu": imu(at(10))}, 1, GYRO),
        ({"/imu": imu(12.5)}, 1.02, GYRO),
        ({"/imu": imu(at(10), "imu_optical_frame")}, 1, {"roll_rate_rps": 3, "pitch_rate_rps": -1, "yaw_rate_rps": -2}),
        ({"/imu": imu(at(10)), "/odom": odometry(at(10))}, 1, GYRO | {"speed_mps": 8}),
        ({"/imu": imu(at(10), covariance=-1.0), "/odom": odometry(at(10))}, 1, {"speed_mps": 8, "yaw_rate_rps": 0.5}),
        ({"/velocity": twist(8, 0.5)}, 1.02, {"speed_mps": 8, "yaw_rate_rps": 0.5}),
        ({"/cmd_vel": twist(8, 0.5)}, 1.02, {"throttle": 8, "steering": 0.5}),
        (
            {
                "/velocity": make("autoware_vehicle_msgs/VelocityReport", header(at(10)), 8, 0, 0.5),
                "/steering": make("autoware_vehicle_msgs/SteeringReport", header(at(10)).stamp, 0.25),
            },
            1,
            {"speed_mps": 8, "yaw_rate_rps": 0.5, "steering": 0.25},
        ),
        ({"/control": control(header(at(10)).stamp, 0.25)}, 1, {"steering": 0.25}),
        ({"/control": older_control(header(at(10)).stamp, 0.25)}, 1, {"steering": 0.25}),
        ({"/drive": make("ackermann_msgs/AckermannDrive", 0.25, 0, 8, 0, 0)}, 1.02, {"steering": 0.25}),
    ],
)
@pytest.mark.parametrize("has_definitions", [True, False])
def test_signals_are_on_the_cameras_clock(tmp_path, topics, t_s, values, has_definitions):
    path = write_bag(tmp_path / "a", camera(range(12)) + [(topic, at(10.2), one) for topic, one in topics.items()])
    if not has_definitions:
        with closing(sqlite3.connect(path / "a.db3")) as database:
            database.execute("DROP TABLE message_definitions")
    assert open_bag(path).signals.samples() == [(pytest.approx(t_s, abs=1e-5), values)]


def test_signals_follow_a_clock_that_restarts(tmp_path):
    rows = camera(stamp=lambda n: 5 + n % 20 / 10) + [("/imu", at(n) + 0.03, imu(5 + n % 20 / 10)) for n in range(40)]
    drive = open_bag(write_bag(tmp_path / "a", rows))
    assert drive.signals["yaw_rate_rps"].times_s == pytest.approx(drive.times_s)


@pytest.mark.parametrize(
    ("stamp", "fps"),
    [
        (lambda n: n + 1, 10),
        (lambda n: 1 + n * 100.5, 10),
        (lambda n: int(at(n)) + n % 10 / 1e4, 10),
        (lambda n: 5 + n / 40, 40),
    ],
    ids=["a count", "milliseconds as seconds", "microseconds as nanoseconds", "a slow simulator"],
)
def test_stamps_that_no_camera_could_have_give_way_to_the_time_of_logging(tmp_path, stamp, fps):
    assert open_bag(write_bag(tmp_path / "a", camera(stamp=stamp))).fps == fps
