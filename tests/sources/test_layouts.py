import json
import re
import shutil
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genpd.core.errors import InputError
from genpd.sources.clocks import repair_stamps, timeline
from tests.footage import distance, moving_frames, save_frames, save_video
from tests.sources.drives import find, run_lengths

FRAMES = moving_frames(30, (32, 24))
LABELS = [cv2.resize(frame[::8, ::8, 0] // 40, (32, 24), interpolation=cv2.INTER_NEAREST) for frame in FRAMES]
UNIX_S = 1_650_000_058


def in_order(drive):
    return len(drive.times_s) == 30 and all(np.array_equal(drive.frame(at), FRAMES[at]) for at in range(30))


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(str, lines)) + "\n")


def dated(ms, form):
    return datetime.fromtimestamp(UNIX_S + ms // 1000, UTC).strftime(form)


#: 10 FPS, with a pause of a minute after 18 frames.
TIMES_MS = [100 * n + 60_000 * (n >= 18) for n in range(30)]
TIMED_NAMES = {
    "nanoseconds": lambda n, ms: (UNIX_S * 1000 + ms) * 10**6,
    "milliseconds": lambda n, ms: f"cam0-{UNIX_S * 1000 + ms}",
    "unpadded fraction": lambda n, ms: UNIX_S + ms / 1000,
    "seconds and nanoseconds": lambda n, ms: f"{UNIX_S + ms // 1000}_{ms % 1000 * 10**6}",
    "compact": lambda n, ms: dated(ms, f"%Y%m%d_%H%M%S_{ms % 1000:03}000"),
    "all digits": lambda n, ms: dated(ms, f"%Y%m%d%H%M%S{ms % 1000:03}"),
    "iso": lambda n, ms: dated(ms, f"%Y-%m-%dT%H-%M-%S.{ms % 1000:03}Z"),
    "decimal comma": lambda n, ms: str(UNIX_S + ms / 1000).replace(".", ","),
    "with a unit": lambda n, ms: f"frame_{ms / 1000:.1f}s",
    "counter and stamp": lambda n, ms: f"cam1_{n}_{UNIX_S * 1000 + ms}",
}


@pytest.mark.parametrize("form", TIMED_NAMES)
def test_names_that_hold_times_need_no_rate_and_show_a_pause(tmp_path, form):
    save_frames(tmp_path, FRAMES, "{}.png", [TIMED_NAMES[form](*pair) for pair in enumerate(TIMES_MS)])
    (drive,) = find(tmp_path).drives
    assert (drive.fps, run_lengths(drive), in_order(drive)) == (10, [18, 12], True)
    with pytest.raises(InputError, match=r"`fps` 15 contradicts .* 10 FPS"):
        find(tmp_path, fps=15)


@pytest.mark.parametrize(
    "name_of",
    [
        lambda n: dated(0, f"%Y%m%d_%H%M%S_{n + 990}"),
        lambda n: dated(0, f"%Y%m%d_%H%M%S_{n}"),
        lambda n: dated(100 * n, f"%Y%m%d_%H%M%S_{n % 10:03}"),
        lambda n: dated(100 * n, f"%Y%m%d_%H%M%S_frame{n}"),
        lambda n: f"{UNIX_S + n // 10}_{n % 10}",
        lambda n: UNIX_S + n,
        lambda n: UNIX_S * 1000 + n,
        lambda n: 315969629022515000 + n * 10**8,  # Argoverse
        *(lambda n, start=10**digits: start + n * 10**8 for digits in (12, 13, 14)),  # nanoseconds since power-on
    ],
)
def test_a_counter_beside_a_date_is_no_time(tmp_path, name_of):
    save_frames(tmp_path, FRAMES, "{}.png", [name_of(n) for n in range(30)])
    with pytest.raises(InputError, match="store no frame rate"):
        find(tmp_path)
    (drive,) = find(tmp_path, fps=10).drives
    assert (run_lengths(drive), in_order(drive)) == ([30], True)


@pytest.mark.parametrize(
    "lines",
    [
        [ms / 1000 - 0.2 for ms in TIMES_MS],
        ["# timecode format v2", *(f"{ms}.000" for ms in TIMES_MS)],
        [dated(ms, f"%Y-%m-%d %H:%M:%S.{ms % 1000:03}") for ms in TIMES_MS],
        ["frame,time_ms", *(f"{n},{ms}" for n, ms in enumerate(TIMES_MS))],
        [(ms + 5000) % 6800 / 1000 if n >= 18 else 5 + ms / 1000 for n, ms in enumerate(TIMES_MS)],
    ],
    ids=["seconds", "milliseconds", "dates", "table", "restart"],
)
def test_a_file_of_timestamps_times_the_pictures(tmp_path, lines):
    write(tmp_path / "timestamps.txt", lines)
    (drive,) = find(save_frames(tmp_path / "data", FRAMES)).drives
    assert (drive.fps, run_lengths(drive), in_order(drive)) == (10, [18, 12], True)


def test_timestamps_that_do_not_fit_are_named(tmp_path):
    write(save_frames(tmp_path, FRAMES) / "timestamps.txt", [0, 0.1])
    with pytest.raises(InputError, match=r"2 times for 30 pictures.*`fps`"):
        find(tmp_path)
    assert "not used" in find(tmp_path, fps=10).skipped[0].reason


def test_kitti_is_one_journey_with_its_own_times_and_signals(tmp_path):
    def stamps(late_ms):
        return [
            dated(ms + late_ms, f"%Y-%m-%d %H:%M:%S.{(ms + late_ms) % 1000:03}000000") for ms in range(0, 3000, 100)
        ]

    for camera in ("image_02", "image_03"):
        save_frames(tmp_path / camera / "data", FRAMES[:9] + FRAMES[10:], "{:010}.png", [*range(9), *range(10, 30)])
        write(tmp_path / camera / "timestamps.txt", stamps(0))
    write(tmp_path / "oxts" / "timestamps.txt", stamps(4))
    for number in range(30):
        write(tmp_path / "oxts" / "data" / f"{number:010}.txt", [" ".join(map(str, range(30)))])
    left, right = find(tmp_path).drives
    assert (left.journey, left.fps, run_lengths(left)) == (right.journey, 10, [9, 20])
    t_s, values = left.signals.samples()[1]
    assert t_s == pytest.approx(0.104, abs=1e-5)
    assert values == {"speed_mps": 8, "roll_rate_rps": 17, "pitch_rate_rps": 18, "yaw_rate_rps": 19}


def test_nuscenes_key_frames_join_their_sweeps_or_are_left_out(tmp_path):
    times_us = UNIX_S * 10**6 + np.cumsum([100_000, 100_000, 50_000] * 10)
    for camera in ("CAM_BACK", "CAM_FRONT"):
        for number, time_us in enumerate(times_us):
            folder = tmp_path / ("sweeps" if number % 6 else "samples") / camera
            save_frames(folder, [FRAMES[number]], f"n008-2018-05-21-11-06-59-0400__{camera}__{{}}.png", [time_us])
    footage = find(tmp_path)
    back, front = footage.drives
    assert (back.journey, run_lengths(front), in_order(front), footage.skipped) == (front.journey, [30], True, [])
    assert front.fps == pytest.approx(12, abs=0.1)
    shutil.rmtree(tmp_path / "sweeps")
    with pytest.raises(InputError, match="only key frames"):
        find(tmp_path, fps=12)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_donkey_tub_parts_at_a_pause_and_steers_left_positive(tmp_path, is_old):
    pattern, clock = (
        ("{}_cam-image_array_.png", "milliseconds") if is_old else ("{}_cam_image_array_.png", "_timestamp_ms")
    )
    save_frames(tmp_path if is_old else tmp_path / "images", FRAMES, pattern)
    lines = [
        json.dumps({clock: 7 + ms, "cam/image_array": pattern.format(n), "user/angle": 0.5, "user/throttle": n})
        for n, ms in enumerate(TIMES_MS)
    ]
    lines[-1] = lines[-1][:40]
    for n, line in enumerate(lines if is_old else ["\n".join(lines[:20]), "\n".join(lines[20:])]):
        write(tmp_path / (f"record_{n}.json" if is_old else f"catalog_{n}.catalog"), [line])
    footage = find(tmp_path)
    (drive,) = footage.drives
    assert (run_lengths(drive), "no time for 1 " in footage.skipped[0].reason) == ([18, 11], True)
    assert drive.signals.samples()[18] == (pytest.approx(61.8), {"steering": -0.5, "throttle": 18})


@pytest.mark.parametrize("header", [[], ["center,left,right,steering,throttle,brake,speed"]])
def test_udacitys_simulator_gives_metres_a_second_to_each_camera(tmp_path, header):
    stamps = [dated(ms, f"%Y_%m_%d_%H_%M_%S_{ms % 1000:03}") for ms in TIMES_MS]
    for camera in ("center", "left", "right"):
        save_frames(tmp_path / "IMG", FRAMES, camera + "_{}.png", stamps)
    row = r"C:\My runs\IMG\center_{0}.png, C:\My runs\IMG\left_{0}.png, IMG/right_{0}.png,0.25,1,0,1.0E+01"
    write(tmp_path / "driving_log.csv", header + [row.format(stamp) for stamp in stamps])
    drives = find(tmp_path).drives
    expected = pytest.approx({"steering": -0.25, "throttle": 1, "brake": 0, "speed_mps": 4.4704})
    assert [drive.signals.samples()[0] for drive in drives] == [(0, expected)] * 3
    assert len({drive.journey for drive in drives}) == 1
    assert [drive.camera for drive in find(tmp_path, topic="left").drives] == ["left_#"]


def test_udacitys_car_gives_its_wheel(tmp_path):
    stamps_ns = [(UNIX_S * 1000 + ms) * 10**6 for ms in TIMES_MS]
    save_frames(tmp_path / "center", FRAMES, "{}.png", stamps_ns)
    write(tmp_path / "final_evaluation.csv", ["frame_id,steering_angle,public", *(f"{ns},0.2,0" for ns in stamps_ns)])
    assert find(tmp_path).drives[0].signals.samples()[1] == (pytest.approx(0.1, abs=1e-5), {"steering": 0.2})


def test_cityscapes_gives_speed_and_yaw_rate(tmp_path):
    save_frames(tmp_path / "leftImg8bit_sequence/val/ulm", FRAMES, "ulm_000003_{:06}_leftImg8bit.png")
    for n in range(30):
        path = tmp_path / f"vehicle_sequence/val/ulm/ulm_000003_{n:06}_vehicle.json"
        write(path, [json.dumps({"speed": n, "yawRate": 0.1, "gpsHeading": 3})])
    (drive,) = find(tmp_path).drives
    assert (drive.split, drive.signals.samples()[17]) == ("val", (1, {"speed_mps": 17, "yaw_rate_rps": 0.1}))


def test_a_table_beside_timed_frames_may_use_their_clock(tmp_path):
    save_frames(tmp_path / "run", FRAMES, "{}.png", [UNIX_S * 1000 + ms for ms in TIMES_MS])
    write(tmp_path / "run.csv", ["time,brake", dated(2000, "%Y-%m-%d %H:%M:%S,1")])
    assert find(tmp_path).drives[0].signals.samples() == [(2, {"brake": 1})]


def test_real_logs_match_their_documented_meaning(tmp_path, test_data):
    native = test_data / "signals" / "native"
    shutil.copytree(native / "kitti_oxts", tmp_path / "kitti" / "oxts")
    save_frames(tmp_path / "kitti/image_02/data", FRAMES, "{:010}.png")
    shutil.copy(native / "kitti_oxts/image_02_timestamps.txt", tmp_path / "kitti/image_02/timestamps.txt")
    logs = {
        "donkey_catalog_0.catalog": ("a/catalog_0.catalog", "images", r"\d+_cam_image_array_\.jpg"),
        "udacity_sim_driving_log.csv": ("b/driving_log.csv", "IMG", r"center_\w+\.jpg"),
        "rover_robot_log.csv": ("c/robot_log.csv", "IMG", r"robocam_\w+\.jpg"),
        "udacity_ch2_final_evaluation.csv": ("d/final_evaluation.csv", "center", r"\d{19}"),
    }
    for sample, (log, folder, name) in logs.items():
        names = [found.removesuffix(".jpg") for found in re.findall(name, (native / sample).read_text())]
        save_frames((tmp_path / log).parent / folder, FRAMES[: len(names)], "{}.jpg", names)
        shutil.copy(native / sample, tmp_path / log)
    drives = find(tmp_path).drives
    assert [len(drive.signals) for drive in drives] == [2, 4, 4, 1, 4]
    assert all(len(series.values) >= 29 for drive in drives for series in drive.signals.values())
    assert drives[-1].signals["yaw_rate_rps"].values[0] == pytest.approx(0.1451, abs=1e-4)


@pytest.mark.parametrize(
    "name", ["depth_front", "bev_semantics", "rgbTopDown", "instance_left", "trainannot", "masks/0"]
)
def test_what_is_named_as_no_camera_is_listed_unless_pointed_at(tmp_path, name):
    for folder in ("rgb_front", name):
        save_frames(tmp_path / folder, FRAMES)
    footage = find(tmp_path, fps=15)
    assert [drive.name for drive in footage.drives] == ["rgb_front"]
    assert [skip.name for skip in footage.skipped] == [name.partition("/")[0]]
    assert len(find(tmp_path / name, fps=15).drives) == 1


@pytest.mark.parametrize(
    ("camera", "other"),
    [
        ("rgb/a/{}", "lane_masks/a/{}"),
        ("raw/a/{}", "depth_anything/a/{}"),
        ("a/town_{}", "a/town_{}_seg"),
        ("a/town_{}_rgb", "a/town_{}_disp"),
        ("run1_rgb/{}", "run1_flow/{}"),
        ("rgb/{}", "SurfaceNormals/{}"),
    ],
)
def test_a_twin_of_a_camera_is_told_by_the_name_that_differs(tmp_path, camera, other):
    for path, frames in ((tmp_path / camera, FRAMES), (tmp_path / other, FRAMES[::-1])):
        save_frames(path.parent, frames, f"{path.name}.jpg")
    footage = find(tmp_path, fps=15)
    assert [distance(drive.frame(0), FRAMES[0]) < 15 for drive in footage.drives] == [True]
    assert "not a camera's" in footage.skipped[0].reason


def test_names_that_only_resemble_those_are_cameras(tmp_path):
    names = ["labelled_drives/a", "normal", "seg_01", "semantic_kitti/00", "traffic_flow"]
    for name in names:
        save_frames(tmp_path / name, FRAMES[:10])
    assert [drive.name for drive in find(tmp_path, fps=15).drives] == names


@pytest.mark.parametrize(
    ("folder", "pattern", "pictures"),
    [
        ("approved", "{}_L.png", LABELS),
        ("stills", "{}_L.png", LABELS),
        ("stills", "{}.png", LABELS),
        ("range", "{}.png", [frame[..., 0].astype(np.uint16) * 20 for frame in FRAMES]),
    ],
    ids=["beside", "among", "by suffix", "depth"],
)
def test_labels_and_depth_beside_a_camera_are_told_by_their_pixels(tmp_path, folder, pattern, pictures):
    save_frames(tmp_path / "stills", FRAMES, "{}.jpg")
    save_frames(tmp_path / folder, pictures, pattern)
    footage = find(tmp_path, fps=15)
    assert [drive.name for drive in footage.drives] == ["stills"]
    assert "not a camera's" in footage.skipped[0].reason


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_pictures_are_scaled_alike_by_the_bits_that_they_use(tmp_path, bits):
    greys = [frame[..., 0] // (8 if place == 3 else 1) for place, frame in enumerate(FRAMES)]
    save_frames(tmp_path, [grey.astype(np.uint16) << bits - 8 for grey in greys])
    assert distance(find(tmp_path, fps=15).drives[0].frame(3)[..., 0], greys[3]) < 1


def test_all_that_may_be_footage_is_read_or_listed(tmp_path):
    video = save_video(tmp_path / "a.ts", FRAMES).rename(tmp_path / "a.m2t").read_bytes()
    (tmp_path / ".old").mkdir()
    for name in (".old/b.ts", "c.rec", "d.zip", "e_depth.ts", "notes.txt", "README"):
        (tmp_path / name).write_bytes(video)
    (tmp_path / "disk").symlink_to(tmp_path / "unmounted")
    footage = find(tmp_path)
    assert [drive.name for drive in footage.drives] == ["a"]
    assert [skip.name for skip in footage.skipped] == [".old", "c.rec", "d.zip", "disk", "e_depth"]


def test_a_session_description_is_refused_by_name(tmp_path):
    write(tmp_path / "camera.sdp", ["v=0"])
    with pytest.raises(InputError, match=r"\.sdp files are not read"):
        find(tmp_path / "camera.sdp")


def test_a_dashcams_consecutive_files_are_one_journey(tmp_path):
    for second in (0, 6, 12, 600):
        save_video(tmp_path / dated(1000 * second, "%Y%m%d_%H%M%S.mp4"), FRAMES, 5)
    journeys = [drive.journey for drive in find(tmp_path).drives]
    assert [journeys.index(journey) for journey in journeys] == [0, 0, 0, 3]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1))
def test_any_stamps_give_each_frame_one_time_that_never_falls(pairs):
    stamps_s, logged_s = np.array(pairs, float).T / 10
    believed_s = repair_stamps(stamps_s, logged_s, stamps_s == 0)
    order, times_s, _ = timeline(logged_s if believed_s is None else believed_s)
    assert sorted(order) == list(range(len(pairs)))
    assert (times_s[0], (np.diff(times_s) >= 0).all()) == (0, True)
